"""Evictions, walltime kills, deleted jobs, lost controllers, and an OAR that is away."""

import os
import shutil
import signal

import pytest

from clusters.oar.lab import events, jobs, jobs_by_name, lab, oar, shadow, submit_other
from expgrid.store.lease import Lease
from harness import wait_for

TWO_RUNS = """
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
        resources: {time: 1h}
        grace: 2s
"""


def outcomes(project):
    assert project.pulses("a.0") == sorted(project.pulses("a.0")), "two attempts overlapped"
    return [attempt["outcome"] for attempt in project.record("train/a.0")["history"]]


def job_id(project, name):
    return str(jobs_by_name(project)[f"train:{name}"]["Job_Id"])


def evict(project, host):
    urgent = submit_other("-p", f"host = '{host}'")
    try:
        wait_for(lambda: jobs(project)[0]["state"] in ("Terminated", "Error"), "the eviction")
    finally:
        oar("oardel", urgent)
    wait_for(lambda: 2 in project.pulses("a.0"), "the second attempt")


def test_slices_go_on_with_no_controller(project):
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: TRACE; hold; [ $attempt = 1 ] || touch {dir}/model
            outputs: [model]
            slices: 3
    """)
    launch = project.start()
    project.wait_until_holding("a.0")
    launch.kill()
    project.release()
    wait_for(lambda: project.record("train/a.0")["state"] == "done", timeout=180)

    first, second = jobs(project)
    assert second["resubmit_job_id"] == first["Job_Id"]
    assert outcomes(project) == ["missing-output", "done"]
    wait_for(lambda: not project.backend.live_jobs(project))
    assert list(project.root.rglob("environment.sh")) == []


def test_an_eviction_warns_the_command_and_uses_no_slice(project):
    project.site(oar={"besteffort": "always", "properties": "host = 'spot1'"})
    project.grid(ONE_TRAINER)
    launch = project.start()
    project.wait_until_holding("a.0")
    evict(project, "spot1")
    project.release()
    launch.finish()
    assert outcomes(project) == ["preempted", "done"]
    assert (project.dir("train/a.0") / "saves").read_text() == "saved\n"
    assert len(jobs(project)) == 2


def test_oars_resubmission_after_an_eviction_is_followed_to_its_new_id(project):
    project.site(oar={"besteffort": "always", "properties": "host = 'spot2'"})
    project.grid(ONE_TRAINER)
    first = project.start()
    project.wait_until_holding("a.0")
    first.kill()
    evict(project, "spot2")

    evicted, resubmitted = jobs(project)
    assert "BESTEFFORT_KILL" in events(evicted)
    assert resubmitted["resubmit_job_id"] == evicted["Job_Id"]
    row = project.status()["train/a.0"]
    assert (row["state"], row["job_id"]) == ("running", str(resubmitted["Job_Id"]))
    second = project.start()
    second.wait_for_text("1 adopted")
    project.release()
    second.finish()
    assert outcomes(project) == ["preempted", "done"]
    assert (project.dir("train/a.0") / "saves").exists()
    assert len(jobs(project)) == 2


def test_the_command_is_warned_before_a_walltime_that_the_site_has_cut(project):
    project.site(oar={"queue": "short"})
    project.grid(ONE_TRAINER)
    assert "train/a.0 failed (timeout)" in project.snakemake(code=1).err
    assert (project.dir("train/a.0") / "saves").exists()
    wait_for(lambda: not project.backend.live_jobs(project))
    (job,) = jobs(project)
    assert "WALLTIME" not in events(job)


def test_a_walltime_kill_ends_a_slice(project):
    project.site(oar={"queue": "short"})
    project.grid(ONE_TRAINER + "        slices: 2\n")
    launch = project.start()
    project.wait_until_holding("a.0")
    runner = Lease(str(project.root / "results/train/a.0")).holder().process
    os.kill(runner["pid"], signal.SIGSTOP)  # or it would end the attempt in time
    wait_for(lambda: 2 in project.pulses("a.0"))
    project.release()
    launch.finish()
    assert "WALLTIME" in events(jobs(project)[0])
    assert outcomes(project) == ["timeout", "done"]


def test_a_job_whose_node_is_withdrawn_continues_when_it_can(project):
    project.site(oar={"properties": "host = 'spot3'"})
    project.grid(ONE_TRAINER)
    launch = project.start()
    project.wait_until_holding("a.0")
    oar("oarnodesetting", "--no-wait", "-h", "spot3", "-s", "Absent")
    try:
        wait_for(lambda: len(jobs(project)) == 2)
    finally:
        oar("oarnodesetting", "--no-wait", "-h", "spot3", "-s", "Alive")
    project.release()
    launch.finish()
    assert outcomes(project) == ["preempted", "done"]


def test_queued_jobs_are_adopted_and_a_deleted_one_is_submitted_again(project):
    project.site(oar={"extra": "--hold"})
    project.grid(TWO_RUNS.replace("[es, eu]", "[de, es, eu]"))
    first = project.start()
    wait_for(lambda: len(jobs(project)) == 3)
    first.kill()
    shutil.rmtree(project.root / ".snakemake")
    oar("oarresume", job_id(project, "a.es.0"), job_id(project, "a.eu.0"))
    project.wait_until_holding("a.es.0", "a.eu.0")
    oar("oardel", job_id(project, "a.es.0"))
    wait_for(lambda: project.backend.live_jobs(project) == 2)
    assert [(row["state"], row["reason"]) for row in project.status().values()] == [
        ("queued", None),
        ("failed", "cancelled"),
        ("running", None),
    ]

    project.site()
    second = project.start()
    second.wait_for_text("2 adopted")
    oar("oarresume", job_id(project, "a.de.0"))
    project.release()
    second.finish()
    assert len(jobs(project)) == 4
    assert project.starts() == ["a.de.0", "a.es.0", "a.es.0", "a.eu.0"]


def test_a_controller_killed_between_oarsub_and_its_answer_submits_nothing_twice(project):
    oarsub = shadow(project, "oarsub", '$real "$@"; [ "$1" = --version ] || kill -9 $PPID')
    project.grid(ONE_TRAINER)
    project.start().finish(code=-signal.SIGKILL)
    oarsub.unlink()

    second = project.start()
    second.wait_for_text("1 adopted")
    project.release()
    second.finish()
    assert (len(jobs(project)), project.starts()) == (1, ["a.0"])


def test_cancel_lets_a_command_save_and_deletes_queued_jobs(project):
    project.site(stages={"later": {"oar": {"extra": "--hold"}}})
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: TRACE; trap 'sleep 3; touch "$dir/saved"; exit' TERM; hold
            slices: 2
          later: {command: TRACE}
    """)
    project.start()
    project.wait_until_holding("a.0")
    wait_for(lambda: len(jobs(project)) == 2)
    assert "warning" not in project.expgrid("cancel").text
    assert (project.dir("train/a.0") / "saved").exists()
    wait_for(lambda: not project.backend.live_jobs(project))
    assert len(jobs(project)) == 2
    assert "FRAG_JOB_REQUEST" in events(jobs_by_name(project)["later:a.0"])
    assert list(project.root.rglob("environment.sh")) == []


