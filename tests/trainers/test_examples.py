"""examples/trainers on the real libraries: `make test-trainers`."""

import json
import re
import shutil
from pathlib import Path

import pytest

import expgrid
from harness import wait_for

EXAMPLE = Path(__file__).parents[2] / "examples" / "trainers"
STEPS = 100
PATIENCE = 900


@pytest.fixture
def trainers(project):
    shutil.copytree(EXAMPLE, project.root / "examples/trainers")
    project.write("config/config.yaml", (EXAMPLE / "config.yaml").read_text())
    project.edit("results: results-trainers\n", "")
    return project


def steps(project, task):
    log = project.dir(task).parent / "stdout.log"
    return [int(step) for step in re.findall(r"step (\d+)$", log.read_text(), re.MULTILINE)]


def metrics(project, task):
    return json.loads((project.dir(task) / "metrics.json").read_text())


def assert_slices_cost_nothing(project, stage, world_size):
    project.start(stage, "--config", "select=undisturbed.*").finish(patience=PATIENCE)
    (attempt,) = project.record(f"{stage}/undisturbed.0")["history"]
    # That was nearly all start-up, which on a busy machine fills the example's own slices.
    seconds = attempt["ended"] - attempt["started"]
    project.edit("time: 35s", f"time: {seconds + 8 + 15:.0f}s")
    project.edit("pause: 0.4", f"pause: {(seconds + 18) / STEPS:.2f}")
    project.start(stage).finish(patience=PATIENCE)
    whole, sliced = (metrics(project, f"{stage}/{name}.0") for name in ("undisturbed", "sliced"))
    assert whole["steps"] == sliced["steps"] == STEPS
    assert whole["world_size"] == sliced["world_size"] == world_size
    assert steps(project, f"{stage}/sliced.0") == list(range(1, STEPS + 1))  # none ran twice
    history = project.record(f"{stage}/sliced.0")["history"]
    assert sum(a["outcome"] == "timeout" and "saved_nothing" not in a for a in history) >= 2
    curves = expgrid.load(project.root).curves.query("stage == @stage and metric == 'loss'")
    for name in ("undisturbed", "sliced"):
        # Lightning counts from 0, and also logs the step at which it stops.
        logged = curves.step[curves.variant == name] + (stage == "lightning")
        assert list(logged[logged % 5 == 0]) == list(range(5, STEPS + 1, 5))
    if stage != "lightning":  # it starts the epoch's data again
        assert sliced["loss"] == pytest.approx(whole["loss"], rel=1e-4)


@pytest.mark.parametrize(
    ("stage", "ranks"), [("hugging_face", 1), ("lightning", 2), ("torchrun", 2)]
)
def test_a_trainer_in_slices_makes_each_step_once(trainers, stage, ranks):
    if trainers.backend.name == "oar":
        pytest.skip("on one node, OAR adds nothing that Slurm has not")
    assert_slices_cost_nothing(trainers, stage, ranks)


def test_torchrun_does_so_on_two_nodes(trainers):
    if trainers.backend.name == "local":
        pytest.skip("needs a cluster")
    trainers.site(stages={"torchrun": {"resources": {"nodes": 2}}})
    trainers.edit("--nproc-per-node 2", "--nproc-per-node 1")
    assert_slices_cost_nothing(trainers, "torchrun", 2)
    assert len(set(trainers.record("torchrun/sliced.0")["history"][0]["hosts"])) == 2


def test_a_trainer_with_ordinary_workers_saves_in_slurms_grace_time(trainers):
    if trainers.backend.name != "slurm":
        pytest.skip("needs Slurm")
    from clusters.slurm.lab import USER, jobs, slurm

    task = "hugging_face/sliced.0"
    trainers.site(slurm={"partition": "graceful", "constraint": "v100"})
    trainers.edit("time: 35s", "time: 10m")
    launch = trainers.start("hugging_face", "--config", "select=sliced.*")
    wait_for(lambda: trainers.status()[task]["state"] == "running" and steps(trainers, task))
    slurm("sbatch", "-pgpu", "-wn1", "-c40", "--output=/dev/null", "--wrap=true", user=USER)
    launch.finish(patience=PATIENCE)
    assert [a["outcome"] for a in trainers.record(task)["history"]] == ["preempted", "done"]
    assert steps(trainers, task) == list(range(1, STEPS + 1))
    assert len(jobs(trainers)) == 1


@pytest.mark.parametrize("stage", ["lightning", "torchrun"])
def test_a_trainer_saves_when_slurm_itself_signals_every_process(trainers, stage):
    if trainers.backend.name != "slurm":
        pytest.skip("needs Slurm")
    from clusters.slurm.lab import jobs, slurm

    task = f"{stage}/sliced.0"
    trainers.edit("time: 35s", "time: 10m")
    launch = trainers.start(stage, "--config", "select=sliced.*")
    wait_for(lambda: trainers.status()[task]["state"] == "running" and steps(trainers, task))
    slurm("scontrol", "requeue", jobs(trainers)[0]["id"])
    launch.finish(patience=PATIENCE)
    assert [a["outcome"] for a in trainers.record(task)["history"]] == ["preempted", "done"]
    assert steps(trainers, task) == list(range(1, STEPS + 1))
