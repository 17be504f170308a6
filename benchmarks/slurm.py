"""expgrid's delays on Slurm, beside the stock Snakemake plugin and submitit, in one run.

    python benchmarks/slurm.py [--steps 4] [--jobs 10 100]

Run it where sbatch works, from an environment with the `bench` extra, in a folder that the nodes
share. Each tool runs a chain of trivial steps. Wrappers on PATH note when sbatch and the queries
are called, and a line put at the top of each batch script notes when its job began.
"""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

STEP = "date +%s.%N >> {log}/command"
SBATCH = """#!{python}
import os, pathlib, sys, time
with open({log!r} + "/sbatch", "a") as log:
    print(time.time(), file=log)
note = "date +%s.%N >> " + {log!r} + "/job\\n"
words = sys.argv[1:]
for index, word in enumerate(words):
    if word.startswith("--wrap="):
        words[index] = "--wrap=" + note + word.removeprefix("--wrap=")
    elif word.endswith(".sh"):
        path = pathlib.Path(word)
        lines = path.read_text().splitlines(keepends=True)
        first = next(n for n, line in enumerate(lines) if line.strip() and line[0] != "#")
        path.write_text("".join([*lines[:first], note, *lines[first:]]))
os.execv({real!r}, [{real!r}, *words])
"""
QUERY = '#!/bin/sh\ndate +%s.%N >> {log}/query\nexec {real} "$@"\n'
SUBMITIT = """
import os, submitit
executor = submitit.SlurmExecutor("submitit")
for _ in range({steps}):
    executor.submit(os.system, {step!r}).result()
"""


class Trial:
    def __init__(self, folder: Path) -> None:
        self.folder, self.log, wrappers = folder, folder / "log", folder / "wrappers"
        for path in (self.log, wrappers):
            path.mkdir(parents=True)
        for name in ("sbatch", "squeue", "sacct"):
            template = SBATCH if name == "sbatch" else QUERY
            text = template.format(
                python=sys.executable, log=str(self.log), real=shutil.which(name)
            )
            (wrappers / name).write_text(text)
            (wrappers / name).chmod(0o755)
        self.env = os.environ | {"PATH": f"{wrappers}:{os.environ['PATH']}"}
        self.step = STEP.format(log=shlex.quote(str(self.log)))

    def run(self, *command: str) -> None:
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True
        )
        if done.returncode:
            raise SystemExit(done.stdout + done.stderr)

    def times(self, name: str) -> list[float]:
        path = self.log / name
        return [float(line) for line in path.read_text().split()] if path.exists() else []

    def delays(self) -> tuple[float, float]:
        """Medians: from a job's start to its command, and from a command to the next sbatch."""
        commands = self.times("command")
        starts = [c - j for j, c in zip(self.times("job"), commands, strict=True)]
        gaps = [s - c for c, s in zip(commands, self.times("sbatch")[1:], strict=False)]
        return statistics.median(starts), statistics.median(gaps)


def with_expgrid(trial: Trial, steps: int) -> None:
    trial.run("expgrid", "init")
    stages = "".join(
        f"  s{n}:\n    command: {trial.step}\n    needs: [{f's{n - 1}' if n else ''}]\n"
        for n in range(steps)
    )
    (trial.folder / "config/config.yaml").write_text(f"experiments: {{a: }}\nstages:\n{stages}")
    trial.run("snakemake", "--profile", "slurm")


def with_stock_plugin(trial: Trial, steps: int) -> None:
    rules = [
        f"rule s{n}:\n    input: {[f's{n - 1}.done'] * bool(n)}\n"
        f"    output: touch('s{n}.done')\n    shell: {trial.step!r}\n"
        for n in reversed(range(steps))
    ]
    (trial.folder / "Snakefile").write_text("".join(rules))
    trial.run("snakemake", "--executor", "slurm", "--jobs", "10")


def with_submitit(trial: Trial, steps: int) -> None:
    trial.run(sys.executable, "-c", SUBMITIT.format(steps=steps, step=trial.step))


def shortest_time_between_queries(trial: Trial, jobs: int) -> float:
    """With so many held jobs, which take no resources."""
    trial.run("expgrid", "init")
    grid = f"replicas: {jobs}\nexperiments: {{a: }}\nstages: {{s: {{command: 'true'}}}}\n"
    (trial.folder / "config/config.yaml").write_text(grid)
    (trial.folder / "config/sites.yaml").write_text("default: {slurm: {extra: --hold}}\n")
    command = ["snakemake", "--profile", "slurm"]
    launch = subprocess.Popen(command, cwd=trial.folder, env=trial.env, stderr=subprocess.DEVNULL)
    try:
        while len(trial.times("sbatch")) < jobs or len(times := trial.times("query")) < 4:
            if launch.poll() is not None:
                raise SystemExit("the launch ended early")
            time.sleep(0.5)
    finally:
        trial.run("expgrid", "cancel")
        launch.wait()
    return min(later - earlier for earlier, later in pairwise(times))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--jobs", type=int, nargs="*", default=[10, 100])
    args = parser.parse_args()
    tools = {"stock plugin": with_stock_plugin, "expgrid": with_expgrid, "submitit": with_submitit}
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        root, delays = Path(scratch).resolve(), {}
        print("| | job start to command | command to next sbatch |\n|---|--:|--:|")
        for name, run in tools.items():
            run(trial := Trial(root / name.replace(" ", "-")), args.steps)
            delays[name] = trial.delays()
            pairs = zip(delays[name], delays["stock plugin"], strict=True)
            cells = (f"{own:.2f} s ({own / stock:.3f}x)" for own, stock in pairs)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
        for jobs in args.jobs:
            seconds = shortest_time_between_queries(Trial(root / f"held-{jobs}"), jobs)
            print(f"{jobs} jobs: at least {seconds:.1f} s between two queries", flush=True)


if __name__ == "__main__":
    main()
