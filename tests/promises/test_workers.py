"""Worker stages: the same behaviour on this machine and on Slurm, and a refusal elsewhere."""

import shutil

import pytest

from expgrid import bundled
from harness import wait_for

POPULATION = """
    replicas: 2
    experiments: {a: {}}
    stages:
      train:
        command: |
          TRACE
          save_on_warning
          until [ -e trace/ready.$name ]; do sleep 0.1; done
          echo $name attempt $attempt > {dir}/ip
          hold
      agents:
        during: train
        per: [experiment]
        copies: 2
        ready: ip
        command: TRACE_eval; for trainer in {train}; do cat "$trainer/ip"; done; echo {copy}; hold
"""


@pytest.fixture
def runs_workers(backend):
    if backend.name not in ("local", "slurm"):
        pytest.skip("this back end refuses workers, which a test of its own checks")


def log(project, task):
    return (project.root / "results" / task / "stdout.log").read_text().splitlines()


@pytest.mark.usefixtures("runs_workers")
def test_workers_wait_for_the_whole_population_and_stop_with_no_controller(project):
    project.grid(POPULATION)
    project.write("trace/ready.a.0", "")
    launch = project.start()
    project.wait_until_holding("a.0")
    wait_for(lambda: "waiting for its trainers" in project.record("agents/a.1")["detail"])
    wait_for(lambda: "a.1" in project.starts())
    project.wait_until_holding("a.0")
    assert project.starts() == ["a.0", "a.1"]
    launch.kill()

    project.write("trace/ready.a.1", "")
    project.wait_until_holding("eval:a.0", "eval:a.1")
    project.release("a.0")
    wait_for(lambda: project.record("train/a.0")["state"] == "done")
    project.wait_until_holding("eval:a.0", "eval:a.1")
    project.release("a.1")
    wait_for(lambda: set(project.states().values()) == {"done"})
    assert log(project, "agents/a.1") == ["a.0 attempt 1", "a.1 attempt 1", "1"]
    assert project.backend.submissions(project) in (None, 2)  # the two parts of one job


@pytest.mark.usefixtures("runs_workers")
def test_after_a_failure_or_a_cancel_workers_stop_and_then_ignore_the_stale_file(project):
    project.grid(
        POPULATION.replace("replicas: 2", "replicas: 1").replace(
            "          hold\n", "          hold; [ $attempt != 1 ]; rm trace/ready.$name\n"
        )
    )
    project.write("trace/ready.a.0", "")
    launch = project.start()
    project.wait_until_holding("a.0", "eval:a.0", "eval:a.1")
    project.release("a.0")
    assert "train/a.0 failed (exit)" in launch.finish(code=1)
    wait_for(lambda: list(project.states().values()) == ["failed", "done", "done"])

    for name in ("go.a.0", "ready.a.0"):
        (project.root / "trace" / name).unlink()
    launch = project.start()
    wait_for(lambda: project.starts().count("a.0") == 2)
    wait_for(lambda: "waiting for its trainers" in project.record("agents/a.0")["detail"])
    project.write("trace/ready.a.0", "")
    project.wait_until_holding("eval:a.0", "eval:a.1")
    assert log(project, "agents/a.0") == ["a.0 attempt 1", "0", "a.0 attempt 2", "0"]

    project.expgrid("cancel", "train")
    assert "train/a.0 failed (cancelled)" in launch.finish(code=1)
    assert list(project.states().values()) == ["failed", "done", "done"]


@pytest.mark.usefixtures("runs_workers")
def test_a_trainer_fails_if_its_workers_never_start_or_crash(project):
    project.grid("""
        experiments:
          silent: {params: {do: "true"}}
          crashed: {params: {do: "touch $dir/ip; hold"}}
        stages:
          train: {command: 'TRACE; dir=.; cd {dir}; {do:raw}', grace: 1s}
          agents: {during: train, ready: ip, retries: 1, command: "exit 7"}
    """)
    text = project.snakemake(code=1).err
    assert "train/silent.0 failed (missing-output): its workers never started" in text
    assert (
        "train/crashed.0 failed (exit): its worker agents/crashed.0.0 failed: exit status 7" in text
    )
    wait_for(lambda: project.states()["agents/crashed.0.0"] == "failed")
    assert project.status()["agents/crashed.0.0"]["attempts"] == 2
    assert project.states()["agents/silent.0.0"] == "blocked"


def test_the_actor_learner_example_learns_across_slices_or_is_refused(project):
    shutil.copytree(bundled("examples/actor-learner"), project.root / "examples/actor-learner")
    grid = (project.root / "examples/actor-learner/config.yaml").read_text()
    project.write("config/config.yaml", grid.replace("results-actor-learner", "results"))
    if project.backend.name not in ("local", "slurm"):
        assert "this back end cannot run workers" in project.snakemake(code=1).err
        return
    project.snakemake()
    (run,) = project.table("runs")
    assert float(run["score"]) >= -17
    assert float(run["last_returns"]) > float(run["first_returns"]) + 30
    assert [row["attempts"] for row in project.status().values()] == [2, 2, 2, 1]


@pytest.mark.usefixtures("runs_workers")
def test_a_worker_that_crashes_on_losing_a_saving_trainer_counts_as_stopped(project):
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: TRACE; until [ -e trace/crashed ]; do sleep 0.1; done; sleep 3
            grace: 1m
          agents: {during: train, command: "touch trace/crashed; exit 1"}
    """)
    project.snakemake()
    assert set(project.states().values()) == {"done"}
