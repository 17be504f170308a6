"""Calling a scheduler's own commands."""

import pytest

from expgrid.backends import commands
from expgrid.backends.answers import Unreachable
from expgrid.store import processes
from harness import wait_for


def test_a_command_that_hangs_is_silence_and_leaves_no_child(tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "_TIMEOUT_SECONDS", 2)
    with pytest.raises(Unreachable, match="sh does not answer"):
        commands.call(["sh", "-c", "sleep 600 & echo $! > child; wait"], cwd=tmp_path)
    child = int((tmp_path / "child").read_text())
    wait_for(lambda: processes.status(child) is None, timeout=10)
