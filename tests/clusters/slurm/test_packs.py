"""Packs on Slurm: their GPUs, their time, their number, and what happens to their jobs."""

import json
import os
import re
import signal

import pytest

from clusters.slurm.lab import FOLDER, job_fields, jobs, lab, slurm, submit_other
from harness import wait_for
from harness.gpus import StandInGpus
from harness.project import copy_of


def holding(replicas, settings=""):
    return f"""
        replicas: {replicas}
        experiments: {{a: {{}}}}
        stages:
          train:
            command: TRACE; save_on_warning; hold
            {settings}
    """


def outcomes(project, name):
    return [attempt["outcome"] for attempt in project.record(f"train/{name}")["history"]]


def packs(project):
    records = (project.root / "results/store/.packs").glob("*/record.json")
    return sorted((json.loads(path.read_text()) for path in records), key=lambda r: r["created"])


def one_done_and_two_at_work(project, settings="", **slurm_settings):
    project.site(pack={"time": "10m", "cpus": 2, "jobs": 1}, slurm=slurm_settings)
    project.grid(holding(3, settings))
    project.release("a.0")
    launch = project.start()
    project.wait_until_holding("a.1", "a.2")
    return launch


def assert_only_those_at_work_continued(project):
    assert outcomes(project, "a.0") == ["done"]
    for name in ("a.1", "a.2"):
        assert outcomes(project, name) == ["preempted", "done"]
        assert project.pulses(name) == sorted(project.pulses(name))


def test_each_task_sees_its_own_gpus_small_ones_share_a_card_and_idle_time_is_shown(project):
    StandInGpus(project, 4)
    project.site(pack={"time": "10m", "gpus": 3, "cpus": 4, "jobs": 1})
    project.grid("""
        experiments: {big: {}, s1: {}, s2: {}, s3: {}}
        overrides:
          - {when: {experiment: big}, resources: {train: {gpus: 2}}}
          - {when: {experiment: [s1, s2, s3]}, resources: {train: {gpu_mem: 6G}}}
        stages:
          train:
            command: TRACE; echo $OMP_NUM_THREADS $SLURM_GPUS_ON_NODE $SLURM_JOB_GPUS; hold
            resources: {gpus: 1}
    """)
    launch = project.start()
    project.wait_until_holding("big.0", "s1.0", "s2.0")
    (job,) = jobs(project)
    assert job_fields(job["id"])["TresPerNode"].endswith("gpu:3")
    waiting = project.status()["train/s3.0"]
    assert (waiting["state"], waiting["detail"]) == ("queued", "waiting for its turn in a pack")
    assert project.status()["train/s1.0"]["job_id"] == job["id"]
    devices = {name: set(seen.split(",")) for name, seen in project.devices().items()}
    assert len(devices["big.0"]) == 2
    assert devices["s1.0"] == devices["s2.0"] == devices["s1.0"] - devices["big.0"]
    assert len(devices["s1.0"]) == 1
    assert project.printed("train/s1.0") == f"1 1 {project.devices()['s1.0']}\n"

    project.release()
    launch.finish()
    wait_for(lambda: not project.backend.live_jobs(project))
    assert project.record("train/s1.0")["history"][0]["gpu_model"] == "Tesla V100-SXM2"
    assert re.search(r"GPU-hours used: .* idle in packs\)", project.expgrid("status").out)


