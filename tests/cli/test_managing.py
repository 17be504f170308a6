"""expgrid check, logs, cancel, reset, accept and gc."""

import subprocess

import pytest

from expgrid.store import caches, inputs
from harness import wait_for

GRID = """
    experiments: {a: {params: {lr: 1}}, b: {params: {lr: 2}}}
    stages:
      train:
        inputs: [train.sh]
        command: TRACE; sh train.sh {lr} > {dir}/model; mkdir -m 500 {dir}/locked
      eval:
        inputs: [eval.sh]
        command: TRACE_eval; sh eval.sh {train} > {dir}/metrics.json
"""


def finished(project):
    project.write("train.sh", "echo $1\n")
    project.write("eval.sh", 'echo "{\\"score\\": $(cat "$1/model")}"\n')
    project.grid(GRID)
    project.snakemake()
    project.write("trace/starts", "")


def waiting(project):
    return [task for task, state in project.states().items() if state != "done"]


def test_accept_keeps_results_across_an_edit_and_gc_keeps_what_was_accepted(project):
    finished(project)
    project.write("train.sh", "echo $1 # a comment\n")
    assert "2 train.sh changed" in project.expgrid("check").out
    assert "Would keep 4 results" in project.expgrid("accept", "-n").out
    assert len(waiting(project)) == 4
    project.expgrid("accept", "train/a.0")
    assert waiting(project) == ["train/b.0", "eval/b.0"]

    # An evaluation that was itself edited is not carried along, and a launch in between is no bar.
    project.write("eval.sh", (project.root / "eval.sh").read_text() + "exit 1\n")
    project.snakemake("--config", "select=a.0", code=1)
    project.expgrid("accept", "train")
    assert waiting(project) == ["eval/a.0", "eval/b.0"]
    project.expgrid("accept", "eval")
    assert waiting(project) == []

    assert "Deleted 1 unused execution" in project.expgrid("gc", "--yes").out
    assert waiting(project) == []
    assert [row["score"] for row in project.table("runs")] == ["1", "2"]
    assert project.starts() == ["eval:a.0"]

    # Taking an acceptance back leaves the result to the version that made it.
    project.expgrid("reset", "train")
    assert len(waiting(project)) == 4
    project.write("train.sh", "echo $1\n")
    assert waiting(project) == ["eval/a.0", "eval/b.0"]


def test_accept_never_takes_the_result_of_other_parameters_for_want_of_a_better(project):
    finished(project)
    project.write(
        "smoke.yaml", (project.root / "config/config.yaml").read_text().replace("lr: 1", "lr: 7")
    )
    project.snakemake("--configfile", "smoke.yaml")
    project.write("train.sh", "echo $1 # a comment\n")
    assert "Kept 4 results" in project.expgrid("accept").out
    assert [row["score"] for row in project.table("runs")] == ["1", "2"]
    assert "train: accepted after an edit" in project.table("runs")[0]["note"]

    # The name now leads to a result of config.yaml, which is not smoke.yaml's to take.
    project.edit("lr: 7", "lr: 8", "smoke.yaml")
    assert "Kept 0 results" in project.expgrid("accept", "--configfile", "smoke.yaml").out


def test_reset_retires_and_only_gc_with_yes_deletes(project):
    finished(project)
    old = project.dir("train/a.0")
    assert 'did you mean "train/a.0"?' in project.expgrid("reset", "train/a.1", code=1).err
    assert "2 finished tasks will run again, 1 of them" in project.expgrid("reset", "train/a*").out
    assert waiting(project) == ["train/a.0", "eval/a.0"]
    assert [row["score"] for row in project.table("runs")] == ["", "2"]
    assert "Kept 0 results" in project.expgrid("accept").out

    assert "2 unused executions" in project.expgrid("gc").out
    assert (old / "model").exists()
    project.expgrid("gc", "--yes")
    assert not old.exists()
    assert waiting(project) == ["train/a.0", "eval/a.0"]

    # Results that only another grid of this folder uses are kept.
    project.write("other.yaml", "experiments: {c: }\nstages: {other: {command: 'true'}}\n")
    assert "Deleted 0" in project.expgrid("gc", "--yes", "--configfile", "other.yaml").out


def test_logs_follow_until_the_end_and_cancel_works_on_a_broken_grid(project):
    project.grid("""
        experiments: {a: {}, b: {}}
        stages:
          train: {command: "TRACE; echo begun; hold; echo ended >&2"}
    """)
    assert "not started yet" in project.expgrid("logs", "a.0", code=1).err
    launch = project.start()
    project.wait_until_holding("a.0", "b.0")
    assert "in use by another launch" in project.expgrid("reset", "train", code=1).err
    command = [project.backend.bin / "expgrid", "logs", "-f", "train/a.0"]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, text=True) as follower:
        assert follower.stdout.readline() == "==> train/a.0 stdout.log <==\n"
        assert follower.stdout.readline() == "begun\n"
        project.release("a.0")
        assert follower.stdout.read() == "==> train/a.0 stderr.log <==\nended\n"

    launch.kill()
    project.edit("stages:", "stages: [")
    assert project.expgrid("cancel").out == "train/b.0: cancelled\n"
    wait_for(lambda: project.record("train/b.0")["reason"] == "cancelled")


def test_check_remembers_the_digests_of_inputs(project, monkeypatch):
    project.grid("{experiments: {a: {}}, stages: {train: {command: x, inputs: tools.sh}}}")
    (project.root / "results").mkdir()
    monkeypatch.setattr(caches, "_SETTLED_NANOSECONDS", -1)
    project.expgrid("check")
    monkeypatch.setattr(inputs, "file_digest", lambda path: pytest.fail(f"read {path} again"))
    assert "1 to run" in project.expgrid("check").out


def test_check_warns_of_what_would_go_unnoticed(project):
    project.write("train.py", "")
    project.write("src/tool/__main__.py", "")
    project.site(stages={"trian": {"setup": "x"}})
    project.grid("""
        params: {hiden: 1, host: mine}
        experiments: {a: {}, b: {}}
        stages:
          train:
            command: python train.py {host}; cd src; python -m tool
            env: {PATH: "$PATH:bin"}
            resources: {gpus: 2, time: 3h}
            slices: 5
    """)
    out = project.expgrid("check").out
    assert "GPU-hours: at most 30." in out
    assert 'no stage uses the parameter "hiden"' in out
    assert "they share every result: a.0 = b.0" in out
    assert "for that, write {params.host}" in out
    assert "$ is plain text here" in out
    assert "editing src/tool/__main__.py will not" in out
    assert "editing train.py will not rerun this stage" in out
    assert 'this grid has no such stage; did you mean "train"?' in out
    assert "already has workflow/Snakefile" in project.expgrid("init", code=1).err


@pytest.mark.parametrize(
    ("words", "first_step"),
    [([], ""), (["."], ""), (["../here"], ""), (["my study"], "  cd 'my study'\n")],
)
def test_init_says_cd_only_for_another_folder(project, words, first_step):
    project.root = project.write("here/train.py", "").parent
    assert project.expgrid("init", *words).out.endswith(f"To run it:\n{first_step}  snakemake\n")


def test_the_installed_program_ends_well_after_a_subcommand_named_like_a_module(project):
    assert "0 unused executions" in project.run("expgrid", "gc").out
