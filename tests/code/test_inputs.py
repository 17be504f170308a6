"""Declared inputs, under daily edits."""

import json
import shutil
import signal

import pytest

from harness.grids import load

GRID = """
    experiments: {a: {}}
    stages:
      train:
        inputs: [src]
        command: |
          TRACE; hold; echo '{"score": 1}' > {dir}/metrics.json
      eval:
        inputs: [src]
        command: TRACE_eval
"""


@pytest.fixture
def project(project):
    project.write("src/model.py", "def size():\n    return 1\n")
    project.grid(GRID)
    return project


def test_a_cosmetic_edit_disturbs_neither_live_nor_finished_tasks(project):
    launch = project.start()
    project.wait_until_holding("a.0")
    project.write("src/model.py", 'def size( ):\r\n\t"""Of it."""\r\n\treturn 1  # one\r\n')
    assert project.states() == {"train/a.0": "running", "eval/a.0": "waiting"}
    project.release()
    assert "changed" not in launch.finish()
    assert "0 unused executions, 0.0 MB." in project.expgrid("gc", "--yes").out
    project.write("src/model.py", "def size(): return 1")
    assert set(project.states().values()) == {"done"}
    assert project.table("runs")[0]["note"] == ""
    project.write("src/model.py", "def size(): return 1.0")
    assert set(project.states().values()) == {"waiting"}


def test_a_new_file_is_named_and_the_results_wait_to_be_accepted(project):
    launch = project.start()
    project.wait_until_holding("a.0")
    project.write("src/notes.md", "to do\n")
    project.release()
    failure = "failed (changed): src/notes.md changed while it was queued"
    assert f"eval/a.0 {failure}" in launch.finish(code=1)
    assert f"eval/a.0 {failure}" in project.expgrid("status").out
    assert project.status()["eval/a.0"]["detail"] == failure

    waiting = "1 result from before an edit of inputs can be kept with `expgrid accept`"
    assert waiting in project.expgrid("table", code=1).err
    project.edit("stages:", "report: {metric: score}\nstages:")
    assert waiting in project.expgrid("table").out
    shown = project.expgrid("table", "--with-unaccepted").out
    assert "1.000" in shown
    assert "not yet accepted" in shown
    assert project.table("summary")[0]["n"] == "0"
    assert "warning: 1 execution from before an edit" in project.expgrid("gc", "--yes").out

    project.edit("[src]", '[src, "!*.md"]')
    assert project.states()["train/a.0"] == "done"
    project.edit('[src, "!*.md"]', "[src]")
    assert "Deleted 1 unused" in project.expgrid("gc", "--yes", "--with-unaccepted").out


def test_accept_carries_an_unfinished_task_with_its_checkpoint(project):
    launch = project.start()
    project.wait_until_holding("a.0")
    folder = project.dir("train/a.0")
    launch.signal(signal.SIGINT)
    launch.finish(code=130)
    project.write("src/model.py", "def size():\n    return 2\n")
    assert "-    return 1\n+    return 2\n" in project.expgrid("diff").out
    text = project.expgrid("accept").out
    assert "-    return 1\n+    return 2\n" in text
    assert "the folders of 1 unfinished task" in text
    project.write("src/model.py", "def size():\n    return 2  # two\n")
    project.release()
    project.snakemake()
    assert project.dir("train/a.0") == folder
    assert (folder / "attempts").read_text() == "x\nx\n"


def test_a_live_task_that_is_accepted_goes_on_through_its_slices(project):
    project.edit("; hold;", "; hold; [ $attempt = 1 ] ||")
    project.edit("  train:\n", "  train:\n    slices: 2\n    outputs: [metrics.json]\n")
    launch = project.start()
    project.wait_until_holding("a.0")
    launch.kill()
    project.write("src/more.py", "")
    project.expgrid("accept")
    launch = project.start()
    launch.wait_for_text("1 adopted")
    project.release()
    launch.finish()
    assert project.starts() == ["a.0", "a.0", "eval:a.0"]
    assert [a["outcome"] for a in project.record("train/a.0")["history"]] == [
        "missing-output",
        "done",
    ]


def test_undoing_an_edit_brings_back_results_from_before_there_were_listings(project):
    project.release()
    project.snakemake()
    first = project.dir("train/a.0")
    shutil.rmtree(project.root / "results/store/.code")
    project.write("src/model.py", "def size():\n    return 1  # one\n")
    project.snakemake("--until", "train")
    project.write("src/model.py", "def size():\n    return 1\n")
    assert project.dir("train/a.0") == first


@pytest.mark.parametrize(
    ("inputs", "left"),
    [
        (["src", "!*.md"], "a.py deep/b.py tests/c.py"),
        (["!tests/", "src"], "a.md a.py deep/b.md deep/b.py"),
        (["src", "!src/*.md"], "a.py deep/b.md deep/b.py tests/c.py"),
        (["src", "!./src/**/b.*"], "a.md a.py tests/c.py"),
        (["src/**/*.py", "!src/{experiment}.py", "!deep"], "tests/c.py"),
        (["src", "!src", "src/a.md"], "a.md"),
    ],
)
def test_exclusions(tmp_path, inputs, left):
    for name in ("a.py", "a.md", "deep/b.py", "deep/b.md", "tests/c.py"):
        (tmp_path / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "src" / name).touch()
    stages = {"train": {"command": "x", "inputs": inputs}}
    grid = load(tmp_path, json.dumps({"experiments": {"a": {}}, "stages": stages}))
    assert sorted(set(grid.hasher.paths())) == [f"src/{name}" for name in left.split()]


def test_a_file_that_is_named_like_an_exclusion_is_an_input_as_it_always_was(project):
    project.edit("[src]", '["!important"]')
    assert "only leaves files out" in project.expgrid("check", code=1).err
    project.write("!important", "1")
    before = project.status()["train/a.0"]["version"]
    project.write("!important", "2")
    assert project.status()["train/a.0"]["version"] != before


@pytest.mark.parametrize(
    ("before", "after", "is_cosmetic"),
    [
        ("def f():\n    'Why.'\n", "def f(): pass", True),
        ("x = 'a'", '\ufeffx = u"a"\r\n', True),
        ("'Usage: a'\nimport docopt", "'Usage: b'\nimport docopt", False),
        ("if a:\n    b\nc", "if a:\n    b\n    c", False),
        ("future X = int\nif a:\n  b\n", "future X=int  # why\n\nif a:\n    b\n", True),
        ("future X = int\nif a:\n  b\nc\n", "future X = int\nif a:\n  b\n  c\n", False),
    ],
)
def test_which_edits_are_cosmetic(tmp_path, before, after, is_cosmetic):
    def version(text):
        (tmp_path / "a.py").write_bytes(text.encode())
        grid = load(tmp_path, "{experiments: {a: {}}, stages: {t: {command: x, inputs: a.py}}}")
        grid.pin()
        return grid.tasks[0].version

    assert (version(before) == version(after)) == is_cosmetic
