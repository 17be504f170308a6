"""Preemption, failed nodes, deleted jobs, limits, and a scheduler that is away."""

import os
import signal

import pytest

from clusters.slurm.lab import FOLDER, USER, jobs, lab, slurm, submit_other, version
from harness import wait_for
from harness.grids import ON_TWO_NODES

HOLDING = """
    axes: {lang: [es, eu]}
    experiments: {a: {}}
    stages:
      train:
        command: TRACE; echo {lang}; save_on_warning; hold
"""
ONE_TRAINER = """
    experiments: {a: {}}
    stages:
      train:
        command: TRACE; save_on_warning; hold
        resources: {gpus: 1, gpu_type: v100}
        retries: 2
"""


def job_id(project, name):
    return [job["id"] for job in jobs(project) if job["name"] == f"train:{name}"][-1]


def assert_one_attempt_at_a_time(project, outcomes):
    record = project.record("train/a.0")
    assert [attempt["outcome"] for attempt in record["history"]] == outcomes
    assert record["retries_used"] == record["slices_used"] == 0
    assert project.pulses("a.0") == sorted(project.pulses("a.0"))


def test_a_job_that_is_signalled_but_not_requeued_continues_in_another_with_no_retry(project):
    """As when Slurm's order to end a failed node's job arrives after that job has restarted."""
    project.grid(ONE_TRAINER)
    launch = project.start()
    project.wait_until_holding("a.0")
    slurm("scancel", "--full", "--signal=TERM", job_id(project, "a.0"))
    wait_for(lambda: len(project.starts()) == 2)
    project.release()
    launch.finish()
    assert_one_attempt_at_a_time(project, ["preempted", "done"])


def test_queued_jobs_are_adopted_and_a_deleted_one_is_submitted_again(project):
    project.site(slurm={"qos": "long"})  # two jobs at a time
    project.grid(HOLDING.replace("[es, eu]", "[de, es, eu]"))
    first = project.start()
    wait_for(lambda: len(project.starts()) == 2 and len(jobs(project)) == 3)
    first.kill()
    running = project.starts()
    (queued,) = (row for row in project.status().values() if row["state"] == "queued")
    screen = wait_for(lambda: "QOSMaxJobs" in (out := project.expgrid("status").out) and out)
    assert queued["job_id"] == job_id(project, queued["name"])
    assert queued["job_id"] in screen
    assert project.status()[f"train/{running[0]}"]["host"] in ("n1", "n2")

    slurm("scancel", job_id(project, running[0]))
    wait_for(lambda: project.status()[f"train/{running[0]}"]["reason"] == "cancelled")
    second = project.start()
    second.wait_for_text("2 adopted")
    project.release()
    second.finish()
    assert len(jobs(project)) == 4
    assert project.starts() == sorted(["a.de.0", "a.es.0", "a.eu.0", running[0]])


def test_a_controller_killed_between_sbatch_and_its_answer_submits_nothing_twice(project):
    sbatch = project.write("slow/sbatch", f'#!/bin/sh\n{FOLDER}/bin/sbatch "$@"\nkill -9 $PPID\n')
    sbatch.chmod(0o755)
    project.grid(ONE_TRAINER.replace("{gpus: 1, gpu_type: v100}", "{}"))
    path = project.env["PATH"]
    project.env["PATH"] = f"{sbatch.parent}:{path}"
    project.start().finish(code=-signal.SIGKILL)
    project.env["PATH"] = path

    second = project.start()
    second.wait_for_text("1 adopted")
    project.release()
    second.finish()
    assert (len(jobs(project)), project.starts()) == (1, ["a.0"])


