"""The mark, and what each command does about it."""

import re
import shutil

import pytest

GRID = """
    replicas: 2
    experiments: {a: {params: {x: 1}}, b: {params: {x: 2}}}
    stages:
      prepare:
        per: []
        command: TRACE_prepare
      train:
        command: TRACE; {python} -B train.py {x} > {dir}/model
      eval:
        command: TRACE_eval; cp {train}/model {dir}/metrics.json
"""
A = ["train/a.0", "train/a.1", "eval/a.0", "eval/a.1"]


@pytest.fixture
def edited(project):
    """The runs of a are done, and then model.py was edited."""
    project.write("train.py", "import model; print('{\"score\": %s}' % model.SCORE)")
    project.write("model.py", "SCORE = 1\n")
    project.grid(GRID)
    project.snakemake("--config", "select=a.*")
    project.write("model.py", "SCORE = 110\n")
    project.write("trace/starts", "")
    return project


def test_everything_names_the_file_until_the_edit_is_accepted(edited):
    versions = [row["version"] for row in edited.status().values()]
    assert "4 finished tasks outdated by changes to model.py" in edited.snakemake().text
    assert edited.outdated() == {key: ["model.py"] for key in A}
    for command in ("check", "status"):
        assert "changes to model.py (2 train, 2 eval)" in edited.expgrid(command).out
    table = edited.expgrid("table").out
    assert "1.0 ± 0.0§" in table
    assert (
        "§ Outdated, by changes to: model.py.\nThese results ran different code: model.py." in table
    )
    assert r"\mathsection" in edited.expgrid("table", "--format", "latex").out
    assert "model.py" in edited.expgrid("table", "--format", "csv").err
    assert "changes to model.py" in (edited.root / "results/tables/report.html").read_text()
    assert [row["note"] for row in edited.table("summary")] == ["outdated: model.py", ""]
    assert [row["note"] for row in edited.table("runs")] == ["outdated: model.py"] * 2 + [""] * 2

    diff = "--- a/model.py\n+++ b/model.py\n@@ -1 +1 @@\n-SCORE = 1\n+SCORE = 110\n"
    assert edited.expgrid("diff").out == f"# model.py, as used by train/a.0, train/a.1\n{diff}"
    assert diff in edited.expgrid("diff", "eval/a.0").out
    assert edited.expgrid("diff", "b.*").out == ""
    assert diff in edited.expgrid("accept", "-n").out
    assert "Still outdated: train/a.0, train/a.1," in edited.expgrid("accept", "eval").out
    assert diff in edited.expgrid("accept", "train/a.0").out
    assert list(edited.outdated()) == ["train/a.1", "eval/a.1"]
    assert "‡ Replicas" not in edited.expgrid("table").out
    edited.expgrid("accept")
    assert "model.py" not in edited.expgrid("table").out
    assert {row["note"] for row in edited.table("runs")} == {""}
    assert [row["version"] for row in edited.status().values()] == versions

    edited.expgrid("gc", "--yes")
    edited.write("model.py", "SCORE = 110  # tuned\n")
    assert edited.outdated() == {}
    edited.write("model.py", "SCORE = 1\n")
    assert list(edited.outdated()) == [task.replace("/a", "/b") for task in A]
    (edited.root / "model.py").unlink()
    assert len(edited.outdated()) == 8
    assert edited.expgrid("diff").out.count("+++ /dev/null") == 2
    edited.snakemake()  # nothing to do, but the tables change
    assert {row["note"] for row in edited.table("runs")} == {"outdated: model.py"}


def test_stop_refuses_until_the_outdated_are_reset(edited):
    edited.edit("stages:", "on_code_change: stop\nstages:")
    assert "on_code_change is stop, and model.py changed" in edited.snakemake(code=1).err
    assert "would be refused" in edited.expgrid("check").out
    assert edited.starts() == []
    edited.snakemake("--config", "select=b.0")

    assert "name the TASKS" in edited.expgrid("reset", code=1).err
    assert "4 finished tasks will run again" in edited.expgrid("reset", "--outdated").out
    done = [task for task, state in edited.states().items() if state == "done"]
    assert done == ["prepare/all", "train/b.0", "eval/b.0"]


