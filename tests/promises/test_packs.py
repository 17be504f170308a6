"""Tasks that share a job keep every promise that they have in jobs of their own."""

import pytest

from harness import wait_for


@pytest.fixture
def cluster(project):
    if project.backend.name not in ("slurm", "oar", "custom"):
        pytest.skip("needs a back end that has packs")
    if "pack" in project.backend.site:
        pytest.skip("has packs of its own")
    return project


def side_by_side(project, cpus):
    """Grid Engine's lab has no parallel environment, and so is not asked for the cores."""
    custom = {"custom": {"requests": {"cpus": " "}}} if project.backend.name == "custom" else {}
    project.site(pack={"time": "10m", "cpus": cpus, "jobs": 1}, **custom)


@pytest.mark.brief
def test_one_job_takes_tasks_in_turn_also_those_that_become_ready_later(cluster):
    cluster.site(pack={"time": "10m", "jobs": 1})
    cluster.grid("""
        replicas: 3
        experiments: {a: {}}
        stages:
          train: {command: "TRACE; echo of {run}; [ {replica} != 1 ]"}
          eval: {command: TRACE_eval}
    """)
    cluster.snakemake(code=1)

    assert cluster.backend.submissions(cluster) == 1
    assert cluster.starts() == ["a.0", "a.1", "a.2", "eval:a.0", "eval:a.2"]
    assert cluster.status()["train/a.1"]["reason"] == "exit"
    assert cluster.printed("train/a.2") == "of a.2\n"
    tasks = ("train/a.0", "train/a.1", "train/a.2", "eval/a.0")
    attempts = [attempt for task in tasks for attempt in cluster.record(task)["history"]]
    assert len({(attempt["pack"], attempt["job_id"]) for attempt in attempts}) == 1
    assert attempts[0]["ended"] <= attempts[1]["started"]
    wait_for(lambda: not cluster.backend.live_jobs(cluster))

    cluster.site(pack="off")
    assert "4 done, 2 to run" in cluster.snakemake("-n").err


def test_with_the_launch_dead_a_pack_goes_on_and_each_task_ends_by_itself(cluster):
    side_by_side(cluster, 3)
    cluster.grid("""
        experiments: {a: {}, b: {}, c: {}, d: {}, e: {}, late: {}}
        overrides: [{when: {experiment: late}, resources: {train: {time: 2s}}}]
        stages:
          train: {command: "TRACE; save_on_warning; hold"}
    """)
    launch = cluster.start()
    cluster.wait_until_holding("a.0", "b.0", "c.0")
    wait_for(lambda: cluster.states()["train/late.0"] == "queued")
    launch.kill()

    assert cluster.expgrid("cancel", "train/b.0", "train/d.0").out.count("cancelled") == 2
    cluster.wait_until_holding("a.0", "c.0", "e.0")
    assert (cluster.dir("train/b.0") / "saves").exists()
    cluster.release("c.0")
    wait_for(lambda: cluster.record("train/late.0")["reason"] == "timeout")
    cluster.wait_until_holding("a.0", "e.0")
    cluster.release()
    wait_for(lambda: not cluster.backend.live_jobs(cluster))

    assert cluster.starts() == ["a.0", "b.0", "c.0", "e.0", "late.0"]
    assert list(cluster.states().values()) == ["done", "failed", "done", "failed", "done", "failed"]
    assert cluster.backend.submissions(cluster) == 1


def test_cancelling_every_task_leaves_no_pack_and_a_later_launch_runs_them(cluster):
    cluster.site(pack={"time": "10m", "jobs": 2})
    cluster.grid("{replicas: 4, experiments: {a: {}}, stages: {train: {command: 'TRACE; hold'}}}")
    launch = cluster.start()
    wait_for(lambda: len(cluster.starts()) == 2)
    assert cluster.expgrid("cancel").out.count(": cancelled") == 4
    assert launch.process.wait(timeout=60) != 0
    wait_for(lambda: not cluster.backend.live_jobs(cluster))
    assert len(cluster.starts()) == 2

    cluster.release()
    cluster.snakemake()
    assert len(cluster.starts()) == 6
