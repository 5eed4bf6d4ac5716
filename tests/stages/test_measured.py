import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memscan.core.errors import MemscanError
from memscan.stages.measured import MeasuredFiles
from memscan.storage.location import Location

JOBS, ROWS = [{"job": "release0"}], 12


def write(files, first, end):
    rows = range(first, end)
    files.write(pa.table({"job": ["release0"] * len(rows), "position": rows, "id": list(map(str, rows))}))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, ROWS - 1), st.integers(1, 6)), max_size=4))
def test_whatever_blocks_a_killed_run_left_a_rerun_gives_each_row_once(tmp_path_factory, blocks):
    files = MeasuredFiles(Location.of(tmp_path_factory.mktemp("measured")))
    for first, count in blocks:
        write(files, first, min(first + count, ROWS))
    [job] = files.unfinished(JOBS)
    if job["written"] < ROWS:
        write(files, job["written"], ROWS)
    files.mark_decoded("release0", ROWS)
    files.require_finished(JOBS)
    assert next(files.release())["id"].to_list() == list(map(str, range(ROWS)))


def test_a_block_that_was_lost_on_the_way_stops_the_scan(tmp_path):
    files = MeasuredFiles(Location.of(tmp_path))
    write(files, 0, 4)
    write(files, 8, ROWS)
    files.mark_decoded("release0", ROWS)
    with pytest.raises(MemscanError, match="lost rows"):
        files.require_finished(JOBS)


def test_a_block_that_joins_several_jobs_is_written_apart(tmp_path):
    files, jobs = MeasuredFiles(Location.of(tmp_path)), ["release0", "release0", "release1", "release0"]
    files.write(pa.table({"job": jobs, "position": [0, 1, 0, 5], "id": list("abcd")}))
    assert [job["written"] for job in files.unfinished([{"job": "release0"}, {"job": "release1"}])] == [2, 1]
    assert next(files.release())["id"].to_list() == list("abdc")
