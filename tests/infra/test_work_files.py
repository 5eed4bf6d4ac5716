import re
from fnmatch import fnmatch
from pathlib import Path

from memscan.storage.location import Location
from memscan.storage.outputs import claim, work_folders

POLICIES = Path(__file__).parents[2] / "terraform/modules/access/main.tf"


def test_jobs_role_is_refused_work_files_beside_a_report_but_not_the_marker(tmp_path):
    patterns = re.findall(r'"([*/]*\.work/[^"]*)"', POLICIES.read_text())
    with claim(Location.of(tmp_path / "report"), [], "summary.json", "abc") as output:
        (work_folders(output.work, "abc")[0] / "pixels").write_bytes(b"")
        keys = [str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()]
    refused = [key for key in keys if any(fnmatch(key, pattern) for pattern in patterns)]
    assert refused == ["report/.work/abc/pixels"] and len(keys) > 1
