"""A whole project as the first release, commit b8a1001, made it and left it half done.

Never regenerate `first-release`: if this fails, so will its users' next launch.

In `project`, each run of config/config.yaml is named after what became of it. A shutdown stopped
`sliced` in its second slice, and `queued` while it waited for a GPU. An edit to score.sh was
accepted. The other grids are from `expgrid import`, and each has run in part. `expected` holds
the release's `status` of each grid, and the tables that it wrote on running them to the end.

Left out as bulky: examples/, workflow/schemas/, config/README.md, report.html, the results'
ballast, and all of .snakemake/ but its metadata. For git's sake, two names have `dot` before them,
and empty folders hold a .gitkeep.
"""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from harness.gpus import StandInGpus

STORED = Path(__file__).with_name("first-release")
IMPORTED_LEFT_TO_RUN = {
    "batches": ["eval:tagger.eu.0", "train:tagger.eu.0"],
    "commands": ["train:second"],
    "json": ["train:cube"],
    "scripts": ["train:array0", "train:array1"],
}


@pytest.fixture
def project(project):
    """In place of the one from today's `init`."""
    root = project.root
    shutil.rmtree(root)
    shutil.copytree(STORED / "project", root, symlinks=True)
    for path in list(root.glob("dot.*")):
        path.rename(root / path.name.removeprefix("dot"))
    for path in list(root.rglob(".gitkeep")):
        path.unlink()
    # A checkout's times are in no order, and Snakemake compares them for the user's own rule.
    yesterday = time.time() - 24 * 3600
    for path in root.rglob("*"):
        os.utime(path, (yesterday, yesterday), follow_symlinks=False)
    project.write("trace/starts", "")
    StandInGpus(project, 2)
    return project


def choose(grid):
    return "--configfile", f"config/{grid}.yaml"


def tables(folder):
    return [(folder / name).read_text() for name in ("runs.csv", "summary.csv")]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def finished_work(project):
    """The records and outputs of executions that are done, be they retired or not."""
    return {
        path: content
        for record in project.root.glob("results/store/*/*/record.json")
        if json.loads(record.read_text())["state"] == "done"
        for path, content in {
            record: record.read_bytes(),
            **contents(record.parent / "out"),
        }.items()
    }


@pytest.mark.parametrize("grid", ["config", *IMPORTED_LEFT_TO_RUN])
def test_every_task_keeps_its_version_and_state(project, grid):
    keys = ("state", "reason", "attempts", "version")
    status = project.status(*choose(grid))
    found = {task: {key: row[key] for key in keys} for task, row in status.items()}
    assert found == json.loads((STORED / "expected" / grid / "status.json").read_text())


def test_the_tables_of_the_unfinished_grid_are_the_same(project):
    shutil.rmtree(project.root / "results/tables")
    project.expgrid("table")
    assert tables(project.root / "results/tables") == tables(STORED / "project/results/tables")


def test_it_runs_on_to_the_end_and_repeats_nothing(project):
    finished = finished_work(project)
    begun = {task: project.dir(task) for task in ("train/failed.0", "train/sliced.0")}
    (retired,) = project.root.glob("results/store/train/*/retired")

    project.snakemake()

    unfinished = ["failed.0", "queued.0", "retired.0", "sliced.0"]
    expected = [f"{stage}:{run}" for stage in ("eval", "train") for run in unfinished]
    assert project.starts() == [*expected, "train:sliced.0"]  # it had two slices to go
    assert {task: project.dir(task) for task in begun} == begun
    assert (project.dir("train/sliced.0") / "checkpoint").read_text() == "epoch\n" * 3
    assert project.dir("train/retired.0").parent != retired.parent
    assert finished.items() < finished_work(project).items()
    assert tables(project.root / "results/tables") == tables(STORED / "expected/config")


def test_the_users_own_rule_runs_only_for_models_that_are_new(project):
    targets = [f"models/{name}.txt" for name in ("done", "retired", "sliced")]
    project.snakemake(*targets)
    starts = ["copy:retired", "copy:sliced", "train:retired.0", "train:sliced.0", "train:sliced.0"]
    assert project.starts() == starts
    assert [(project.root / name).read_text() for name in targets] == ["11\n", "31\n", "43\n"]

    project.snakemake(*targets)
    assert project.starts() == starts


@pytest.mark.parametrize("grid", IMPORTED_LEFT_TO_RUN)
def test_an_imported_grid_runs_on_to_the_end(project, grid):
    finished = finished_work(project)
    project.snakemake(*choose(grid))
    assert project.starts() == IMPORTED_LEFT_TO_RUN[grid]
    assert finished.items() < finished_work(project).items()
    assert tables(project.root / "results/tables") == tables(STORED / "expected" / grid)
    if grid == "batches":  # the failed training went on in its own files
        assert (project.root / "bin/tagger.eu.0/model").read_text().count("\n") == 2


@pytest.mark.parametrize(
    ("profile", "name"),
    [("local", "local"), ("slurm", "slurm"), ("oar", "oar"), ("ssh-docker", "pool")],
)
def test_a_copied_profile_still_chooses_its_back_end(project, profile, name):
    text = project.snakemake("--profile", profile, "-n").text
    assert "2 done, 8 to run" in text
    assert f"back end {name})" in text
