"""A host that fails every task is told from a bug, and a refusal is not asked for again."""

import re
import shutil

import pytest

from harness import wait_for

HOSTS = {"slurm": ("n1", "n2"), "oar": ("gpu1", "gpu2"), "pool": ("gpu1", "gpu2")}
# The runner has put the host on record before it lets the command begin.
WHERE = """host=$(grep -o '"node": *"[^"]*' {dir}/../record.json | tail -n 1 | cut -d'"' -f4)"""
BROKEN_PYTHON = """
    import os
    with open(os.environ.get("OAR_NODEFILE", os.devnull)) as nodes:
        here = os.environ.get("SLURMD_NODENAME") or nodes.read()
    if "%s" in here:
        os._exit(1)
"""
REFUSED = {
    "slurm": ("sbatch", {"slurm": {"qos": "nowhere"}}, "Invalid qos"),
    "oar": ("oarsub", {"oar": {"types": "nowhere"}}, "unknown job type"),
    "custom": ("qsub", {"custom": {"options": "-q nowhere"}}, "unknown queue"),
    "pool": ("", {"pool": {"docker_args": "--nowhere"}}, "unknown flag"),
}


@pytest.fixture
def cluster(project):
    if project.backend.name not in HOSTS:
        pytest.skip("needs a back end that can keep off a host")
    return project


def grid(top, command, settings=""):
    return f"""
        {top}
        stages:
          train:
            command: |
              TRACE
              {WHERE}
              {command}
            {settings}
    """


def small_packs(project):
    """Settings with which a pack, if there are any, fits on every host."""
    return {"pack": {"cpus": 1}} if "pack" in project.backend.site else {}


def hosts_of(project, task):
    return [attempt["node"] for attempt in project.record(task).get("history", [])]


@pytest.mark.alone
def test_a_host_that_fails_every_task_is_named_and_avoided_while_the_others_still_train(cluster):
    bad, sound = HOSTS[cluster.backend.name]
    replicas = 12 if cluster.backend.name == "slurm" else 4  # an OAR job takes long to start
    top = f"replicas: {replicas}\n        experiments: {{a: {{}}, b: {{}}}}"
    top += "\n        stop_after: 3"  # which must not take the host's fault for a bug
    cluster.grid(grid(top, f"[ $host != {bad} ] || exit 3; hold", "resources: {gpus: 1}"))
    launch = cluster.start()
    wait_for(lambda: "avoiding" in launch.text or launch.process.poll() is not None, timeout=200)
    cluster.release()
    text = launch.finish()

    assert re.findall(r"avoiding the host (\S+) for the rest", text) == [bad]
    assert f"Tasks: {2 * replicas} done" in text
    for task in cluster.states():
        assert hosts_of(cluster, task) in ([sound], [bad, sound])
    wait_for(lambda: not cluster.backend.live_jobs(cluster))


@pytest.mark.alone
def test_a_host_on_which_the_runner_cannot_start_is_found_by_trying_another(cluster):
    if cluster.backend.name == "pool":
        pytest.skip("its runners are not on its hosts")
    bad = {"slurm": "n1", "oar": "cpu1"}[cluster.backend.name]
    cluster.write("broken/sitecustomize.py", BROKEN_PYTHON % bad)
    cluster.env["PYTHONPATH"] = str(cluster.root / "broken")
    if cluster.backend.name == "oar":
        cluster.site(oar={"properties": "host = 'cpu1' OR host = 'spot1'"}, **small_packs(cluster))
    cluster.grid(grid("replicas: 3\n        experiments: {a: {}}", "true"))
    text = cluster.snakemake().err
    when = "it ran any task" if "pack" in cluster.backend.site else "its runner began"
    assert re.findall(rf"avoiding the host (\S+) .*before {when}", text) == [bad]
    assert cluster.starts() == ["a.0", "a.1", "a.2"]


@pytest.mark.alone
def test_a_bug_that_fails_everywhere_blames_no_host_and_costs_one_more_attempt_at_most(cluster):
    cluster.grid(grid("replicas: 4\n        experiments: {a: {}}", "exit 3"))
    text = cluster.snakemake(code=1).err
    assert "avoid" not in text.lower()
    assert {row["reason"] for row in cluster.status().values()} == {"exit"}
    assert len(cluster.starts()) in (4, 5)


def test_a_retry_goes_to_another_host_unless_there_is_none(cluster):
    first, _ = HOSTS[cluster.backend.name]
    command = "[ $attempt = 2 ]"
    cluster.site(**small_packs(cluster))
    cluster.grid(grid("experiments: {a: {}}", command, "retries: 1"))
    cluster.snakemake()
    assert len(set(hosts_of(cluster, "train/a.0"))) == 2

    only_there = {
        "slurm": {"exclude": "n2"},
        "oar": {"properties": "host = 'gpu1'"},
        "pool": {"hosts": {"gpu1": "all"}},
    }
    cluster.site(**{cluster.backend.name: only_there[cluster.backend.name]}, **small_packs(cluster))
    cluster.edit("a: {}", "b: {params: {x: 1}}")
    cluster.edit(command, f"{command} # {{x}}")
    cluster.snakemake()
    assert hosts_of(cluster, "train/b.0") == [first, first]


def test_a_refusal_is_asked_for_once_and_said_once(project):
    if project.backend.name not in REFUSED:
        pytest.skip("needs a scheduler")
    command, settings, words = REFUSED[project.backend.name]
    project.site(**settings)
    project.grid("{replicas: 24, experiments: {a: {}}, stages: {train: {command: TRACE}}}")
    if command:
        real = shutil.which(command, path=project.env["PATH"])
        script = f'#!/bin/sh\n[ $# -lt 3 ] || echo >>"$0.calls"\nexec {real} "$@"\n'
        project.write(f"bin/{command}", script).chmod(0o755)
        project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    text = project.snakemake("--jobs", "2", code=1).err

    assert text.count(words) == 1
    assert "train/a.0, train/a.1, train/a.2 and 21 more failed (submit)" in text
    assert all(words in row["detail"] for row in project.status().values())
    if command:
        assert (project.root / f"bin/{command}.calls").read_text() == "\n"
    else:  # only Docker can tell, once a runner has got as far as that
        assert text.count("submitted as job") <= 3
