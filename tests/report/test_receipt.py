"""The receipt lets a launch skip the plan, so every change that a plan would see must void it."""

import os
import shutil

import pytest

from expgrid.report import views
from expgrid.report.receipt import valid_receipt
from expgrid.store import inputs
from expgrid.store.execution import Execution

GRID = r"""
    replicas: 2
    experiments: {a: {}}
    stages:
      train: {command: train, inputs: ["data/*"], metrics: {loss: 'loss=(\S+)'}}
      eval: {command: "evaluate {train}"}
"""


@pytest.fixture
def finished(stage):
    staged = stage(GRID)
    staged.write("data/first", "1")
    staged.finish("train/*", stdout="loss=1\n")
    staged.finish("eval/*", {"acc": 1})
    views.refresh_views(staged.open())
    return staged


def receipt(staged):
    return valid_receipt(staged.open().grid)


def folder(staged, task="eval/a.0"):
    return (staged.root / "results" / task).resolve()


def overwrite_in_place(path, old, new):
    """With the same size and modification time, as after `cp -p`."""
    before, text = path.stat(), path.read_text()
    assert old in text
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text(text.replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def merge_in_another(staged):
    old = folder(staged)
    shutil.copytree(old, old.with_name(old.name[:-8] + "0" * 8))


def accept_another_version(staged):
    staged.open().store.accept(Execution(str(folder(staged))), "0" * 20, "0" * 20)


CHANGES = {
    "torn record": lambda s: os.truncate(folder(s) / "record.json", 100),
    "edited record": lambda s: overwrite_in_place(folder(s) / "record.json", '"done"', '"dune"'),
    "deleted record": lambda s: (folder(s) / "record.json").unlink(),
    "deleted execution": lambda s: shutil.rmtree(folder(s)),
    "deleted stage": lambda s: shutil.rmtree(s.root / "results/store/eval"),
    "retired execution": lambda s: (folder(s) / "retired").touch(),
    "merged execution": merge_in_another,
    "acceptance": accept_another_version,
    "edited metrics": lambda s: overwrite_in_place(folder(s) / "out/metrics.json", "1", "2"),
    "pruned metrics": lambda s: shutil.rmtree(folder(s) / "out"),
    "edited log": lambda s: overwrite_in_place(folder(s, "train/a.1") / "stdout.log", "1", "2"),
    "edited input": lambda s: overwrite_in_place(s.root / "data/first", "1", "2"),
    "new input": lambda s: s.write("data/second", "2"),
    "missing input": lambda s: shutil.rmtree(s.root / "data"),
    "edited grid": lambda s: s.edit("replicas: 2", "replicas: 3"),
    "deleted table": lambda s: (s.root / "results/tables/runs.csv").unlink(),
    "deleted links": lambda s: shutil.rmtree(s.root / "results/train"),
    "torn receipt": lambda s: os.truncate(s.root / "results/.expgrid/receipt.json", 50),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_voids_the_receipt(finished, change):
    assert receipt(finished).finished.tasks == 4
    CHANGES[change](finished)
    assert receipt(finished) is None


def test_looking_and_pruning_do_not(finished):
    for command in ("status", "check", "table", "gc"):
        finished.expgrid(command)
    shutil.rmtree(folder(finished, "train/a.0") / "out")
    (finished.root / "data/first").touch()
    assert receipt(finished).finished.runs == 2


def test_an_input_that_was_only_touched_is_read_once_more(finished, monkeypatch):
    read, digest = [], inputs.file_digest
    monkeypatch.setattr(inputs, "file_digest", lambda path: read.append(path) or digest(path))
    monkeypatch.setattr(inputs, "_SETTLED_NANOSECONDS", -(10**9))
    (finished.root / "data/first").touch()
    assert receipt(finished)
    assert receipt(finished)
    assert len(read) == 1


def test_a_change_while_the_tables_are_written_voids_it(finished, monkeypatch):
    monkeypatch.setattr(views, "write_tables", lambda _: CHANGES["torn record"](finished))
    views.refresh_views(finished.open())
    assert receipt(finished) is None


def test_a_record_that_was_torn_during_a_launch_is_not_taken_from_memory(finished):
    project = finished.open()
    earlier = project.plan().inventory
    CHANGES["torn record"](finished)
    views.refresh_views(project, earlier)
    assert receipt(finished).finished is None
    assert finished.table("runs")[0]["state"] == "failed"


def test_an_unfinished_grid_is_not_called_finished_and_live_work_gets_no_receipt(finished):
    finished.expgrid("reset", "eval/a.0")
    assert receipt(finished).finished is None
    finished.keep_running("eval/a.0")
    views.refresh_views(finished.open())
    assert receipt(finished) is None