def test_only_a_task_with_slices_starts_without_the_time_and_a_dead_launch_loses_none(project):
    project.site(pack={"time": "30s", "cpus": 2, "jobs": 1})
    project.grid("""
        experiments: {a: {}}
        stages:
          first: {command: "sleep 7", resources: {cpus: 2, time: 10s}}
          long: {command: "true", needs: [first], resources: {time: 25s}}
          sliced:
            command: TRACE; save_on_warning; [ $attempt = 2 ] || hold
            needs: [first]
            resources: {time: 25s}
            grace: 1s
            slices: 2
    """)
    launch = project.start()
    project.wait_until_holding("a.0")
    wait_for(lambda: project.states()["long/a.0"] == "queued")
    launch.kill()
    (job,) = wait_for(lambda: jobs(project, "pending"))
    slurm("scontrol", "update", f"JobId={job['id']}", "StartTime=now+1")  # not in two minutes
    wait_for(lambda: set(project.states().values()) == {"done"})

    (pack,) = packs(project)
    sliced, (long,) = project.record("sliced/a.0"), project.record("long/a.0")["history"]
    assert long["started"] > pack["history"][1]["started"]
    assert [attempt["outcome"] for attempt in sliced["history"]] == ["preempted", "done"]
    cut, rest = sliced["history"]
    assert rest["time_limit"] == pytest.approx(25 - (cut["ended"] - cut["started"]))
    assert (sliced["slices_used"], len(jobs(project))) == (0, 1)


def test_a_task_that_has_had_a_whole_pack_is_out_of_time(project):
    project.site(pack={"time": "14s"})
    project.grid(holding(1, "grace: 1s"))
    assert "train/a.0 failed (timeout)" in project.snakemake(code=1).err
    assert project.starts() == ["a.0"]


@pytest.mark.alone
@pytest.mark.brief
def test_packs_that_are_no_longer_needed_leave_the_queue(project):
    project.site(pack={"time": "10m", "jobs": 5}, slurm={"qos": "long"})  # two run at a time
    project.grid(holding(8))
    launch = project.start()
    wait_for(lambda: len(project.starts()) == 2 and len(jobs(project, "pending")) == 3)
    for replica in range(6):
        project.release(f"a.{replica}")
    project.wait_until_holding("a.6", "a.7")
    wait_for(lambda: not jobs(project, "pending"))
    project.release()
    launch.finish()
    assert (len(jobs(project)), len(project.starts())) == (5, 8)


@pytest.mark.alone
@pytest.mark.parametrize("partition", ["preempt", "graceful"])
def test_after_a_preemption_only_the_tasks_in_progress_continue(project, partition):
    launch = one_done_and_two_at_work(project, partition=partition, constraint="v100")
    launch.kill()
    if partition == "graceful":
        wait_for(lambda: "expgrid-notice" in slurm("squeue", "--steps", "-o%j"))
    urgent = submit_other("--partition=gpu", "--nodelist=n1", "--cpus-per-task=40")
    try:
        wait_for(lambda: jobs(project)[0]["state"] == "PENDING")
    finally:
        slurm("scancel", urgent)
    assert (project.dir("train/a.1") / "saves").exists()
    project.release()
    assert "2 adopted" in project.snakemake().err
    assert_only_those_at_work_continued(project)
    assert len(jobs(project)) == 1


@pytest.mark.alone
def test_the_tasks_of_a_pack_on_a_failed_node_continue_on_another(project):
    launch = one_done_and_two_at_work(project)
    node = jobs(project)[0]["nodes"]
    # The node is cut off rather than dead: the pack and its commands live on.
    os.kill(int((FOLDER / f"run/{node}.pid").read_text()), signal.SIGKILL)
    try:
        for state in ("DRAIN", "DOWN"):
            slurm("scontrol", "update", f"NodeName={node}", f"State={state}", "Reason=test")
        wait_for(lambda: 2 in project.pulses("a.1") and 2 in project.pulses("a.2"))
        project.release()
        launch.finish()
    finally:
        slurm("scontrol", "update", f"NodeName={node}", "State=UNDRAIN")
        lab("up")
    assert_only_those_at_work_continued(project)


def test_the_tasks_of_a_killed_pack_continue_in_another(project):
    launch = one_done_and_two_at_work(project)
    os.killpg(packs(project)[0]["history"][0]["process"]["pid"], signal.SIGKILL)
    wait_for(lambda: 2 in project.pulses("a.1") and 2 in project.pulses("a.2"))
    project.release()
    launch.finish()
    assert_only_those_at_work_continued(project)


