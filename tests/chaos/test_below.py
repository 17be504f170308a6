"""The layer below tells the lies that it counts, and only to the side that it aims at."""

import os
import sys
import time

import pytest

from chaos.below.layer import Side, laid_under
from harness.project import Project

pytestmark = pytest.mark.skipif(not os.environ.get("CHAOS_FAULTS"), reason="needs root and FUSE")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "p")


@pytest.fixture
def below(project):
    with laid_under(project) as layer:
        project.write("results/old", "1234")
        yield layer


def at_login(project, line):
    return project.run("sh", "-c", line, code=None).text


def on_node(project, line):
    return project.run("env", "SLURMD_NODENAME=n9", "sh", "-c", line, code=None).text


@pytest.mark.parametrize(
    ("kind", "seen"),
    [
        ("absent", "No such file or directory"),
        ("stale_handle", "Stale file handle"),
        ("io_error", "Input/output error"),
        ("stale_size", "12"),
    ],
)
def test_a_wrong_answer(project, below, kind, seen):
    below.arm(kind, Side.NODES, 60)
    assert at_login(project, "cat results/old") == "1234"
    assert below.progress(kind) == (0, False)
    assert on_node(project, "cat results/old").strip().endswith(seen)
    assert below.progress(kind)[0] > 0


def test_late_files(project, below):
    below.arm("late", Side.LOGIN, 60)
    look = "cd results; ls; cat *"
    on_node(project, "cd results; printf 5 >new; printf 6 >next; mv next old")
    assert below.progress("late")[0] == 0
    assert (at_login(project, look), on_node(project, look)) == ("old\n1234", "new\nold\n56")
    assert below.progress("late")[0] > 0
    below.disarm("late")
    assert at_login(project, look) == "new\nold\n56"


def test_a_node_has_its_own_clock_and_kernel(project, below):
    below.set_clock(Side.NODES, 900)
    script = (
        "import time, expgrid.store.processes as p; print(time.time(), p.kernel(), p.hostname())"
    )
    here, there = (
        run(project, f"{sys.executable} -c '{script}'").split() for run in (at_login, on_node)
    )
    assert float(here[0]) < time.time() < float(there[0]) - 800
    assert here[1] != there[1] == there[-1] == "n9"
    assert below.wrong_readings(Side.NODES) > below.wrong_readings(Side.LOGIN) == 0
