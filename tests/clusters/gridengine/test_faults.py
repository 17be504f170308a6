"""Deleted and stuck jobs, lost controllers, and a master that is away."""

import signal

import pytest

from clusters.gridengine.lab import gridengine, jobs, lab, shadow, submitted
from harness import wait_for

ONE_TRAINER = """
    experiments: {a: {}}
    stages:
      train:
        command: TRACE; save_on_warning; hold
"""


def outcomes(project):
    assert project.pulses("a.0") == sorted(project.pulses("a.0")), "two attempts overlapped"
    return [attempt["outcome"] for attempt in project.record("train/a.0")["history"]]


def test_a_deleted_job_uses_a_retry_and_a_rescheduled_one_does_not(project):
    project.grid(ONE_TRAINER + "        retries: 1\n")
    launch = project.start()
    project.wait_until_holding("a.0")
    gridengine("qdel", *submitted(project))
    wait_for(lambda: 2 in project.pulses("a.0"), "the retry")
    gridengine("qmod", "-f", "-rj", submitted(project)[1])
    wait_for(lambda: 3 in project.pulses("a.0"), "the job's second start")
    project.release()
    launch.finish()
    assert outcomes(project) == ["lost", "preempted", "done"]
    assert len(submitted(project)) == 2


def test_a_job_whose_id_was_never_written_down_is_adopted(project):
    qsub = shadow(project, "qsub", '$real -h "$@"; kill -9 $(cat trace/launch)')
    project.grid(ONE_TRAINER)
    first = project.start()
    project.write("trace/launch", str(first.process.pid))
    first.finish(code=-signal.SIGKILL)
    qsub.unlink()

    (job_id,) = submitted(project)
    assert project.status()["train/a.0"]["job_id"] == job_id
    second = project.start()
    second.wait_for_text("1 adopted")
    gridengine("qrls", job_id)
    project.release()
    second.finish()
    assert (submitted(project), project.starts()) == ([job_id], ["a.0"])


def test_a_job_in_an_error_state_fails_its_task_and_can_never_run_it(project):
    missing = project.root.parent / "missing"
    project.site(custom={"options": f"-wd {missing}"})
    project.grid(ONE_TRAINER)
    text = project.snakemake(code=1).err
    (job_id,) = submitted(project)
    assert f"failed (submit): job {job_id} is stuck in an error state (Eqw; qstat -j" in text

    missing.mkdir()
    gridengine("qmod", "-cj", job_id, check=False)  # it exits with 1 when it succeeds
    wait_for(lambda: not jobs(project))
    assert project.starts() == []


def test_cancel_lets_a_command_save_and_deletes_queued_jobs(project):
    project.site(stages={"later": {"custom": {"options": "-h"}}})
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: TRACE; trap 'sleep 2; touch "$dir/saved"; exit' TERM; hold
          later: {command: TRACE}
    """)
    project.start()
    project.wait_until_holding("a.0")
    wait_for(lambda: len(jobs(project)) == 2)
    assert "warning" not in project.expgrid("cancel").text
    assert (project.dir("train/a.0") / "saved").exists()
    wait_for(lambda: not jobs(project))
    assert project.starts() == ["a.0"]
    assert list(project.root.rglob("environment.sh")) == []


def test_with_no_launch_the_next_slice_waits_for_one(project):
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: TRACE; hold; [ $attempt = 1 ] || touch {dir}/model
            outputs: [model]
            slices: 2
    """)
    launch = project.start()
    project.wait_until_holding("a.0")
    launch.kill()
    project.release()
    wait_for(lambda: not jobs(project))
    assert outcomes(project) == ["missing-output"]
    project.snakemake()
    assert outcomes(project) == ["missing-output", "done"]


@pytest.mark.alone
def test_a_master_that_is_down_means_unknown_and_waiting(project):
    project.site(stages={"later": {"custom": {"options": "-h"}}})
    project.grid("""
        experiments: {a: {}}
        stages:
          train: {command: "TRACE; hold"}
          eval: {command: "test -d {train}"}
          later: {command: "true"}
    """)
    launch = project.start()
    project.wait_until_holding("a.0")
    wait_for(lambda: len(jobs(project)) == 2)
    lab("halt")
    try:
        launch.wait_for_text("waiting for an answer: status failed")
        assert project.states()["later/a.0"] == "unknown"
        project.release()
        launch.wait_for_text("waiting to submit")
    finally:
        lab("resume")
    gridengine("qrls", *(job_id for job_id, state in jobs(project).items() if "h" in state))
    launch.finish()
    assert len(submitted(project)) == 3
    assert [row["attempts"] for row in project.status().values()] == [1, 1, 1]