def test_a_task_that_brings_down_pack_after_pack_fails(project):
    project.site(pack={"time": "10m", "jobs": 1})
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: |
              TRACE
              supervisor=$(ps -o ppid= -p $PPID)
              kill -9 -- -$(ps -o pgid= -p $supervisor | tr -d ' ')
              hold
    """)
    assert "3 packs in a row were lost while it ran" in project.snakemake(code=1).err
    assert project.starts() == ["a.0"] * 3


def test_deleting_one_pack_moves_its_task_and_deleting_all_cancels_the_rest(project):
    project.site(pack={"time": "10m", "jobs": 2})
    project.grid(holding(3))
    launch = project.start()
    project.wait_until_holding("a.0", "a.1")
    slurm("scancel", project.status()["train/a.0"]["job_id"])
    wait_for(lambda: 2 in project.pulses("a.0"))
    assert outcomes(project, "a.1") == [None]

    slurm("scancel", *(job["id"] for job in jobs(project, "running")))
    launch.finish(code=1)
    assert {row["reason"] for row in project.status().values()} == {"cancelled"}
    assert len(jobs(project)) == 3


def test_packs_that_never_get_to_work_fail_their_tasks_with_the_cause(project):
    broken = "import os, sys\nif 'SLURM_JOB_ID' in os.environ: sys.exit('no such module')\n"
    project.write("broken/sitecustomize.py", broken)
    project.env["PYTHONPATH"] = str(project.root / "broken")
    project.site(pack={"time": "10m", "jobs": 1})
    project.grid(holding(4))
    text = project.snakemake(code=1).err
    assert text.count("its packs keep failing") == 1
    assert "no such module" in text
    first, second, _ = (job["nodes"] for job in jobs(project) if job["nodes"])
    assert first != second


def test_a_refused_pack_names_its_setting(project):
    project.site(pack={"time": "10m", "gpus": 5})
    project.grid(holding(3, "resources: {gpus: 1}"))
    assert re.search(r"see config/sites.yaml:\d+: default.pack", project.snakemake(code=1).err)


def test_srun_gets_a_job_of_its_own_or_inside_a_script_is_refused(project):
    project.write("script.sh", "srun echo ran")
    project.site(pack={"time": "10m", "cpus": 2})
    project.grid("""
        experiments: {a: {}}
        stages:
          seen: {command: srun echo ran}
          unseen: {command: bash script.sh, needs: []}
    """)
    assert "get a job each, since they run srun" in project.snakemake(code=1).err
    assert (project.printed("seen/a.0"), project.printed("unseen/a.0")) == ("ran\n", "")
    assert "set pack: off" in project.expgrid("logs", "unseen/a.0").out


def test_a_pack_that_was_deleted_with_no_launch_running_cancels_nothing_in_the_next(project):
    one_done_and_two_at_work(project).kill()
    slurm("scancel", jobs(project)[0]["id"])
    wait_for(lambda: not project.backend.live_jobs(project))
    project.release()
    project.snakemake()
    assert_only_those_at_work_continued(project)


def test_an_empty_pack_makes_way_for_one_of_another_kind(project):
    project.site(pack={"time": "10m", "jobs": 1})
    project.grid("""
        experiments: {a: {}}
        stages:
          first: {command: "true"}
          train: {command: "true", needs: [first], resources: {gpus: 1}}
    """)
    project.snakemake()
    (attempt,) = packs(project)[0]["history"]
    assert attempt["ended"] - attempt["started"] < 15  # for which it would otherwise linger


def test_a_copy_made_under_live_packs_never_writes_into_the_original(project):
    project.site(pack={"time": "10m", "jobs": 1})
    project.grid(holding(2))
    launch = project.start()
    project.wait_until_holding("a.0")
    wait_for(lambda: project.states()["train/a.1"] == "queued")
    launch.kill()
    other = copy_of(project, "--preserve")
    other.release()
    watcher = other.start()
    watcher.wait_for_text("2 adopted")
    project.release()
    project.snakemake()
    watcher.finish()

    for name in ("a.0", "a.1"):
        assert (project.dir(f"train/{name}") / "attempts").read_text() == "x\n"
    assert (other.dir("train/a.1") / "attempts").read_text() == "x\n"
    assert other.dir("train/a.1").is_relative_to(other.root)
