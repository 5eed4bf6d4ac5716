import sys

import pytest

import memscan
from memscan.commands.cli import main


@pytest.mark.parametrize(("platform", "advice"), [("darwin", "OpenMP"), ("win32", "WSL 2"), ("freebsd14", "freebsd14")])
def test_other_systems_are_refused_at_once(monkeypatch, capsys, platform, advice):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        with pytest.raises(memscan.InputError, match="only on Linux"):
            memscan.scan()
        with pytest.raises(SystemExit) as stop:
            main()
    assert stop.value.code == 2 and advice in capsys.readouterr().err
