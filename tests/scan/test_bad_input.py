"""Wrong usage gets one line and exit status 2, and touches nothing."""

import os
import shutil
import sys

import pytest

from memscan.api import scan_fingerprint
from memscan.commands.cli import main
from memscan.storage.location import Location
from memscan.storage.lock import exclusive
from support.files import npy, picture, write


@pytest.fixture
def refused(reference, release, tmp_path, monkeypatch, capsys):
    """Runs `memscan scan` with some options replaced, and returns its one line."""

    def run(settings=None, **changes):
        options = {"reference": reference, "synthetic": release, "out": tmp_path / "out"} | changes
        if settings:
            options["config"] = write(tmp_path, {"settings.toml": settings.encode()}) / "settings.toml"
        words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value]
        monkeypatch.setattr(sys, "argv", ["memscan", "scan", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        [line] = capsys.readouterr().err.splitlines()
        assert stop.value.code == 2
        return line

    return run


def test_stores_that_are_missing_empty_or_overlapping(refused, reference, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to(reference)
    assert "missing" in refused(synthetic=tmp_path / "missing")
    assert "holds no files" in refused(reference=tmp_path / "empty")
    assert "either a reference or an index" in refused(reference=None)
    for change in ({"synthetic": tmp_path / "link"}, {"out": reference / "report"}, {"holdout": reference.parent}):
        assert "inside one another" in refused(**change)
    assert not (tmp_path / "out").exists() and not (reference / "report").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("treshold = 3", "unknown setting 'treshold'"),
        ("false_flag_rate = 5", "false_flag_rate"),
        ("seed = ", "can't read the settings"),
        ("subject_pattern = 'p.'", "needs a group"),
        ("subject_pattern = '(p0.)'", "finds no subject in p10.png"),
        ("verify = false", "needs a trained model"),
        ("backbone = 'no_such_net'", "can't download the backbone"),
        ("model = '/no/such/model'", "not a trained model"),
    ],
)
def test_wrong_settings(refused, settings, cause):
    assert cause in refused(settings)


def test_an_output_that_holds_something_else_or_is_in_use(refused, tmp_path):
    write(tmp_path / "mine", {"pairs.parquet": b"mine"})
    assert "holds something else" in refused(out=tmp_path / "mine")
    assert [path.read_bytes() for path in (tmp_path / "mine").iterdir()] == [b"mine"]
    with exclusive(Location.of(tmp_path / "out")):
        assert "another memscan run" in refused()


def test_an_index_that_does_not_fit(refused, index, tmp_path):
    assert "another input_size" in refused("input_size = 96", reference=None, index=index)
    assert "another subject_pattern" in refused(reference=None, index=index, subject_pattern="(.)")
    assert "not a finished index" in refused(reference=None, index=tmp_path / "nothing")
    newer = shutil.copytree(index, tmp_path / "newer")
    (newer / "index.json").write_text('{"format_version": 99}')
    assert "newer memscan" in refused(reference=None, index=newer)


def test_a_gpu_that_the_cluster_lacks(refused, private_ray):
    assert "ask for 64 GPU" in refused("gpus = 64")


def test_other_bytes_of_the_same_size_and_time_are_another_release(reference, tmp_path):
    fingerprints = set()
    for seed in (0, 1):
        write(tmp_path, {"a.npy": npy(picture(seed))})
        os.utime(tmp_path / "a.npy", (0, 0))
        fingerprints.add(scan_fingerprint(reference, tmp_path))
    assert len(fingerprints) == 2
