"""Short one-GPU tasks on Slurm: a job each, in packs, and by other tools, in one run.

    python benchmarks/packs.py [--tasks 1000] [--long-tasks 400] [--contenders packed parallel]

Run it where sbatch and sacct work, in a folder that the nodes share, with GNU parallel and the
`bench` extra. Slurm must have just --nodes times --gpus GPUs to give, as in a reservation named by
SBATCH_RESERVATION. Every contender runs the same script, which notes where and when it ran.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

MOST_JOBS, MOST_RATIO, LEAST_BUSY = 20, 1.25, 0.95
JOB_MINUTES = 120
ACCOUNTING_SECONDS = 120

# Its arguments are the task's number and, from tools that know only slots, which GPU to take.
TASK = """
exec >> runs/$1
gpu=$CUDA_VISIBLE_DEVICES
if [ -n "$2" ]; then IFS=,; cards=($gpu); gpu=${{cards[$2]}}; fi
echo "$SLURM_JOB_ID $gpu $(date +%s.%N)"
sleep {seconds}
date +%s.%N
"""
GRID = """
replicas: {tasks}
experiments: {{a: }}
stages:
  work:
    command: bash task.sh {{replica}} && cp score.json {{dir}}/metrics.json
    resources: {{gpus: 1}}
"""
# The wheel has no `hq` program, and its workers live in their server's process and know no GPUs.
HYPERQUEUE = """
import sys
from hyperqueue import Job
from hyperqueue.cluster import LocalCluster, WorkerConfig

gpus, *numbers = sys.argv[1:]
job = Job()
for number in numbers:
    job.program(["sh", "-c", f"exec bash task.sh {number} $HQ_CPUS"])
with LocalCluster(worker_config=WorkerConfig(cores=int(gpus))) as cluster:
    client = cluster.client()
    client.wait_for_jobs([client.submit(job)])
"""


class Run(NamedTuple):
    job: str
    gpu: str
    start: float
    end: float


class Job(NamedTuple):
    gpus: int
    seconds: int


@dataclass
class Trial:
    folder: Path
    tasks: int
    seconds: int
    nodes: int
    gpus: int
    """On each node."""

    def __post_init__(self) -> None:
        (self.folder / "runs").mkdir(parents=True)
        (self.folder / "task.sh").write_text(TASK.format(seconds=self.seconds))

    def call(self, *command: str) -> str:
        env = os.environ | {"SLURM_TIME_FORMAT": "%s"}
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{command[0]} failed in {self.folder}:\n{done.stdout}{done.stderr}")
        return done.stdout

    def runs(self) -> list[Run]:
        notes = [path.read_text().split() for path in (self.folder / "runs").iterdir()]
        if len(notes) != self.tasks or any(len(words) != len(Run._fields) for words in notes):
            raise SystemExit(f"not every task ran once, with a GPU: see {self.folder}/runs")
        return [Run(job, gpu, float(start), float(end)) for job, gpu, start, end in notes]

    def jobs(self, since: float, expected: set[str]) -> dict[str, Job]:
        """All that were submitted, by Slurm's accounts, once they have ended."""
        start = time.strftime("--starttime=%Y-%m-%dT%H:%M:%S", time.localtime(since))
        fields = "--format=JobIDRaw,AllocTRES,ElapsedRaw,End,WorkDir"
        deadline = time.monotonic() + ACCOUNTING_SECONDS
        while time.monotonic() < deadline:
            lines = self.call("sacct", "-nPX", start, fields).splitlines()
            rows = [line.split("|", 4) for line in lines]
            rows = [row for row in rows if Path(row[-1]).is_relative_to(self.folder)]
            if expected <= {row[0] for row in rows} and all(row[3].isdigit() for row in rows):
                return {job: Job(gpus_in(tres), int(held)) for job, tres, held, *_ in rows}
            time.sleep(1)
        raise SystemExit(f"sacct does not show the end of every job of {self.folder}")


def gpus_in(tres: str) -> int:
    return int(found[1]) if (found := re.search(r"gres/gpu=(\d+)", tres)) else 0


