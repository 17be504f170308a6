"""Copies of a project, or of its results."""

import contextlib
import json
import shutil
import signal

import pytest

from harness import wait_for
from harness.project import copy_of
from report.staging import Staged

GRID = """
    experiments: {old: {params: {lr: 1}}, kept: {params: {lr: 2}}, live: {params: {lr: 3}}}
    stages:
      train: {command: "TRACE; echo {lr} > {dir}/model; [ {lr} != 3 ] || hold"}
"""


def executions(project):
    return sorted(path.parent.name for path in project.root.glob("results/store/*/*/record.json"))


def share_results(project):
    """As with a link to a cluster's scratch disk."""
    (scratch := project.root.with_name("scratch")).mkdir()
    (project.root / "results").symlink_to(scratch)


@pytest.fixture
def staged(tmp_path):
    return Staged(tmp_path / "my project", GRID)


def test_a_copy_that_shares_the_results_stops_retires_and_deletes_nothing(project):
    share_results(project)
    project.grid(GRID)
    launch = project.start()
    project.wait_until_holding("live.0")
    wait_for(lambda: [*project.states().values()] == ["done", "done", "running"])
    other = copy_of(project)
    for words in ([], ["train"], ["--now"]):
        said = other.expgrid("cancel", *words).out
        assert said.startswith(f"Left alone: 1 execution of the project in {project.root}.")
    project.wait_until_holding("live.0")
    assert launch.process.poll() is None
    launch.kill()

    watcher = other.start()
    watcher.wait_for_text("adopted")
    watcher.signal(signal.SIGINT)
    watcher.finish(code=130)
    project.wait_until_holding("live.0")

    before = executions(project)
    assert "Left alone: 2 executions" in other.expgrid("reset", "old.0", "kept.0").out
    other.grid("{experiments: {new: {}}, stages: {train: {command: other}}}")
    assert "Deleted 0 unused" in other.expgrid("gc", "--yes").out
    assert executions(project) == before
    assert (project.root / "results/train/old.0/out/model").exists()
    assert [*project.states().values()] == ["done", "done", "running"]
    assert other.expgrid("cancel", "--now", "--foreign").out == "train/live.0: cancelled\n"


def test_gc_keeps_what_another_project_uses_and_takes_over_from_one_that_is_gone(staged):
    share_results(staged)
    staged.finish("train/[ok]*")
    other = copy_of(staged)
    with contextlib.chdir(other.root):
        other.open().plan().owners.register("config/config.yaml")
    staged.edit("lr: 1", "lr: 7")
    assert "Deleted 0 unused" in staged.expgrid("gc", "--yes").out
    other.edit("stages:", "stages: [")
    assert f"In {other.root}: " in staged.expgrid("gc", "--yes", code=1).err

    other.grid(GRID.replace("lr: 1", "lr: 7"))
    assert "Left alone: 1 execution" in other.expgrid("gc", "--yes").out
    shutil.rmtree(staged.root)
    assert "Deleted 1 unused" in other.expgrid("gc", "--yes").out


def test_a_copy_with_results_of_its_own_may_delete_them_but_not_stop_the_originals_job(staged):
    staged.finish("train/[ok]*")
    staged.keep_running("train/live.0")
    other = copy_of(staged)
    assert "Left alone: 1 execution" in other.expgrid("cancel", "train").out
    other.expgrid("reset", "old.0")
    assert "Deleted 1 unused" in other.expgrid("gc", "--yes").out
    assert (len(executions(staged)), len(executions(other))) == (3, 2)


def test_a_folder_that_was_copied_from_a_link_gives_way_to_a_newer_result(staged):
    staged.finish("train/*", {"score": 1})
    staged.expgrid("reset", "old.0")
    staged.finish("train/*", {"score": 2})
    staged.write("results/train/notes/mine", "")
    other = copy_of(staged, "-L")
    assert "are now in results/.copies" in other.expgrid("reset", "old.0").err
    other.finish("train/*", {"score": 3})
    assert (other.root / "results/train/old.0/out/metrics.json").read_text() == '{"score": 3}'
    (moved,) = other.root.glob("results/.copies/train/*/out/metrics.json")
    assert moved.read_text() == '{"score": 2}'
    assert (other.root / "results/train/notes/mine").exists()


def test_work_from_an_earlier_release_is_known_by_its_task_file(staged):
    share_results(staged)
    staged.finish("train/*")
    for path in staged.root.glob("results/store/train/*/record.json"):
        record = json.loads(path.read_text())
        del record["launcher"]
        path.write_text(json.dumps(record))
    assert "Left alone: 3 executions" in copy_of(staged).expgrid("reset", "train").out
    assert "3 finished tasks will run again" in staged.expgrid("reset", "train").out