def test_jobs_deleted_or_killed_before_they_write_are_reported_without_sacct(project):
    for command in ("sbatch", "squeue", "scancel", "scontrol"):
        project.write(f"bin/{command}", (FOLDER / "bin" / command).read_text()).chmod(0o755)
    project.env["PATH"] = f"{project.root}/bin:{FOLDER.parent}/venv/bin"
    for tool in ("bash", "sh", "sleep", "wc", "which"):
        (project.root / "bin" / tool).symlink_to(f"/bin/{tool}")
    project.site(stages={"later": {"slurm": {"extra": "--begin=now+1hour"}}})
    project.grid(HOLDING + "      later: {command: TRACE, per: []}\n")
    launch = project.start()
    project.wait_until_holding("a.es.0", "a.eu.0")
    slurm("scancel", wait_for(lambda: jobs(project, "pending"))[0]["id"])
    slurm("scancel", "--signal=KILL", "--full", job_id(project, "a.es.0"))
    project.release("a.eu.0")

    text = launch.finish(code=1)
    assert "later/all failed (cancelled): Slurm job " in text
    assert f"Slurm job {job_id(project, 'a.es.0')} ended as " in text
    assert list(project.states().values()) == ["failed", "done", "failed"]


@pytest.mark.brief
@pytest.mark.skipif(version() != "22.05", reason="the other needs cgroups to limit memory")
def test_slurms_memory_kill_brings_twice_the_memory(project):
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: |
              TRACE
              {python} -c "import time; big = b'x' * 330_000_000; time.sleep(600 * ($attempt == 1))"
            resources: {mem: 300M}
            retries: 1
    """)
    project.snakemake()
    assert [attempt["mem"] for attempt in project.record("train/a.0")["history"]] == [300, 600]
    assert "MinMemoryNode=600M" in slurm("scontrol", "show", "job", jobs(project)[1]["id"])


def test_a_submit_limit_means_waiting(project):
    project.site(slurm={"qos": "capped"})
    project.grid(HOLDING.replace("[es, eu]", "[a, b, c, d, e]"))
    launch = project.start()
    launch.wait_for_text("waiting to submit: sbatch: error: QOSMaxSubmitJobPerUserLimit")
    project.release()
    launch.finish()
    assert len(jobs(project)) == len(project.starts()) == 5


@pytest.mark.brief
def test_a_slice_requeues_itself_with_no_controller(project):
    project.grid(ONE_TRAINER.replace("{gpus: 1, gpu_type: v100}", "{time: 4s}\n        slices: 9"))
    project.snakemake("--immediate-submit")
    wait_for(lambda: project.record("train/a.0")["slices_used"] == 1)
    wait_for(lambda: jobs(project)[0]["reason"] == "BeginTime")
    project.release()
    project.snakemake()  # lifts the two-minute delay
    first, second = project.record("train/a.0")["history"]
    assert first["job_id"] == second["job_id"]
    assert second["started"] - first["ended"] < 100
    assert len(jobs(project)) == 1


def test_where_requeueing_is_forbidden_the_controller_submits_each_slice(project):
    project.site(slurm={"requeue": False})
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: TRACE; [ $attempt = 1 ] || touch {dir}/model
            outputs: [model]
            slices: 5
    """)
    project.snakemake()
    assert len(jobs(project)) == len(project.starts()) == 2


def test_a_local_launch_adopts_what_slurm_is_running(project):
    project.grid(HOLDING + "      eval: {command: TRACE_eval}\n")
    project.snakemake("--immediate-submit", "--until", "train")
    project.wait_until_holding("a.es.0", "a.eu.0")
    launch = project.start("--profile", "local")
    launch.wait_for_text("2 adopted")
    project.release()
    launch.finish()
    assert project.starts() == ["a.es.0", "a.eu.0", "eval:a.es.0", "eval:a.eu.0"]
    assert len(jobs(project)) == 2


@pytest.mark.alone
@pytest.mark.parametrize("partition", ["preempt", "graceful"])
def test_preemption_continues_in_the_same_folder_and_uses_no_retry(project, partition):
    project.site(slurm={"partition": partition})
    project.grid(ONE_TRAINER)
    launch = project.start()
    project.wait_until_holding("a.0")
    if partition == "graceful":
        wait_for(lambda: "expgrid-notice" in slurm("squeue", "--steps", "-o%j"))
    urgent = submit_other("--partition=gpu", "--nodelist=n1", "--cpus-per-task=40")
    try:
        wait_for(lambda: jobs(project)[0]["state"] == "PENDING")
    finally:
        slurm("scancel", urgent)
    wait_for(lambda: 2 in project.pulses("a.0"))
    project.release()
    launch.finish()
    assert_one_attempt_at_a_time(project, ["preempted", "done"])
    assert (project.dir("train/a.0") / "saves").exists()
    assert len(jobs(project)) == 1


