"""The idle gap on a GPU between two containers, and SSH round trips per poll.

    python benchmarks/pool.py HOST IMAGE [--ssh-config FILE] [--folder SHARED_FOLDER]

It uses GPU 0 of the host, which must be free. docs/performance.md has the figures.
"""

import argparse
import itertools
import json
import os
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

POLL_SECONDS = 2
TASKS_PER_ROUND = 7
TIMED = "read -r a _ </proc/uptime; sleep 1; read -r b _ </proc/uptime; echo $a $b >{dir}/span"


def new_project(folder, arguments, command, tasks):
    subprocess.run(["expgrid", "init", folder], check=True, capture_output=True)
    pool = {"hosts": {arguments.host: [0]}, "image": arguments.image}
    pool["ssh_config"] = arguments.ssh_config and os.path.abspath(arguments.ssh_config)
    site = {"default": {"poll": f"{POLL_SECONDS}s", "pool": pool}}
    stage = {"command": command, "resources": {"gpus": 1}}
    grid = {"replicas": tasks, "experiments": {"a": {}}, "stages": {"train": stage}}
    (folder / "config/sites.yaml").write_text(json.dumps(site))
    (folder / "config/config.yaml").write_text(json.dumps(grid))


def idle_gaps(folder, arguments):
    """From the last line of one command to the first of the next, by the host's clock."""
    new_project(folder, arguments, TIMED, TASKS_PER_ROUND)
    launch = ["snakemake", "--profile", "ssh-docker"]
    subprocess.run(launch, cwd=folder, check=True, capture_output=True)
    paths = folder.glob("results/train/*/out/span")
    spans = sorted(tuple(map(float, path.read_text().split())) for path in paths)
    return [began - ended for (_, ended), (began, _) in itertools.pairwise(spans)]


def bare_runs(ssh, image):
    """Containers are removed afterwards, since --rm would make the baseline slower."""
    names = [f"bare-{os.urandom(4).hex()}" for _ in range(TASKS_PER_ROUND - 1)]
    seconds = []
    subprocess.run([*ssh, "true"], check=True)  # opens the connection
    for name in names:
        line = shlex.join(["docker", "run", "--name", name, "--gpus", "device=0", image, "true"])
        began = time.perf_counter()
        subprocess.run([*ssh, line], check=True, capture_output=True)
        seconds.append(time.perf_counter() - began)
    subprocess.run([*ssh, "docker", "rm", *names], check=True, capture_output=True)
    return seconds


def round_trips_per_poll(folder, arguments, tasks, polls=10):
    """Every start of ssh, while one task runs and the others wait."""
    new_project(folder, arguments, "sleep 600", tasks)
    calls, ssh = folder / "calls", folder / "bin/ssh"
    ssh.parent.mkdir()
    ssh.write_text(
        f'#!/bin/sh\necho >>{shlex.quote(str(calls))}\nexec {shutil.which("ssh")} "$@"\n'
    )
    ssh.chmod(0o755)
    launch = subprocess.Popen(
        ["snakemake", "--profile", "ssh-docker"],
        cwd=folder,
        env=os.environ | {"PATH": f"{ssh.parent}:{os.environ['PATH']}"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        while count_settled(folder) < tasks:
            assert launch.poll() is None, f"the launch in {folder} has failed"
            time.sleep(1)
        time.sleep(2 * POLL_SECONDS)
        before = calls.stat().st_size
        time.sleep(polls * POLL_SECONDS)
        return (calls.stat().st_size - before) / polls
    finally:
        subprocess.run(["expgrid", "cancel", "--now"], cwd=folder, capture_output=True)
        launch.wait()


def count_settled(folder):
    paths = folder.glob("results/store/train/*/record.json")
    records = [json.loads(path.read_text()) for path in paths]
    return sum(record["state"] == "running" or bool(record["detail"]) for record in records)


def summary(seconds):
    low, median, high = statistics.quantiles(seconds, n=4)
    return f"median {median:.2f} s, quartiles {low:.2f} to {high:.2f} s, n = {len(seconds)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("host")
    parser.add_argument("image")
    parser.add_argument("--ssh-config", metavar="FILE")
    parser.add_argument("--folder", help="one that the host sees too (default: the temporary one)")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=arguments.folder) as shared,
        tempfile.TemporaryDirectory() as private,
    ):
        config = ["-F", arguments.ssh_config] if arguments.ssh_config else []
        sharing = ["-oControlMaster=auto", "-oControlPersist=60", "-S", f"{private}/socket"]
        ssh = ["ssh", *config, *sharing, arguments.host]
        gaps, bare = [], []
        for number in range(arguments.rounds):  # in turn, so that both meet the same load
            bare += bare_runs(ssh, arguments.image)
            gaps += idle_gaps(Path(shared, f"gaps-{number}"), arguments)
        print(f"bare docker run: {summary(bare)}")
        print(f"idle gap:        {summary(gaps)}")
        print(f"ratio of medians: {statistics.median(gaps) / statistics.median(bare):.2f}")
        for tasks in (2, 40):
            trips = round_trips_per_poll(Path(shared, f"polls-{tasks}"), arguments, tasks)
            print(f"round trips per poll with {tasks} tasks: {trips:.1f}")


if __name__ == "__main__":
    main()