def test_rerun_for_one_stage_runs_its_outdated_tasks_once(edited):
    old = edited.dir("train/a.0")
    edited.edit("  train:\n", "  train:\n    on_code_change: rerun\n")
    assert "2 outdated" in edited.expgrid("check").out
    edited.snakemake("--config", "select=a.0")
    assert edited.starts() == ["a.0", "eval:a.0"]
    assert [row["score"] for row in edited.table("runs")] == ["110", "1", "", ""]
    assert "replicas ran different scripts: model.py" in edited.table("summary")[0]["note"]
    assert "110" not in (old / "model").read_text()
    assert " 0 to run" in edited.expgrid("check", "--config", "select=a.0").out

    edited.write("model.py", "SCORE = 1\n")
    assert " 0 to run" in edited.expgrid("check", "--config", "select=a.*").out
    assert edited.dir("train/a.0") != old
    edited.snakemake("--config", "select=a.*")
    assert edited.starts() == ["a.0", "eval:a.0"]
    assert (edited.dir("train/a.0"), edited.outdated()) == (old, {})
    assert [row["score"] for row in edited.table("runs")] == ["1", "1", "", ""]

    edited.write("model.py", "SCORE = 110\n")
    edited.expgrid("reset", "train/a.0")
    assert "2 to run" in edited.expgrid("check", "--config", "select=a.0").out


def test_an_experiment_may_have_its_own_policy(edited):
    rerun = "stages: {train: {on_code_change: rerun}}"
    edited.edit("{x: 2}", f"{{x: 2}}, {rerun}")
    assert " 0 to run" in edited.expgrid("check", "--config", "select=a.*").out
    edited.edit("{x: 1}", f"{{x: 1}}, {rerun}")
    assert "train    2 outdated" in edited.expgrid("check", "--config", "select=a.*").out


def test_accepting_code_takes_no_changed_parameter_unless_its_task_is_named(edited):
    edited.snakemake()
    edited.edit("x: 2", "x: 9")
    assert "The command of train/b.0, train/b.1 has changed too" in edited.expgrid("accept").out
    assert (edited.outdated(), edited.states()["train/b.0"]) == ({}, "waiting")
    assert re.search(r"\n-.*train.py 2 .*\n\+.*train.py 9 ", edited.expgrid("accept", "train").out)


def test_a_lost_record_of_code_is_said_and_is_no_verdict(edited):
    shutil.rmtree(edited.root / "results/store/.code")
    assert edited.outdated() == {}
    assert "are not on record" in edited.expgrid("status").out
    assert "Not all the code" in edited.expgrid("table").out


def test_slices_of_different_code_are_noted_but_a_mended_crash_is_not(project):
    project.write("model.py", "SIZE = 1")
    project.write("buggy.py", "1 / 0")
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: |
              {python} -Bc 'import model'; TRACE; hold
              [ $attempt = 1 ] || echo '{"score": 1}' > {dir}/metrics.json
            outputs: [metrics.json]
            slices: 2
          eval:
            command: "{python} buggy.py"
    """)
    launch = project.start()
    project.wait_until_holding("a.0")
    project.write("model.py", "SIZE = 2")
    project.release()
    launch.finish(code=1)
    project.write("buggy.py", "1 / 1")
    project.snakemake()
    assert project.outdated() == {key: ["model.py"] for key in ["train/a.0", "eval/a.0"]}
    assert "‡ Slices of one task ran different code: model.py." in project.expgrid("table").out
    note = "train: slices ran different code: model.py; outdated: model.py"
    assert project.table("runs")[0]["note"] == note


def test_a_checkpoint_from_before_a_mended_crash_is_noted_but_outdates_nothing(project):
    project.write("train.sh", "echo 1 >> $1/checkpoint; exit 1")
    project.grid("{experiments: {a: {}}, stages: {train: {command: 'sh train.sh {dir}'}}}")
    project.snakemake(code=1)
    project.write("train.sh", "echo 2 >> $1/checkpoint")
    project.snakemake()
    assert project.table("runs")[0]["note"] == "train: slices ran different code: train.sh"


def test_a_diff_steers_no_terminal(project):
    project.write("a\x1b[2J.sh", "true\n")
    project.grid("{experiments: {a: {}}, stages: {train: {command: \"sh 'a\\e[2J.sh'\"}}}")
    project.snakemake()
    (project.root / "a\x1b[2J.sh").write_bytes(b"\techo \x1b]0;x\x07 \xff")
    for command in ("diff", "status", "check", "accept"):
        assert "\x1b" not in (text := project.expgrid(command).out)
        assert r"a\x1b[2J.sh" in text