def launch(trial: Trial, site: str) -> list[str]:
    trial.call("expgrid", "init")
    (trial.folder / "score.json").write_text('{"score": 1}')
    (trial.folder / "config/config.yaml").write_text(GRID.format(tasks=trial.tasks))
    (trial.folder / "config/sites.yaml").write_text(f"default: {{{site}}}\n")
    return ["snakemake", "--profile", "slurm"]


def unpacked(trial: Trial) -> list[str]:
    return launch(trial, "")


def packed(trial: Trial) -> list[str]:
    return launch(trial, f"pack: {{gpus: {trial.gpus}, time: {JOB_MINUTES}m}}")


def array_of(size: int, gpus: int, line: str) -> list[str]:
    request = [f"--array=1-{size}", f"--gres=gpu:{gpus}", f"--cpus-per-task={gpus}"]
    # sbatch --wait looks ever less often, which would count against the peers.
    submit = shlex.join(["sbatch", "--parsable", *request, f"-t{JOB_MINUTES}", f"--wrap={line}"])
    wait = 'while [ -n "$(squeue -h -j "${job%;*}" -o %i)" ]; do sleep 0.5; done'
    return ["sh", "-c", f"job=$({submit}) && {wait}"]


def job_per_node(trial: Trial, command: str) -> list[str]:
    """Each gets an equal share of the tasks' numbers as arguments."""
    share = f"$(seq $SLURM_ARRAY_TASK_ID {trial.nodes} {trial.tasks})"
    return array_of(trial.nodes, trial.gpus, f"{command} {share}")


def hyperqueue(trial: Trial) -> list[str]:
    return job_per_node(trial, shlex.join([sys.executable, "-c", HYPERQUEUE, str(trial.gpus)]))


def parallel(trial: Trial) -> list[str]:
    return job_per_node(trial, f"parallel -j{trial.gpus} 'bash task.sh {{}} $(({{%}} - 1))' :::")


def array(trial: Trial) -> list[str]:
    return array_of(trial.tasks, 1, "bash task.sh $SLURM_ARRAY_TASK_ID")


Contender = Callable[[Trial], list[str]]
"""Prepares the folder, and returns the command to time."""

OURS: dict[Contender, str] = {unpacked: "expgrid, a job per task", packed: "expgrid, packed"}
PEERS: dict[Contender, str] = {
    hyperqueue: "HyperQueue",
    parallel: "GNU parallel",
    array: "a job array",
}
LABELS = OURS | PEERS


class Figures(NamedTuple):
    seconds: float
    jobs: int
    busy: float
    before: float
    gap: float | None
    after: float


def gaps(trial: Trial, runs: list[Run], jobs: dict[str, Job]) -> Iterator[float]:
    """Between one task and the next on a GPU. Slurm may number each job's GPUs from 0."""
    by_job: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in sorted(runs, key=lambda run: run.start):
        by_job[run.job][run.gpu].append(run)
    for job, by_gpu in by_job.items():
        if len(by_gpu) > jobs[job].gpus or any("," in gpu for gpu in by_gpu):
            raise SystemExit(f"tasks saw GPUs that were not theirs: see {trial.folder}/runs")
        for earlier, later in (pair for line in by_gpu.values() for pair in pairwise(line)):
            if later.start < earlier.end:
                raise SystemExit(f"two tasks had one GPU at once: {earlier} and {later}")
            yield later.start - earlier.end


def most_at_once(runs: list[Run]) -> int:
    changes = sorted(change for run in runs for change in ((run.start, 1), (run.end, -1)))
    return max(accumulate(step for _, step in changes))


