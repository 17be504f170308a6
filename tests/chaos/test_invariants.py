"""The campaign's checks can fail: each is shown the breach that it looks for."""

import subprocess
import sys

import pytest

from chaos import invariants, witness
from chaos.round import furnish
from harness import wait_for
from harness.project import Project


@pytest.fixture
def project(tmp_path):
    furnish(project := Project(tmp_path / "p"))
    yield project
    for process in witness.processes(project.root):
        process.signal()


def start(project, task, folder, gpus="0"):
    """By hand, with no expgrid to prevent anything."""
    (project.root / folder).mkdir(exist_ok=True)
    env = project.env | {"CUDA_VISIBLE_DEVICES": gpus}
    line = [sys.executable, "-IS", "work.py", task, folder, "2"]
    return subprocess.Popen(line, cwd=project.root, env=env)


def test_twins_shared_gpus_and_leftovers_are_seen(project):
    def complaints():
        return sum(len(attempt.complaints) for attempt in witness.attempts(project.root))

    started = [
        start(project, "train/a", "a"),
        start(project, "train/a", "a", gpus="1"),
        start(project, "train/b", "b", gpus="2"),
        start(project, "train/c", "c", gpus="2"),
    ]
    wait_for(lambda: complaints() == 2)
    attempts = witness.attempts(project.root)
    assert invariants.twins(attempts) == ["train/a had two live attempts"]
    (shared,) = invariants.double_bookings(attempts)
    assert shared.endswith("was given here:2, in use")
    assert len(invariants.leftovers(project)) == 4

    project.release()
    assert [process.wait() for process in started] == [0] * 4
    assert invariants.leftovers(project) == []


def test_repeated_work_is_seen(project):
    project.release()
    for folder in ("first", "second"):
        assert start(project, "train/a", folder).wait() == 0
    first, second = attempts = witness.attempts(project.root)
    assert invariants.lost_checkpoints(attempts) == ["train/a had saved step 2, but went on from 0"]
    assert invariants.finished_tasks_run_again(attempts, {"train/a": first.id})
    assert not invariants.finished_tasks_run_again(attempts, {"train/a": second.id})
    assert invariants.restarts_without_cause(attempts, hurt={second.id})
    assert not invariants.restarts_without_cause(attempts, hurt={first.id})


def test_a_ticket_a_live_pack_and_a_task_outside_packs_are_seen(project):
    project.write("results/.expgrid/queues/q/.lease.1", "")
    project.write("results/store/.packs/q-1/record.json", '{"state": "failed"}')
    assert invariants.packs_left(project.root) == []
    project.write("results/.expgrid/queues/q/01.token.kind", "")
    project.write("results/store/.packs/q-2/record.json", '{"state": "running"}')
    assert len(invariants.packs_left(project.root)) == 2

    project.release()
    assert start(project, "train/a", "a").wait() == 0
    assert invariants.unpacked(witness.attempts(project.root), ()) == ["train/a ran in no pack"]


def test_a_different_number_is_seen(project):
    for folder, mean in (("one", 1), ("other", 2)):
        project.write(f"{folder}/tables/runs.csv", "state\ndone\n")
        project.write(f"{folder}/tables/summary.csv", f"mean\n{mean}\n")
    assert len(invariants.different_tables(project.root / "one", project.root / "other")) == 1
