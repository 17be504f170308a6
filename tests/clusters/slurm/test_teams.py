"""Trainers and workers as one heterogeneous job."""

import re

import pytest

from clusters.slurm.lab import FOLDER, job_fields, jobs, slurm
from harness import wait_for

pytestmark = pytest.mark.alone

TEAMS = """
    experiments: {a: {params: {n: 1}}, b: {params: {n: 2}}}
    replicas: 2
    stages:
      prepare: {command: "true", per: []}
      train:
        command: TRACE; echo {n} > {dir}/ip; hold
        resources: {gpus: 1, gpu_type: v100, mem: 1G, time: 1h}
      agents:
        during: train
        per: [experiment]
        copies: 3
        ready: ip
        command: TRACE_eval; echo $ROLE $SLURM_CPUS_PER_TASK $SLURMD_NODENAME; hold
        resources: {cpus: 2}
"""


def test_no_trainer_runs_while_its_workers_wait_under_a_two_job_qos(project):
    project.site(
        slurm={"qos": "long"},
        stages={"agents": {"setup": "export ROLE=agent", "slurm": {"constraint": "p100"}}},
    )
    project.grid(TEAMS)
    project.snakemake("--immediate-submit")
    wait_for(lambda: len(project.starts()) == 5)
    first = project.starts()[0][0]
    team = [f"{first}.0", f"{first}.1", *(f"eval:{first}.{copy}" for copy in range(3))]
    project.wait_until_holding(*team)
    assert project.starts() == team
    assert sorted(job["state"] for job in jobs(project)[1:]) == ["PENDING"] * 2 + ["RUNNING"] * 2
    devices = project.devices()
    assert {devices[f"{first}.0"], devices[f"{first}.1"]} == {"0", "1"}
    assert project.status()[f"train/{first}.0"]["state"] == "running"

    project.release(f"{first}.0")
    project.release(f"{first}.1")
    wait_for(lambda: len(project.starts()) == 10)
    project.release()
    wait_for(lambda: not project.backend.live_jobs(project))
    assert set(project.states().values()) == {"done"}
    assert "agent 2 n2\n" in project.expgrid("logs", "agents/b.2").out


def test_a_team_that_can_never_fit_is_refused(project):
    project.grid(TEAMS.replace("gpus: 1,", "gpus: 5,"))
    text = project.snakemake("--config", "select=a.*", code=1).err
    assert text.count("failed (submit): sbatch: error: ") == 1
    assert "train/a.0, train/a.1 failed (submit)" in text
    assert project.starts() == []


@pytest.mark.parametrize("may_requeue", [True, False])
def test_a_team_whose_job_has_no_gpus_asks_again(project, may_requeue):
    """Slurm starts such a job too late to bring the fault about, so its first answer is faked."""
    empty_grant = "echo 'Nodes=n1 CPU_IDs=0 GRES=gpu:v100:0(IDX:)'"
    once = f'[ "$3" = job ] && mkdir asked && exec {empty_grant}'
    wrapper = project.write("fake/scontrol", f'#!/bin/sh\n{once}\n{FOLDER}/bin/scontrol "$@"\n')
    wrapper.chmod(0o755)
    project.env["PATH"] = f"{wrapper.parent}:{project.env['PATH']}"
    project.site(slurm={"requeue": may_requeue})
    project.grid(TEAMS.replace("copies: 3", "copies: 1").replace("replicas: 2", "replicas: 1"))
    launch = project.start("--config", "select=a.*")
    project.wait_until_holding("a.0", "eval:a.0")
    project.release("a.0")
    launch.finish()
    assert "Slurm gave the job no GPUs" in project.expgrid("logs", "train/a.0").out
    assert project.starts() == ["a.0", "eval:a.0"]


def test_a_team_whose_gpus_a_later_option_takes_away_is_refused(project):
    project.site(slurm={"extra": "--gpus-per-task=0"})
    project.grid(TEAMS)
    text = project.snakemake("--config", "select=a.*", code=1).err
    assert " failed (submit): Slurm started the job without the GPUs" in text
    assert project.starts() == []


PAIR = """
    experiments: {a: {}}
    stages:
      train:
        command: TRACE; echo $SLURMD_NODENAME > {dir}/ip; hold
        resources: {gpus: 1, gpu_type: v100, cpus: 2, mem: 2G, time: 1h}
      agents:
        during: train
        copies: 2
        ready: ip
        command: TRACE_eval; echo $SLURMD_NODENAME $SLURM_CPUS_PER_TASK; hold
        resources: {%s}
"""


def run_to_its_end(project):
    launch = project.start()
    project.wait_until_holding("a.0", "eval:a.0.0", "eval:a.0.1")
    project.release("a.0")
    launch.finish()
    assert set(project.states().values()) == {"done"}


@pytest.mark.brief
@pytest.mark.parametrize("spelling", ["--gres", "--gpus"])
def test_a_trainer_and_its_workers_each_get_their_memory_and_gpus(project, spelling):
    project.site(slurm={"gpu_option": spelling}, stages={"train": {"slurm": {"exclude": ["n2"]}}})
    project.grid(PAIR % "gpus: 1, gpu_type: p100, mem: 1500M")
    run_to_its_end(project)
    trainer, workers = sorted(jobs(project), key=lambda job: job["id"])
    assert (trainer["nodes"], workers["nodes"]) == ("n1", "n2")
    described = slurm("scontrol", "show", "job", trainer["id"].partition("+")[0])
    assert set(re.findall(r"TRES=cpu=2,mem=(\w+)", described)) == {"2G", "3000M"}
    assert project.devices() == {"a.0": "0", "eval:a.0.0": "0", "eval:a.0.1": "1"}


@pytest.mark.brief
def test_a_team_that_fits_only_one_node_shares_it(project):
    project.grid(PAIR % "gpus: 1, gpu_type: v100")
    run_to_its_end(project)
    (job,) = jobs(project)
    fields = job_fields(job["id"])
    assert (fields["NumCPUs"], fields["MinMemoryNode"]) == ("4", f"{2048 + 2 * 500}M")
    assert project.devices() == {"a.0": "0", "eval:a.0.0": "1", "eval:a.0.1": "2"}
    assert project.printed("agents/a.0.1") == "n1 1\n"


def test_where_gpus_come_with_the_node_no_two_workers_share_one(project):
    project.site(slurm={"gpu_option": "none"})
    project.grid(PAIR % "gpus: 1")  # three nodes, or else one for all
    run_to_its_end(project)
    assert project.devices() == {"a.0": "0", "eval:a.0.0": "1", "eval:a.0.1": "2"}


def test_a_team_that_fits_neither_apart_nor_together_is_refused(project):
    project.grid(PAIR % "cpus: 30")
    assert "no separate nodes for this trainer and its workers" in project.snakemake(code=1).err
    assert not project.backend.live_jobs(project)
