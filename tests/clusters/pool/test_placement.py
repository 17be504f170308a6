"""Which GPU a task gets, and when. The GPUs are stand-ins; sshd, Docker and the locks are real."""

import itertools
import json
import time

import pytest

from clusters.pool.lab import FOLDER, HOSTS, colleague, containers, uuids
from harness import wait_for
from harness.project import Project

pytestmark = pytest.mark.alone

TRAINERS = """
    replicas: 3
    experiments: {a: {}}
    stages:
      train:
        command: TRACE; echo $NVIDIA_VISIBLE_DEVICES > {dir}/granted; hold
        resources: {gpus: 1}
"""


def granted(project, name):
    return (project.root / f"results/train/{name}/out/granted").read_text().strip()


def count_round_trips(project):
    """Returns a function that tells how often ssh has been started for each host."""
    log = project.write("ssh-calls", "")
    project.write("bin/ssh", f'#!/bin/sh\necho "$*" >> "{log}"\nexec /usr/bin/ssh "$@"\n').chmod(
        0o755
    )
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    return lambda: {host: log.read_text().count(f" {host} ") for host in HOSTS}


def test_two_controllers_never_share_a_gpu_that_looks_idle(project, backend):
    other = Project(project.root.parent / "other", backend)
    other.env["EXPGRID_RUNTIME"] = str(project.root.parent / "run")  # as if on another machine
    try:
        for each in (project, other):
            each.site(pool={"hosts": ["gpu1"]})
            each.grid("""
                replicas: 4
                experiments: {a: {}}
                stages:
                  train:
                    command: |
                      read -r began _ < /proc/uptime
                      sleep 1
                      read -r ended _ < /proc/uptime
                      echo $NVIDIA_VISIBLE_DEVICES $began $ended > {dir}/span
                    resources: {gpus: 1}
            """)
        for launch in [project.start(), other.start()]:
            launch.finish()
    finally:
        other.close()
    paths = project.root.parent.glob("*/results/train/*/out/span")
    spans = sorted(
        (gpu, float(a), float(b)) for gpu, a, b in (p.read_text().split() for p in paths)
    )
    assert len(spans) == 8
    assert {gpu for gpu, _, _ in spans} == set(uuids("gpu1"))
    for one, following in itertools.pairwise(spans):
        assert one[0] != following[0] or one[2] <= following[1]


def test_tasks_start_in_order_and_a_wide_one_is_not_overtaken(project):
    project.site(pool={"hosts": ["gpu2"]})
    project.grid("""
        experiments: {first: {}, wide: {}, half1: {}, half2: {}, half3: {}}
        overrides:
          - {when: {experiment: wide}, resources: {train: {gpus: 2}}}
          - {when: {experiment: "half*"}, resources: {train: {gpu_mem: 20G}}}
        stages:
          train:
            command: TRACE; echo $NVIDIA_VISIBLE_DEVICES > {dir}/granted; hold
            resources: {gpus: 1}
    """)
    for name in ("first.0", "wide.0"):
        launch = project.start("--config", f"select={name}")
        wait_for(
            lambda name=name: project.record(f"train/{name}").get("detail") or project.pulses(name)
        )
        launch.kill()
    launch = project.start()
    waiting = [f"train/half{n}.0" for n in (1, 2, 3)]
    wait_for(lambda: all("earlier tasks" in project.record(t).get("detail", "") for t in waiting))
    assert project.starts() == ["first.0"]
    line = sorted(waiting, key=lambda task: submitted(project, task))

    project.release("first.0")
    project.wait_until_holding("wide.0")
    assert granted(project, "wide.0") == ",".join(uuids("gpu2"))
    assert project.devices()["wide.0"] == "0,1"
    project.release("wide.0")
    project.wait_until_holding("half1.0", "half2.0", "half3.0")
    assert [project.record(task)["history"][0]["gpus"] for task in line] == [["0"], ["0"], ["1"]]
    assert project.record("train/wide.0")["history"][0]["gpu_model"] == "NVIDIA RTX A6000"
    project.release()
    launch.finish()


def submitted(project, task):
    return json.loads((project.root / "results" / task / "submission.json").read_text())["time"]


def test_a_colleagues_gpu_is_left_alone_forecast_shown_and_taken_once_free(project):
    pool = {"hosts": {"gpu1": "all", "gpu2": [1]}, "docker_args": "-e LAB_GPU_MIB=2048"}
    project.site(pool=pool)
    project.grid(TRAINERS.replace("replicas: 3", "replicas: 2"))
    with (
        colleague("gpu1", 0, "@AB_resnet#0d:14:50:58"),
        colleague("gpu1", 1, "@CD_bert#02h:03m") as sooner,
    ):
        launch = project.start()
        launch.wait_for_text("waiting for 1 GPU; the next should be free in 2h3m")
        (name,) = wait_for(project.starts)
        project.wait_until_holding(name)
        assert granted(project, name) == uuids("gpu2")[1]

        rows = json.loads(project.expgrid("gpus", "--json").out)
        assert [(r["host"], r["state"], r["seconds_left"], r["tasks"]) for r in rows] == [
            ("gpu1", "busy", 53458, []),
            ("gpu1", "busy", 7380, []),
            ("gpu2", "not allowed", None, []),
            ("gpu2", "busy", None, [f"train/{name}"]),
        ]
        screen = project.expgrid("gpus").out
        assert "14h51m   root: @AB_resnet#0d:14:50:58" in screen
        assert screen.endswith(f"poollab: task train/{name}\n")

        sooner.kill()
        sooner.wait()
        wait_for(lambda: len(project.starts()) == 2, timeout=20)
        project.release()
        launch.finish()
    assert {granted(project, f"a.{n}") for n in (0, 1)} == {uuids(host)[1] for host in HOSTS}


def test_each_host_is_asked_once_a_poll_however_many_tasks_run_and_wait(project):
    calls = count_round_trips(project)
    project.grid(TRAINERS.replace("replicas: 3", "replicas: 12"))
    launch = project.start()
    launch.wait_for_text("waiting for 1 GPU")
    wait_for(lambda: len(project.starts()) == 4)
    project.wait_until_holding(*project.starts())
    before, began = calls(), time.monotonic()
    wait_for(lambda: min(calls()[host] - before[host] for host in HOSTS) >= 4)
    polls = (time.monotonic() - began) / 2
    assert max(calls()[host] - before[host] for host in HOSTS) <= polls + 2
    assert project.expgrid("cancel", "--now").out.count(": cancelled") == 12
    wait_for(lambda: not containers(project))


def test_the_pool_and_a_launch_on_the_host_itself_see_each_others_claims(project, backend):
    local = Project(project.root.parent / "on the host", backend)
    local.env["PATH"] = f"{FOLDER}/gpu1/bin:{local.env['PATH']}"
    local.env["EXPGRID_CLAIMS"] = f"{FOLDER}/gpu1/home/claims"
    try:
        project.site(pool={"hosts": ["gpu1"]})
        project.grid(TRAINERS)
        local.grid(TRAINERS)
        project.start("--config", "select=a.0").wait_for_text("submitted")
        project.wait_until_holding("a.0")
        local.start("--profile", "local", "--config", "select=a.1")
        local.wait_until_holding("a.1")
        assert (granted(project, "a.0"), local.devices()["a.1"]) == (uuids("gpu1")[0], "1")
        rows = json.loads(project.expgrid("gpus", "--json").out)
        assert [row["tasks"] for row in rows] == [["train/a.0"], ["train/a.1"]]
    finally:
        local.close()
