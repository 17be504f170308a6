"""Promises 1 to 3: the same command resumes, live work is adopted, a lost controller is free.

Every back end runs the tests of this folder.
"""

import shutil
import signal

import pytest

from harness import wait_for

TWO_RUNS = """
    axes: {lang: [es, eu]}
    experiments: {a: {}}
    stages:
      train:
        command: TRACE; save_on_warning; hold; echo {lang} > {dir}/model
        outputs: [model]
      eval:
        command: |
          TRACE_eval
          echo "{\\"letters\\": $(wc -c < {train}/model)}" > {dir}/metrics.json
"""
EACH_ONCE = ["a.es.0", "a.eu.0", "eval:a.es.0", "eval:a.eu.0"]


@pytest.mark.brief
def test_live_work_is_adopted_and_work_that_ended_meanwhile_counts(project):
    project.grid(TWO_RUNS)
    first = project.start()
    project.wait_until_holding("a.es.0", "a.eu.0")
    first.kill()
    shutil.rmtree(project.root / ".snakemake")
    project.release("a.es.0")
    wait_for(lambda: project.record("train/a.es.0")["state"] == "done")
    project.wait_until_holding("a.eu.0")

    second = project.start()
    second.wait_for_text("1 adopted")
    wait_for(lambda: project.record("eval/a.es.0").get("state") == "done")
    project.release()
    second.finish()

    assert project.starts() == EACH_ONCE
    assert project.backend.has_submitted(project, 4)
    assert [row["letters"] for row in project.table("runs")] == ["3", "3"]
    assert "4 done, 0 to run" in project.snakemake().err
    assert project.starts() == EACH_ONCE


def test_a_second_controller_is_refused_and_a_hang_up_stops_nothing(project):
    project.grid(TWO_RUNS)
    first = project.start()
    project.wait_until_holding("a.es.0", "a.eu.0")
    refusal = project.snakemake(code=1).err
    assert f"in use by another launch (process {first.process.pid} " in refusal

    first.signal(signal.SIGHUP)
    first.process.wait(timeout=60)
    project.wait_until_holding("a.es.0", "a.eu.0")
    assert project.states()["train/a.es.0"] == "running"
    project.release()
    project.snakemake()
    assert project.starts() == EACH_ONCE


def test_ctrl_c_stops_local_tasks_and_leaves_submitted_ones(project):
    project.grid(TWO_RUNS)
    launch = project.start()
    project.wait_until_holding("a.es.0", "a.eu.0")
    launch.signal(signal.SIGINT)
    assert launch.process.wait(timeout=60) != 0

    row = project.status()["train/a.es.0"]
    if project.backend.name == "local":
        assert (row["state"], row["reason"]) == ("failed", "cancelled")
        assert (project.dir("train/a.es.0") / "saves").exists()
    else:
        assert row["state"] == "running"
        assert "expgrid cancel" in launch.text
        project.wait_until_holding("a.es.0", "a.eu.0")
    assert "Traceback" not in launch.text
    assert "Error in rule" not in launch.text
    assert len(project.table("runs")) == 2


@pytest.mark.brief
def test_cancel_stops_the_launch_and_its_tasks_and_the_next_launch_continues(project):
    project.grid(TWO_RUNS)
    launch = project.start()
    project.wait_until_holding("a.es.0", "a.eu.0")
    folder = project.dir("train/a.es.0")
    assert "train/a.es.0: cancelled" in project.expgrid("cancel").out
    assert launch.process.wait(timeout=60) != 0
    wait_for(lambda: not project.backend.live_jobs(project))
    assert project.states()["eval/a.es.0"] == "blocked"
    assert project.status()["train/a.es.0"]["reason"] == "cancelled"
    pulses = project.pulses("a.es.0")

    project.release()
    project.snakemake()
    assert project.pulses("a.es.0") == pulses
    assert project.dir("train/a.es.0") == folder
    assert project.status()["train/a.es.0"]["attempts"] == 2


def test_live_work_that_left_the_grid_is_listed_and_left_to_cancel(project):
    project.grid(TWO_RUNS)
    first = project.start()
    project.wait_until_holding("a.es.0", "a.eu.0")
    first.kill()
    project.edit("[es, eu]", "[es]")
    project.release("a.es.0")

    assert "no longer in the grid: train/a.eu.0" in project.snakemake().err
    project.wait_until_holding("a.eu.0")
    assert project.expgrid("gc").out.startswith("0 unused")
    assert project.expgrid("cancel", "--stray").out == "train/a.eu.0: cancelled\n"
    wait_for(lambda: not project.backend.live_jobs(project))
    assert "no longer" not in project.expgrid("status").out
