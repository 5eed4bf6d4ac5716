import re
from pathlib import Path

import duckdb

from support.reports import write_report


def test_the_queries_in_the_docs_run(tmp_path, monkeypatch):
    text = (Path(__file__).parents[2] / "docs/release.md").read_text().partition("## Querying a report")[2]
    python, sql = re.findall(r"```\w+\n(.*?)```", text, re.DOTALL)
    pairs = [{"synthetic_id": name, "reference_id": "real.png", "subject": "ann"} for name in "ab"]
    write_report(
        tmp_path / "report", pairs=pairs, images=[{"synthetic_id": "c", "status": "skipped", "reason": "text"}]
    )
    monkeypatch.chdir(tmp_path)
    *statements, query = python.splitlines()
    exec("\n".join(statements), names := {})
    assert eval(query, names).rows() == [("ann", 2)]
    assert duckdb.sql(sql).fetchall() == [("skipped", "text", 1)]