def test_a_job_that_cannot_start_its_command_is_reported_with_the_cause(project):
    project.site(oar={"device_property": "gpu_index", "gpu_request": "/core={gpus}"})
    project.grid(ONE_TRAINER.replace("time: 1h", "gpus: 1"))
    text = project.snakemake(code=1).err
    assert "train/a.0 failed (submit): " in text
    assert "0 of 1 GPUs according to the property gpu_index" in text
    assert project.starts() == []


@pytest.mark.alone
def test_a_database_that_is_down_means_unknown_and_waiting(project):
    project.site(stages={"later": {"oar": {"extra": "--hold"}}})
    project.grid(TWO_RUNS + "      later: {command: TRACE_eval, per: []}\n")
    first = project.start()
    project.wait_until_holding("a.es.0", "a.eu.0")
    wait_for(lambda: len(jobs(project)) == 3)
    lab("halt")
    try:
        first.wait_for_text("waiting for an answer: oarstat failed")
        first.kill()
        assert set(project.states().values()) == {"unknown"}
        second = project.start()
        second.wait_for_text("waiting for an answer: oarstat failed")
    finally:
        lab("resume")
    oar("oarresume", str(jobs_by_name(project)["later:all"]["Job_Id"]))
    project.release()
    second.finish()
    assert len(jobs(project)) == len(project.starts()) == 3