@pytest.mark.alone
def test_preemption_lets_every_node_of_a_task_save(project):
    project.site(slurm={"partition": "graceful"})
    project.grid(ON_TWO_NODES % "save_on_warning; hold")
    launch = project.start()
    project.wait_until_holding("rank0", "rank1")
    urgent = submit_other("--partition=gpu", "--nodelist=n2", "--cpus-per-task=40")
    try:
        wait_for(lambda: jobs(project)[0]["state"] == "PENDING")
    finally:
        slurm("scancel", urgent)
    wait_for(lambda: 2 in project.pulses("rank1"))
    project.release()
    launch.finish()
    assert [a["outcome"] for a in project.record("train/a.0")["history"]] == ["preempted", "done"]
    assert len(list(project.dir("train/a.0").glob("*/saves"))) == 2


@pytest.mark.alone
def test_a_job_on_a_failed_node_continues_on_another(project):
    project.grid(ONE_TRAINER.replace(", gpu_type: v100", ""))
    launch = project.start()
    project.wait_until_holding("a.0")
    node = jobs(project)[0]["nodes"]
    # The node is cut off rather than dead: its runner and command live on.
    daemon = int((FOLDER / f"run/{node}.pid").read_text())
    os.kill(daemon, signal.SIGKILL)
    try:
        # Drained, or an answer that it gave before would bring it back into service.
        for state in ("DRAIN", "DOWN"):
            slurm("scontrol", "update", f"NodeName={node}", f"State={state}", "Reason=test")
        wait_for(lambda: 2 in project.pulses("a.0"))
        assert jobs(project)[0]["nodes"] != node
        project.release()
        launch.finish()
    finally:
        slurm("scontrol", "update", f"NodeName={node}", "State=UNDRAIN")
        lab("up")
    assert_one_attempt_at_a_time(project, ["preempted", "done"])
    assert len(jobs(project)) == 1


@pytest.mark.alone
@pytest.mark.brief
@pytest.mark.skipif(version() != "22.05", reason="the other does not have this fault")
def test_a_job_granted_no_gpus_just_after_slurms_restart_asks_again(project):
    """A node that reports a job's end is given new work, before it has named its GPUs."""
    gate = project.root / "gate"
    waiting = f"--wrap=until [ -e '{gate}' ]; do sleep 0.1; done; rm '{gate}'"
    first = slurm("sbatch", "--parsable", "--output=/dev/null", "-wn1", waiting, user=USER)
    project.site(slurm={"extra": f"--dependency=afterany:{first}", "constraint": "v100"})
    project.grid(ONE_TRAINER.replace(", gpu_type: v100", ""))  # a named model is not affected
    project.release()
    launch = project.start()
    wait_for(lambda: jobs(project) and slurm("squeue", "-hj", first, "-o%T") == "RUNNING")
    lab("halt", "slurmctld")
    try:
        gate.touch()
        wait_for(lambda: not gate.exists())
        lab("up")
        launch.finish()
    finally:
        lab("halt", "slurmctld")  # only a restart frees the GPU of the empty grant
        lab("up")
    assert project.expgrid("logs", "train/a.0").out.count("Slurm gave the job no GPUs") == 1
    assert project.devices()["a.0"].isdigit()
    assert_one_attempt_at_a_time(project, ["done"])


@pytest.mark.alone
def test_a_scheduler_that_is_down_means_unknown_and_waiting(project):
    project.grid(HOLDING + "      eval: {command: TRACE_eval}\n")
    first = project.start()
    project.wait_until_holding("a.es.0", "a.eu.0")
    first.kill()
    lab("halt", "slurmctld")
    try:
        assert project.states()["train/a.es.0"] == "unknown"
        second = project.start()
        second.wait_for_text("2 adopted")
        project.release("a.es.0")
        second.wait_for_text("waiting to submit: ")
    finally:
        lab("up")
    project.release()
    second.finish()
    assert project.starts() == ["a.es.0", "a.eu.0", "eval:a.es.0", "eval:a.eu.0"]
    assert len(jobs(project)) == 4
