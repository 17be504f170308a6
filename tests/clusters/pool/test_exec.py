"""local: {exec: NAME}, with this machine standing for the host gpu2."""

import os
import pwd
import signal

import pytest

from clusters.pool.lab import FOLDER, USER, docker, kill_runners, runner_of, uuids
from harness.terminal import Terminal

LOCALLY = ("--profile", "local", "--cores", "4")
GRID = """
    replicas: 2
    experiments: {a: {}}
    stages:
      train:
        command: TRACE; save_on_warning; {python} -m one; ls /.dockerenv; hold
        resources: {gpus: 1}
"""


@pytest.fixture
def container(project):
    project.env["PATH"] = f"{FOLDER}/gpu2/bin:{project.env['PATH']}"
    project.env["DOCKER_HOST"] = f"unix://{FOLDER}/gpu2/docker.sock"
    project.write("one.py", "print(1)")
    mount = f"--volume={project.root}:{project.root}"
    name = docker("gpu2", "run", "--detach", "--init", mount, "lab/python", "sleep", "600")
    yield name
    docker("gpu2", "rm", "--force", name)


def processes_in(container):
    """Those besides its own two."""
    rows = docker("gpu2", "top", container, "-o", "pid,ppid,args").splitlines()[1:]
    return [row for row in rows if "sleep 600" not in row]


def test_tasks_are_pinned_and_adopted_when_everything_outside_has_died(project, container):
    project.site(local={"exec": container})
    project.grid(GRID)
    project.edit("stages:", "snapshot: true\nstages:")
    launch = project.start(*LOCALLY)
    project.wait_until_holding("a.0", "a.1")
    assert sorted(project.devices().values()) == sorted(uuids("gpu2"))
    launch.kill()
    for task in ("train/a.0", "train/a.1"):
        runner = runner_of(project, task).process["pid"]
        client = int(project.run("pgrep", "--parent", str(runner)).out)
        kill_runners(project, task)
        os.kill(client, signal.SIGKILL)
    project.wait_until_holding("a.0", "a.1")
    assert project.expgrid("gpus", "--local").out.count("task train/a.") == 2

    launch = project.start(*LOCALLY)
    launch.wait_for_text("2 adopted")
    project.release()
    launch.finish()
    assert project.starts() == ["a.0", "a.1"]
    log = project.root / "results/train/a.0/stdout.log"
    assert log.read_text() == "1\n/.dockerenv\n"
    assert log.stat().st_uid == pwd.getpwnam(USER).pw_uid
    assert project.outdated() == {}
    project.write("one.py", "print(2)")
    assert project.outdated()["train/a.0"] == ["one.py"]


@pytest.mark.parametrize("user", [None, "0"])
def test_cancel_warns_and_really_stops_them_whoever_they_run_as(project, container, user):
    project.site(local={"exec": container, "user": user})
    project.grid(GRID.replace("replicas: 2", "replicas: 1").replace("; hold", "; sleep 99 & hold"))
    project.start(*LOCALLY)
    project.wait_until_holding("a.0")
    assert processes_in(container)
    assert "train/a.0: cancelled" in project.expgrid("cancel").out
    assert (project.dir("train/a.0") / "saves").exists()
    assert not processes_in(container)


def test_a_container_that_is_absent_or_lacks_the_project_is_refused(project, container):
    project.grid(GRID)
    project.site(local={"exec": "nonesuch"})
    said = project.snakemake(*LOCALLY, code=1).err
    assert "default.local.exec: Error: No such container: nonesuch; start that container" in said

    bare = docker("gpu2", "run", "--detach", "lab/busybox", "sleep", "600")
    try:
        project.site(local={"exec": bare})
        assert f"does not see {project.root}" in project.snakemake(*LOCALLY, code=1).err
    finally:
        docker("gpu2", "rm", "--force", bare)


def test_expgrid_run_gives_a_debugger_in_the_container_the_terminal(project, container):
    project.site(local={"exec": container})
    project.grid(GRID.replace("; hold", "; exit 3"))
    project.write("one.py", "from os import environ\nbreakpoint()\npass")
    with Terminal(project, "expgrid", "run", "a.0") as terminal:
        terminal.expect("(Pdb) ")
        terminal.type("import sys; sys.stdin.isatty(), environ['CUDA_VISIBLE_DEVICES']\ncontinue\n")
        assert terminal.finish() == 3
    assert f"(True, '{uuids('gpu2')[0]}')" in terminal.text
    assert "/.dockerenv" in terminal.text
    assert not processes_in(container)
