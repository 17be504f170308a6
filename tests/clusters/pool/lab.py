"""Reach the two hosts that lab.sh has started."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from expgrid.store.execution import Execution
from harness import wait_for
from harness.project import Backend

LAB = Path(os.environ.get("EXPGRID_LAB", "/tmp/expgrid-lab"))
FOLDER = LAB / "pool"
USER = "poollab"
HOSTS = ("gpu1", "gpu2")


def lab(action, host):
    subprocess.run([Path(__file__).with_name("lab.sh"), action, FOLDER, host], check=True)


def docker(host, *words):
    """As the host's administrator, who needs no SSH."""
    line = [FOLDER / host / "bin/docker", f"--host=unix://{FOLDER}/{host}/docker.sock", *words]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def containers(project, *hosts):
    """The names of the project's containers, running or not, by task."""
    found = {}
    for host in hosts or HOSTS:
        rows = docker(
            host, "ps", "-a", "--filter=label=expgrid", '--format={{.Names}} {{.Label "expgrid"}}'
        )
        for name, _, text in (row.partition(" ") for row in rows.splitlines()):
            if (label := json.loads(text))["folder"].startswith(f"{project.root}/"):
                found[label["label"]] = name
    return found


def runner_of(project, task):
    return Execution(str((project.root / "results" / task).resolve())).lease().holder()


def kill_runners(project, *tasks, number=signal.SIGKILL):
    for task in tasks:
        os.kill(runner_of(project, task).process["pid"], number)
        wait_for(lambda task=task: runner_of(project, task).presence() == "gone")


def uuids(host):
    return [row.split("|")[1] for row in (FOLDER / host / "gpus").read_text().splitlines()]


@contextlib.contextmanager
def away(host, how="unplug"):
    lab(how, host)
    try:
        yield
    finally:
        lab("plug", host)


@contextlib.contextmanager
def broken_driver(host):
    (FOLDER / host / "fault").write_text("mismatch")
    try:
        yield
    finally:
        (FOLDER / host / "fault").unlink()


@contextlib.contextmanager
def colleague(host, gpu, title="python", mib=9000):
    """A process that nvidia-smi lists under a plain name, and that has given itself a title."""
    process = subprocess.Popen([title, "600"], executable="/bin/sleep")
    with (FOLDER / host / "apps").open("a") as apps:
        apps.write(f"{gpu}|{process.pid}|python|{mib}|0\n")
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class Pool(Backend):
    def submissions(self, project):
        records = project.root.glob("results/store/*/*/record.json")
        histories = (json.loads(path.read_text())["history"] for path in records)
        return len({attempt["job"] for history in histories for attempt in history})

    def live_jobs(self, project):
        return len(containers(project))


def connect():
    pool = {
        "hosts": dict.fromkeys(HOSTS, "all"),
        "image": "lab/python",
        "ssh_config": f"{FOLDER}/ssh_config",
        "cpus": 64,
    }
    return Pool(
        name="pool",
        flags=["--profile", "ssh-docker"],
        site={"poll": "2s", "file_delay": "2s", "pool": pool},
        env={"PATH": f"{LAB}/venv/bin:/usr/bin:/bin", "EXPGRID_RUNTIME": f"{FOLDER}/run"},
        user=USER,
    )
