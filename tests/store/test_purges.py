"""Files vanish from the results folder, and the results stay what they were."""

import contextlib
import errno
import os
import shutil
from pathlib import Path

import pytest

from expgrid.control.agenda import Agenda
from expgrid.control.invocation import Invocation
from expgrid.errors import UserError
from expgrid.grid.load import Source
from expgrid.plan.project import Options, Project
from expgrid.store import verdict
from report.staging import Staged

CHAIN = """
    experiments: {a: {params: {lr: 1}}}
    stages:
      fetch: {per: [], command: fetch}
      prepare: {per: [], command: "prepare {fetch}"}
      train: {command: "train {lr} {prepare}"}
"""


def agenda_of(project, *, is_real=False):
    with contextlib.chdir(project.root):
        invocation = Invocation(is_real=is_real, is_dry_run=not is_real)
        return Agenda(Project(Source.find(None), Options()), invocation)


def outlook(project):
    """What a launch would keep, continue and run anew, and what it would mark as outdated."""
    plan = agenda_of(project).plan
    return {
        str(unit): (
            unit.task.version,
            unit.stored and unit.execution.key,
            unit.state == "done",
            plan.code.outdated.get(unit),
        )
        for unit in plan.units
    }


def losses_that_matter(project):
    """Takes each file, link and empty folder away in turn, with no cache to fall back on."""
    results = project.root / "results"
    aside, expected, found = project.root / "aside", outlook(project), []
    paths = [
        path
        for path in sorted(results.rglob("*"))
        if (path.is_symlink() or path.is_file() or not any(path.iterdir()))
        and not {"hooks", "digests"} & {*path.parts}
    ]
    for path in paths:
        shutil.rmtree(results / ".expgrid/digests", ignore_errors=True)
        path.rename(aside)
        if outlook(project) != expected:
            found.append(str(path.relative_to(results)))
        path.unlink(missing_ok=True)  # a record comes back by itself
        aside.rename(path)
    return found, {str(path) for path in paths}


def purge(folder):
    for path in folder.rglob("*"):
        if not path.is_dir():
            path.unlink()


@pytest.fixture
def chain(tmp_path):
    staged = Staged(tmp_path / "my project", CHAIN)
    for stage in ("fetch", "prepare", "train"):
        staged.finish(f"{stage}/*")
    return staged


def test_no_single_loss_changes_which_results_are_current(project):
    project.write("train.py", "import model\n")
    project.write("model.py", "SIZE = 1\n")
    project.write("score.py", "import metric\n")
    project.write("metric.py", "BETA = 1\n")
    project.grid("""
        snapshot: true
        on_code_change: rerun
        defaults: {dropout: 0.1}
        experiments: {a: {params: {lr: 1}}, b: {params: {lr: 2}}}
        stages:
          prepare: {per: [], command: "touch {dir}/data", outputs: [data]}
          train: {command: "{python} -B train.py {args}", inputs: [train.py]}
          eval: {command: "{python} -B score.py {train}"}
    """)
    project.snakemake()
    project.expgrid("reset", "train/a.0")
    project.write("metric.py", "BETA = 2\n")
    project.snakemake()
    project.write("model.py", "SIZE = 2\n")
    project.edit("score.py {train}", "score.py --quiet {train}")
    project.expgrid("accept", "train", "eval")
    project.expgrid("reset", "eval/b.0")
    project.edit("dropout: 0.1", "dropout: 0.2")
    project.edit("{lr: 1}", "{lr: 1, dropout: 0.1}")
    project.edit("{lr: 2}", "{lr: 2, dropout: 0.1}")
    for name in ("train.py", "model.py", "metric.py"):
        project.edit("\n", "  # a comment\n", name)
    done = [task for task, (_, _, is_done, _) in outlook(project).items() if is_done]
    assert done == ["prepare/all", "train/a.0", "train/b.0", "eval/a.0"]

    matter, tried = losses_that_matter(project)
    assert matter == []
    kinds = ["/retired", "/outdated", ".accepted", ".withdrawn", "/record.json", "/task.json"]
    kinds += ["/done", "/.defaults/", "/.grids/", "/previous/", "results/train/a.0"]
    kinds += [f"/.code/{kind}/" for kind in ("files", "uses", "inputs", "accepted", "snapshots")]
    assert [kind for kind in kinds if not any(kind in path for path in tried)] == []


def test_nor_in_the_results_of_an_earlier_release_once_they_have_seen_a_launch(project):
    stored = Path(__file__).parents[1] / "stored/format-1"
    shutil.copytree(stored, project.root, symlinks=True, dirs_exist_ok=True)
    agenda_of(project, is_real=True)
    assert losses_that_matter(project)[0] == []


@pytest.mark.parametrize("stages", [["prepare"], ["fetch", "prepare"]])
def test_trainings_stand_when_only_the_folders_of_what_they_read_are_left(chain, stages):
    before = outlook(chain)
    for stage in stages:
        purge(chain.root / "results/store" / stage)
    assert outlook(chain) == before
    agenda_of(chain, is_real=True)
    assert chain.record("prepare/all")["detail"] == "its record was lost; it counts as done"
    assert outlook(chain) == before
    assert "Deleted 0 unused" in chain.expgrid("gc", "--yes").out

    shutil.rmtree(chain.dir("prepare/all").parent)
    assert chain.states()["train/a.0"] == "waiting"


@pytest.mark.parametrize("reset", ["prepare", "fetch"])
def test_such_a_purge_brings_back_nothing_that_was_reset_or_built_on_that(chain, reset):
    chain.expgrid("reset", reset)
    if reset == "fetch":
        chain.finish("fetch/*")
    purge(chain.root / "results/store/prepare")
    assert chain.states() == {"fetch/all": "done", "prepare/all": "waiting", "train/a.0": "waiting"}


def test_a_purged_task_that_nothing_shows_to_have_finished_runs_again(chain):
    purge(chain.root / "results/store/train")
    assert chain.states()["train/a.0"] == "waiting"


def test_a_disk_error_does_not_bring_a_retired_result_back(chain, monkeypatch):
    chain.expgrid("reset", "train")

    def failing(call):
        def fail_for_markers(path, *more, **keywords):
            if "/retired" in str(path):
                raise OSError(errno.EIO, "Input/output error", path)
            return call(path, *more, **keywords)

        return fail_for_markers

    for name in ("open", "stat"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    assert "retired: Input/output error" in chain.expgrid("status", code=1).err


def test_a_verdict_of_done_is_never_overwritten(chain):
    execution = agenda_of(chain).plan.units[-1].execution
    done = execution.record()
    stale = execution.record() | {"state": "running"}
    with pytest.raises(UserError, match="has finished already"):
        execution.save(stale)
    verdict.conclude(execution, stale, execution.task(), "lost")
    assert stale == execution.record() == done

    # A host that sees neither file yet writes all the same. The next launch puts that right.
    execution.replace_record(done | {"state": "failed", "reason": "lost"})
    assert agenda_of(chain, is_real=True).plan.units[-1].state == "done"
    assert execution.record() == done
