import numpy as np
import pytest

from memscan.core.errors import MemscanError
from memscan.core.progress import Progress
from memscan.stages.cluster import ray_session
from memscan.stages.execution import Runner
from memscan.storage.location import Location
from memscan.storage.outputs import claim


def test_a_workers_failure_is_kept_without_its_values_until_the_next_run(private_ray, tmp_path):
    def decode(name):
        raise ValueError(f"can't use {name}: {np.full(3, 7 * 11111)}")

    out, progress, name = Location.of(tmp_path), Progress(), "p0042_Doe.png"
    with (
        pytest.raises(MemscanError, match=rf"{name}.* \(see {out}/failure.txt\)$"),
        claim(out, [], "summary.json", "abc") as output,
        ray_session(out, progress),
    ):
        Runner(output.work / "abc", progress).map("stage", decode, [{"name": name}])
    kept = (tmp_path / "failure.txt").read_text()
    assert all(part in kept for part in ("ValueError", "in decode", "can't use {name}", "CPUs"))
    assert name not in kept and "77777" not in kept
    with claim(out, [], "summary.json", "abc"):
        assert not (tmp_path / "failure.txt").exists()