def measure(contender: Contender, trial: Trial) -> Figures:
    command = contender(trial)
    began = time.time()
    trial.call(*command)
    ended = time.time()
    runs = trial.runs()
    jobs = trial.jobs(began, {run.job for run in runs})
    if (most := most_at_once(runs)) > trial.nodes * trial.gpus:
        raise SystemExit(f"{LABELS[contender]} got {most} GPUs at once, more than its peers can")
    if contender in OURS and not (trial.folder / "results/tables/summary.csv").exists():
        raise SystemExit(f"the launch wrote no tables in {trial.folder}")
    between, held = list(gaps(trial, runs, jobs)), sum(j.gpus * j.seconds for j in jobs.values())
    return Figures(
        seconds=ended - began,
        jobs=len(jobs),
        busy=sum(run.end - run.start for run in runs) / held,
        before=min(run.start for run in runs) - began,
        gap=statistics.mean(between) if between else None,
        after=ended - max(run.end for run in runs),
    )


def print_table(title: str, results: dict[Contender, Figures]) -> None:
    print(f"| {title} | seconds | jobs | to the first task, s | gap, ms | after the last, s |")
    print("|---|--:|--:|--:|--:|--:|")
    for contender, own in results.items():
        gap = "" if own.gap is None else f"{1000 * own.gap:.0f}"
        cells = f"{own.seconds:.1f} | {own.jobs:,} | {own.before:.1f} | {gap} | {own.after:.1f}"
        print(f"| {LABELS[contender]} | {cells} |")
    print(flush=True)


def target_row(what: str, target: str, measured: str, *, is_met: bool) -> str:
    return f"| {what} | {target} | {measured}{'' if is_met else ' (missed)'} |"


def race(trials: dict[Contender, Trial], title: str) -> Iterator[str]:
    """Prints its table, and yields rows for that of the targets."""
    results = {contender: measure(contender, trial) for contender, trial in trials.items()}
    print_table(title, results)
    if not (own := results.get(packed)):
        return
    yield target_row("jobs", f"at most {MOST_JOBS}", str(own.jobs), is_met=own.jobs <= MOST_JOBS)
    if peers := [peer for peer in PEERS if peer in results]:
        best = min(peers, key=lambda peer: results[peer].seconds)
        ratio = own.seconds / results[best].seconds
        what = f"time over that of the best peer, {PEERS[best]}"
        yield target_row(what, f"at most {MOST_RATIO}", f"{ratio:.2f}", is_met=ratio <= MOST_RATIO)


def occupancy(trial: Trial) -> Iterator[str]:
    own = measure(packed, trial)
    print_table(f"{trial.tasks:,} tasks of {trial.seconds} s", {packed: own})
    what = f"GPU time busy, with tasks of {trial.seconds} s"
    target = f"at least {LEAST_BUSY:.0%}"
    yield target_row(what, target, f"{own.busy:.1%}", is_met=own.busy >= LEAST_BUSY)
    line = r"GPU-hours used: ([\d.]+) .*?([\d.]+) idle in packs"
    if not (found := re.search(line, trial.call("expgrid", "status"))):
        raise SystemExit(f"expgrid status shows no idle time in {trial.folder}")
    yield f"| the same by `expgrid status` | | {1 - float(found[2]) / float(found[1]):.1%} |"


def main() -> None:
    named = {contender.__name__: contender for contender in LABELS}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--contenders", nargs="+", choices=named, default=list(named))
    parser.add_argument("--tasks", type=int, default=1000, help="of 1 s; 0 skips them")
    parser.add_argument("--long-tasks", type=int, default=400, help="of 10 s, packed; 0 skips them")
    parser.add_argument("--nodes", type=int, default=2)
    parser.add_argument("--gpus", type=int, default=4, help="on each node")
    args = parser.parse_args()
    # It stays after a failure, whose message points into it.
    root = Path(tempfile.mkdtemp(prefix="packs-", dir=".")).resolve()
    size = args.nodes, args.gpus
    rows: list[str] = []
    if args.tasks:
        trials = {named[name]: Trial(root / name, args.tasks, 1, *size) for name in args.contenders}
        rows += race(trials, f"{args.tasks:,} tasks of 1 s")
    if args.long_tasks:
        rows += occupancy(Trial(root / "long", args.long_tasks, 10, *size))
    if rows:
        print("| packed | target | measured |", "|---|--:|--:|", *rows, sep="\n")
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
