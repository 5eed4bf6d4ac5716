import os

import pytest

from memscan.core.errors import InputError, MemscanError
from memscan.core.progress import Progress
from memscan.core.settings import Settings
from memscan.reference.layout import Layout
from memscan.stages.execution import Runner
from memscan.stages.shards import running_shards
from memscan.storage.location import Location


@pytest.fixture
def runner(private_ray, tmp_path):
    return Runner(Location.of(tmp_path), Progress())


def test_a_job_that_kills_its_worker_is_retried_in_isolation_and_finished_jobs_are_kept(runner):
    def fragile(number, isolated):
        if number == 1 and not isolated:
            os._exit(1)
        return f"{number} {isolated}".encode()

    for task in (fragile, lambda **_: b"done again"):
        results = runner.map("stage", task, [{"number": n} for n in range(3)], decodes=True)
        assert [result.read_bytes() for result in results] == [b"0 False", b"1 True", b"2 False"]


def test_a_job_that_always_kills_its_worker_fails_and_does_not_hang(runner):
    with pytest.raises(MemscanError, match="workers died"):
        runner.map("stage", lambda: os._exit(1), [{}])


@pytest.mark.parametrize(
    ("error", "kind", "line"),
    [(InputError("a wrong file"), InputError, "^a wrong file$"), (KeyError("k"), MemscanError, "'stage' failed: 'k'")],
)
def test_an_error_in_a_task_arrives_as_one_line(runner, error, kind, line):
    def fail():
        raise error

    with pytest.raises(kind, match=line):
        runner.map("stage", fail, [{}])


def test_a_reference_too_large_for_the_clusters_memory_is_refused_and_does_not_wait(private_ray):
    layout = Layout(Location.of("/unread"), 1, {"part": 10**8})
    with pytest.raises(InputError, match="11,500"), running_shards({"reference": layout}, Settings(), Progress()):
        pass
