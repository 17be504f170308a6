"""A results folder as users have it on their disks.

Never regenerate `format-1`: if this fails, so will their next launch. A new format gets a new
folder. In this one train/a.0 was reset and ran again, the edit to eval's command was accepted,
and `best` gathers.
"""

import shutil

TASKS = ["prepare/all", "train/a.0", "train/b.0", "eval/a.0", "eval/b.0", "best/all"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def links(results):
    return {task: (results / task).readlink() for task in TASKS}


def tables(results):
    return [(results / "tables" / name).read_text() for name in ("runs.csv", "summary.csv")]


def test_it_opens_whole_and_retrains_nothing(project, unpack):
    results = unpack(project).root / "results"
    stored = contents(results / "store"), links(results), tables(results)
    assert project.states() == dict.fromkeys(TASKS, "done")
    assert "trained a" in project.expgrid("logs", "train/a.0").out

    for view in {task.partition("/")[0] for task in TASKS} | {"tables"}:
        shutil.rmtree(results / view)
    assert "6 done, 0 to run" in project.snakemake().text
    assert project.starts() == []
    assert (contents(results / "store"), links(results), tables(results)) == stored


def test_gc_takes_only_what_was_retired_or_built_on_it(project, unpack):
    store = unpack(project).root / "results/store"
    (retired,) = store.glob("train/*/retired")
    current = {project.dir(task).parent for task in TASKS}
    assert retired.parent not in current

    project.expgrid("gc", "--yes")
    assert {record.parent for record in store.glob("*/*/record.json")} == current
    assert project.states() == dict.fromkeys(TASKS, "done")
