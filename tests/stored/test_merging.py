"""Two copies of a results folder go their own ways, and rsync joins them."""

import os
import shutil
import subprocess

import pytest

from harness.project import Project

pytestmark = pytest.mark.skipif(
    not (shutil.which("rsync") or os.environ.get("CI")), reason="needs rsync"
)


def test_a_merge_keeps_both_sides_work_and_what_either_has_retired(project, unpack):
    here, there = unpack(project), unpack(Project(project.root.with_name("other machine")))
    for side in (here, there):
        side.edit("experiments:\n", "experiments:\n  c: {params: {size: 3}}\n")
        side.edit("experiments:\n", "experiments:\n  d: {params: {size: 4}}\n")
    there.expgrid("reset", "train/b.0")
    here.snakemake("--config", "select=c.0")
    there.snakemake("--config", "select=b.0,c.0,d.0")
    older_c, newer_b = here.dir("train/c.0"), there.dir("train/b.0")
    assert here.dir("train/b.0").parent.name != newer_b.parent.name

    subprocess.run(["rsync", "-au", f"{there.root}/results/", f"{here.root}/results/"], check=True)
    assert here.dir("train/c.0") == older_c
    assert here.dir("train/b.0") == here.root / newer_b.relative_to(there.root)
    # The other side's `best` had gathered its own c.
    assert [task for task, state in here.states().items() if state != "done"] == ["best/all"]

    before = here.starts()
    here.snakemake()
    assert here.starts() == sorted([*before, "best:all"])
    scores = {row["run"]: (row["state"], row["score"]) for row in here.table("runs")}
    assert scores == {f"{name}.0": ("done", f"{size}7") for size, name in enumerate("abcd", 1)}
    assert (here.root / "results/train/c.0/out").resolve() == older_c
