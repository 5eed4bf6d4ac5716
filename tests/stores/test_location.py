"""Locations and locks behave alike in a folder and on S3."""

import errno
import os
import pickle
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from memscan.core.errors import InputError, MemscanError
from memscan.storage.location import Location
from memscan.storage.lock import LOCK_NAME, exclusive


@pytest.fixture(params=["local", "s3"])
def place(request, tmp_path):
    return Location.of(tmp_path if request.param == "local" else request.getfixturevalue("s3_bucket")) / "out"


def test_files_and_trees(place):
    assert not place.exists() and place.names() == []
    for name in ("a", "ab", "d/é #1?+%20.txt", "d/e/f"):
        (place / name).write_bytes(name.encode())
    assert place.exists() and place.names() == ["a", "ab", "d"] and (place / "d").names() == ["e", "é #1?+%20.txt"]
    assert (place / "d/é #1?+%20.txt").read_bytes() == "d/é #1?+%20.txt".encode()
    for name in ("a", "d", "missing"):
        (place / name).remove()
        with pytest.raises(FileNotFoundError):
            (place / name).read_bytes()
        with pytest.raises(FileNotFoundError):
            (place / name).open_read()
    assert place.names() == ["ab"]
    assert {place} == {pickle.loads(pickle.dumps(place)), Location.of(f"{place}/")}


def test_writing_is_atomic(place):
    file = place / "table.parquet"
    with file.open_write() as stream:
        pq.write_table(pa.table({"x": [1, 2]}), stream)
        assert not file.exists()
    with pytest.raises(KeyError), file.open_write() as stream:
        stream.write(b"half")
        raise KeyError
    with file.open_read() as stream:
        assert pq.read_table(stream).to_pydict() == {"x": [1, 2]}
    assert place.names() == ["table.parquet"]


def test_local_faults_are_one_clear_line(tmp_path):
    file = Location.of(tmp_path / "a")
    with pytest.raises(MemscanError, match=r"can't write .*a: the disk is full"), file.open_write():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert not os.listdir(tmp_path)
    file.write_bytes(b"")
    with pytest.raises(InputError, match="can't create"):
        file.mkdir()


@pytest.mark.parametrize(
    "uri", ["gs://b/k", "https://u:hunter2@h/k", "s3://u:hunter2@b/k", "s3://u:hun/ter2@b", "s3://"]
)
def test_other_schemes_and_credentials_are_refused(uri):
    with pytest.raises(InputError) as caught:
        Location.of(uri)
    assert "hun" not in str(caught.value)


def test_overlaps_and_private_folders(tmp_path):
    root = Location.of(tmp_path)
    (root / "a").mkdir(private=True)
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o700
    (tmp_path / "link").symlink_to("a")
    assert (root / "a").overlaps(root / "link/new") and (root / "a/b").overlaps(root) and root.overlaps(root)
    assert not (root / "a").overlaps(root / "ab") and root.overlaps(Location.of("/"))
    assert Location.of("s3://b/a").overlaps(Location.of("s3://b")) and not root.overlaps(Location.of("s3://b"))
    (root / "link").remove()
    assert root.names() == ["a"]


def test_one_writer_at_a_time(place):
    with exclusive(place, lease_seconds=2):
        assert place.names() == [LOCK_NAME]
        with pytest.raises(InputError, match="another memscan run"), exclusive(place):
            pass
    assert place.names() == []


def test_a_killed_writer_does_not_block_its_rerun(place):
    code = (
        "import sys; from memscan.storage.lock import *\nwith exclusive(Location.of(sys.argv[1]), 1): input('held\\n')"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code, str(place)], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as run:
        assert run.stdout.readline() == b"held\n"
        run.kill()
    assert place.names() == [LOCK_NAME]
    with exclusive(place):
        pass
    assert place.names() == []


def test_a_writer_that_lost_its_lease_fails(s3_bucket):
    out = Location.of(s3_bucket) / "out"
    with pytest.raises(MemscanError, match="took over"), exclusive(out, lease_seconds=1):
        (out / LOCK_NAME).write_bytes(b'{"owner": "rival", "seconds": 1}')
        time.sleep(0.2)
    assert b"rival" in (out / LOCK_NAME).read_bytes()
