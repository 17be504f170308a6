"""What a launch costs an OAR front end per poll, with few jobs and with many.

    python benchmarks/oar.py [--jobs 10 200] [--polls 6]

Run it where oarsub works, as a user who may submit. The jobs are submitted on hold, so they never
take a resource, and are deleted at the end. It needs a host with GPUs, to prefer.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

GRID = """
replicas: {jobs}
experiments: {{a: {{}}}}
stages:
  train: {{command: "true", resources: {{gpus: 1, time: 92h}}}}
"""
SITE = """
default:
  oar: {{max_long_jobs: 2, prefer_hosts: [{host}], extra: --hold}}
"""
# Notes each call with its CPU time, which is the second line that `times` prints.
COUNTER = """#!/bin/sh
{real} "$@"
status=$?
times >{log}.last
{{ read -r _; read -r cpu; echo "$cpu" >>{log}; }} <{log}.last
exit $status
"""
COMMANDS = ("oarsub", "oarstat", "oarnodes")


class Counters:
    """Scripts to put on PATH before OAR's commands."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()
        for command in COMMANDS:
            (log := folder / f"{command}.log").touch()
            real = shutil.which(command) or command
            script = COUNTER.format(real=shlex.quote(real), log=shlex.quote(str(log)))
            (folder / command).write_text(script)
            (folder / command).chmod(0o755)

    def calls(self, command: str) -> int:
        return self._log(command).count("\n")

    def cpu_seconds(self, command: str) -> float:
        amounts = re.findall(r"(\d+)m([\d.]+)s", self._log(command))
        return sum(60 * int(minutes) + float(seconds) for minutes, seconds in amounts)

    def _log(self, command: str) -> str:
        return (self.folder / f"{command}.log").read_text()


def sample(pid: int, counters: Counters) -> dict[str, float]:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = (int(ticks) / os.sysconf("SC_CLK_TCK") for ticks in fields[11:13])
    in_oar = sum(map(counters.cpu_seconds, COMMANDS))
    return {
        **{f"{command} calls": counters.calls(command) for command in COMMANDS},
        "CPU s, OAR's commands": in_oar,
        "CPU s, controller": user + system,
    }


def measure(folder: Path, jobs: int, polls: int, host: str) -> dict[str, float]:
    project, counters = folder / "project", Counters(folder / "bin")
    subprocess.run(["expgrid", "init", project], check=True, stdout=subprocess.DEVNULL)
    (project / "config/config.yaml").write_text(GRID.format(jobs=jobs))
    (project / "config/sites.yaml").write_text(SITE.format(host=host))
    env = os.environ | {"PATH": f"{counters.folder}:{os.environ['PATH']}"}
    command = ["snakemake", "--profile", "oar", "--jobs", str(jobs)]
    with (folder / "log").open("w") as log:
        launch = subprocess.Popen(command, cwd=project, env=env, stdout=log, stderr=log)

    def wait_for(condition: Callable[[], bool]) -> None:
        while not condition():
            if launch.poll() is not None:
                raise SystemExit(f"the launch ended early:\n{(folder / 'log').read_text()}")
            time.sleep(0.2)

    def sample_after(count: int) -> dict[str, float]:
        target = counters.calls("oarstat") + count
        wait_for(lambda: counters.calls("oarstat") >= target)
        time.sleep(0.2)  # for the launch to collect that call, whose time counts only then
        return sample(launch.pid, counters)

    try:
        wait_for(lambda: counters.calls("oarsub") > jobs)  # one call asks for its version
        submitting = {f"{c} calls while submitting": counters.calls(c) for c in COMMANDS}
        before = sample_after(1)
        began = time.monotonic()
        after = sample_after(polls)
        period = (time.monotonic() - began) / polls
    finally:
        subprocess.run(["expgrid", "cancel"], cwd=project, stdout=subprocess.DEVNULL, check=False)
        launch.wait()
    per_poll = {f"per poll: {key}": (after[key] - before[key]) / polls for key in before}
    return {**submitting, "seconds between oarstat calls": period, **per_poll}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, nargs="+", default=[10, 200])
    parser.add_argument("--polls", type=int, default=6)
    parser.add_argument("--host", default="gpu1", help="the host to prefer")
    arguments = parser.parse_args()
    columns = []
    for jobs in arguments.jobs:
        with tempfile.TemporaryDirectory(prefix="expgrid-benchmark-") as folder:
            columns.append(measure(Path(folder), jobs, arguments.polls, arguments.host))
    print("| |", " | ".join(f"{jobs} jobs" for jobs in arguments.jobs), "|")
    print("|---" * (len(columns) + 1) + "|")
    for key in columns[0]:
        print(f"| {key} |", " | ".join(f"{round(column[key], 2):g}" for column in columns), "|")


if __name__ == "__main__":
    main()
