"""expgrid gpus, and a runner that waits, against a stand-in nvidia-smi."""

import getpass
import json
import subprocess

import pytest

from expgrid.backends.local.node import LocalNode
from harness.gpus import StandInGpus


@pytest.fixture
def colleague(project, monkeypatch):
    """Its title is in /proc alone, as where nvidia-smi prints the program's path."""
    gpus = StandInGpus(project, 2)
    process = subprocess.Popen(["@AB_bert#0d:01h:30m:00s", "60"], executable="/bin/sleep")
    gpus.occupy(1)
    (gpus.folder / "processes").write_text(f"GPU-1abc, {process.pid}, 900, /usr/bin/python\n")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name in ("PATH", "EXPGRID_CLAIMS"):
        monkeypatch.setenv(name, project.env[name])
    yield process
    process.kill()
    process.wait()


def test_it_shows_who_holds_a_gpu_and_for_how_long(project, colleague):
    (project.root / "config/config.yaml").write_text("a grid: [that is half edited")
    free, busy = json.loads(project.expgrid("gpus", "--json").out)
    assert (free["state"], busy["state"], busy["seconds_left"]) == ("free", "busy", 5400)
    holder = f"1h30m    {getpass.getuser()}: @AB_bert#0d:01h:30m:00s (pid {colleague.pid})"
    assert holder in project.expgrid("gpus").out


@pytest.mark.usefixtures("colleague")
def test_a_waiting_runner_says_when_the_next_should_be_free():
    settings = {"gpus": ["1"], "free": "idle", "free_below": 100}
    task = {"gpus": 1, "gpu_type": None, "gpu_mem": None, "time": None, "settings": settings}
    said = []
    assert LocalNode(None, task).reserve(lambda why, _: said.append(why)) is None
    assert said[0].has_forecast
    assert said[0].text.endswith("; the next should be free in 1h30m")


@pytest.mark.usefixtures("colleague")
def test_a_gpu_that_a_launch_would_not_take_is_not_shown_as_free(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    rows = json.loads(project.expgrid("gpus", "--json").out)
    assert [row["state"] for row in rows] == ["not allowed", "busy"]


def test_without_a_driver_it_says_so(project, monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    assert project.expgrid("gpus", code=1).err.startswith("nvidia-smi is not installed; run this")
