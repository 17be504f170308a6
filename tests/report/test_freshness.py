"""The receipt lets a launch skip the tables, so every change that they would show must void it."""

import os
import shutil

import pytest

from expgrid.report import freshness, links_and_tables
from expgrid.store import caches, inputs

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
    links_and_tables.refresh_links_and_tables(staged.open())
    return staged


def is_fresh(staged):
    return freshness.is_shown(staged.open().plan())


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


CHANGES = {
    "torn record": lambda s: os.truncate(folder(s) / "record.json", 100),
    "edited record": lambda s: overwrite_in_place(folder(s) / "record.json", '"node1"', '"node2"'),
    "deleted record": lambda s: [(folder(s) / name).unlink() for name in ("record.json", "done")],
    "deleted execution": lambda s: shutil.rmtree(folder(s)),
    "deleted stage": lambda s: shutil.rmtree(s.root / "results/store/eval"),
    "retired execution": lambda s: (folder(s) / "retired").touch(),
    "merged execution": merge_in_another,
    "edited metrics": lambda s: overwrite_in_place(folder(s) / "out/metrics.json", "1", "2"),
    "pruned metrics": lambda s: shutil.rmtree(folder(s) / "out"),
    "edited log": lambda s: overwrite_in_place(folder(s, "train/a.1") / "stdout.log", "1", "2"),
    "edited input": lambda s: overwrite_in_place(s.root / "data/first", "1", "2"),
    "new input": lambda s: s.write("data/second", "2"),
    "edited grid": lambda s: s.edit("replicas: 2", "replicas: 3"),
    "deleted table": lambda s: (s.root / "results/tables/runs.csv").unlink(),
    "deleted links": lambda s: shutil.rmtree(s.root / "results/train"),
    "torn receipt": lambda s: os.truncate(s.root / "results/.expgrid/receipt.json", 50),
    "first release's receipt": lambda s: s.write("results/.expgrid/receipt.json", '{"views": ""}'),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_voids_the_receipt(finished, change):
    assert is_fresh(finished)
    CHANGES[change](finished)
    assert not is_fresh(finished)


def test_looking_and_pruning_do_not(finished):
    for command in ("status", "check", "table", "gc"):
        finished.expgrid(command)
    shutil.rmtree(folder(finished, "train/a.0") / "out")
    (finished.root / "data/first").touch()
    assert is_fresh(finished)


def test_an_input_that_was_only_touched_is_read_once_more(finished, monkeypatch):
    read, digest = [], inputs.file_digest
    monkeypatch.setattr(inputs, "file_digest", lambda path: read.append(path) or digest(path))
    monkeypatch.setattr(caches, "_SETTLED_NANOSECONDS", -(10**9))
    (finished.root / "data/first").touch()
    assert is_fresh(finished)
    assert is_fresh(finished)
    assert len(read) == 1


def test_a_change_while_the_tables_are_written_voids_it(finished, monkeypatch):
    def write_and_edit(measurements, write=links_and_tables.write_tables):
        write(measurements)
        CHANGES["edited metrics"](finished)

    CHANGES["deleted table"](finished)
    monkeypatch.setattr(links_and_tables, "write_tables", write_and_edit)
    links_and_tables.refresh_links_and_tables(finished.open())
    assert finished.table("runs")
    assert not is_fresh(finished)


def test_a_task_that_starts_voids_it(finished):
    finished.expgrid("reset", "eval/a.0")
    assert is_fresh(finished)
    finished.keep_running("eval/a.0")
    assert not is_fresh(finished)
