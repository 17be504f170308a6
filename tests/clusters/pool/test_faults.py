"""Hosts that go away, and a submitting machine that does."""

import signal
from functools import partial

import pytest

from clusters.pool.lab import away, broken_driver, containers, docker, kill_runners, lab, runner_of
from harness import wait_for

ON_GPUS = """
    replicas: 2
    experiments: {a: {}}
    stages:
      train:
        command: TRACE; save_on_warning; hold
        resources: {gpus: 1}
        retries: 1
"""
ONE_GPU_EACH = {"hosts": {"gpu1": [0], "gpu2": [0]}}


def name_on(project, host):
    (task,) = containers(project, host)
    return task.removeprefix("train/")


def outcomes(project, name):
    return [(a["host"], a["outcome"]) for a in project.record(f"train/{name}")["history"]]


def test_a_container_whose_removal_was_cut_off_goes_as_the_launch_ends(project):
    project.site(pool={"hosts": {"gpu1": "all"}})
    project.grid(ON_GPUS)
    launch = project.start()
    project.wait_until_holding("a.0", "a.1")
    name = containers(project)["train/a.0"]
    label = docker("gpu1", "inspect", "--format={{.Config.Labels.expgrid}}", name).strip()
    project.release("a.0")
    wait_for(lambda: list(containers(project)) == ["train/a.1"])
    docker("gpu1", "create", f"--name={name}", f"--label=expgrid={label}", "lab/python", "true")
    project.release()
    launch.finish()
    wait_for(lambda: not containers(project), timeout=20)


def test_an_ending_that_cannot_be_written_at_first_is_neither_lost_nor_mistaken(project):
    project.grid("""
        experiments: {ends: {}, is_stopped: {}}
        stages:
          train:
            command: TRACE; save_on_warning; hold; touch {dir}/saves
            grace: 1m
    """)
    launch = project.start()
    project.wait_until_holding("ends.0", "is_stopped.0")
    folders = [project.root / "results/train" / name for name in ("ends.0", "is_stopped.0")]
    for folder in folders:
        folder.chmod(0o555)
    project.release("ends.0")
    last = project.record("train/is_stopped.0")["history"][-1]
    docker(last["host"], "kill", "--signal=TERM", last["job_id"])
    wait_for(lambda: all((folder / "out/saves").exists() for folder in folders))
    for name in ("ends.0", "is_stopped.0"):
        last = project.record(f"train/{name}")["history"][-1]
        top = partial(docker, last["host"], "top", last["job_id"], "-o", "pid,comm")
        wait_for(lambda top=top: "bash" not in top(), "the command to end")
    for folder in folders:
        folder.chmod(0o755)
    project.wait_until_holding("is_stopped.0")
    project.release()
    launch.finish()
    assert project.starts() == ["ends.0", "is_stopped.0", "is_stopped.0"]


def test_containers_outlive_every_local_process_and_are_adopted_or_cancelled(project):
    project.grid("""
        experiments: {ends: {}, goes_on: {}, cancelled: {}}
        stages:
          train:
            command: TRACE; save_on_warning; hold
    """)
    launch = project.start()
    project.wait_until_holding("ends.0", "goes_on.0", "cancelled.0")
    launch.kill()
    kill_runners(project, "train/ends.0", "train/cancelled.0")
    kill_runners(project, "train/goes_on.0", number=signal.SIGTERM)  # as in a shutdown
    project.release("ends.0")
    wait_for(lambda: list((project.root / "results/train/ends.0").glob(".*.ending")))

    assert set(project.states().values()) == {"running"}
    assert runner_of(project, "train/ends.0").presence() == "gone"  # status starts nothing
    project.expgrid("cancel", "train/cancelled.0")
    assert (project.root / "results/train/cancelled.0/out/saves").exists()
    assert project.record("train/cancelled.0")["reason"] == "cancelled"

    launch = project.start("--config", "select=ends.0,goes_on.0")
    wait_for(lambda: project.record("train/ends.0")["state"] == "done")
    project.wait_until_holding("goes_on.0")
    project.release()
    launch.finish()
    assert project.starts() == ["cancelled.0", "ends.0", "goes_on.0"]
    wait_for(lambda: not containers(project))


def test_one_launch_runs_again_what_failed_while_nobody_watched_but_not_what_fails_later(project):
    project.grid("""
        experiments: {earlier: {}, later: {}}
        stages:
          train:
            command: TRACE; hold; [ $attempt = 2 ]
          eval: {command: TRACE_eval}
    """)
    launch = project.start()
    project.wait_until_holding("earlier.0", "later.0")
    launch.kill()
    kill_runners(project, "train/earlier.0", "train/later.0")
    project.release("earlier.0")
    wait_for(lambda: list((project.root / "results/train/earlier.0").glob(".*.ending")))

    launch = project.start()
    wait_for(lambda: project.record("eval/earlier.0").get("state") == "done")
    project.release()
    assert "train/earlier.0 failed" not in launch.finish(code=1)
    assert project.starts() == ["earlier.0", "earlier.0", "eval:earlier.0", "later.0"]


def test_the_time_limit_holds_while_the_submitting_machine_is_away(project):
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: TRACE; save_on_warning; hold
            resources: {time: 6s}
            grace: 1s
            on_timeout: done
    """)
    launch = project.start()
    project.wait_until_holding("a.0")
    launch.kill()
    kill_runners(project, "train/a.0")
    wait_for((project.root / "results/train/a.0/out/saves").exists)
    project.snakemake()
    (attempt,) = project.record("train/a.0")["history"]
    assert 5 <= attempt["ended"] - attempt["started"] < 7


@pytest.mark.alone
def test_a_silent_hosts_task_is_unknown_until_it_returns_and_the_others_go_on(project):
    project.site(pool=ONE_GPU_EACH)
    project.grid(ON_GPUS.replace("replicas: 2", "replicas: 3"))
    launch = project.start()
    wait_for(lambda: len(project.starts()) == 2)
    name = name_on(project, "gpu1")
    with away("gpu1"):
        wait_for(lambda: project.states()[f"train/{name}"] == "unknown")
        project.release()
        wait_for(lambda: sorted(project.states().values()) == ["done", "done", "unknown"])
        launch.wait_for_text("warning: skipping gpu1")
        assert launch.process.poll() is None
    assert launch.finish().count("skipping gpu1") == 1
    assert project.starts() == ["a.0", "a.1", "a.2"]
    assert outcomes(project, name) == [("gpu1", "done")]


@pytest.mark.alone
def test_a_task_cancelled_on_a_silent_host_stops_and_may_start_elsewhere(project):
    project.site(pool=ONE_GPU_EACH)
    project.grid(ON_GPUS.replace("replicas: 2", "replicas: 1"))
    project.start()
    project.wait_until_holding("a.0")
    with away("gpu1"):
        wait_for(lambda: project.states()["train/a.0"] == "unknown")
        assert "no answer from gpu1" in project.expgrid("cancel").err
        wait_for(lambda: not docker("gpu1", "ps", "--quiet"))  # it has read the shared disk
        project.release()
        assert "skipping gpu1" in project.snakemake().err
    assert outcomes(project, "a.0") == [("gpu1", "cancelled"), ("gpu2", "done")]


@pytest.mark.alone
def test_a_host_that_hangs_and_a_broken_driver_are_skipped_with_one_warning(project):
    project.grid(ON_GPUS)
    project.release()
    with broken_driver("gpu1"):
        said = project.snakemake().err
        assert "Driver/library version mismatch" in project.expgrid("gpus").out
    assert said.count("skipping gpu1 for now: nvidia-smi failed: Failed to initialize NVML") == 1
    assert outcomes(project, "a.0") == outcomes(project, "a.1") == [("gpu2", "done")]
    with away("gpu1", "freeze"):
        assert project.snakemake("-F").err.count("skipping gpu1") == 1
    assert outcomes(project, "a.0") == outcomes(project, "a.1") == [("gpu2", "done")]


@pytest.mark.alone
def test_after_a_reboot_the_task_continues_and_has_used_no_retry(project):
    project.site(pool={"hosts": ["gpu2"]})
    project.grid(ON_GPUS.replace("replicas: 2", "replicas: 1"))
    launch = project.start()
    project.wait_until_holding("a.0")
    lab("reboot", "gpu2")
    project.release()
    launch.finish()
    assert outcomes(project, "a.0") == [("gpu2", "preempted"), ("gpu2", "done")]
    assert project.record("train/a.0")["retries_used"] == 0
    assert (project.dir("train/a.0") / "saves").exists()
