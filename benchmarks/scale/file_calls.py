"""python -m scale.file_calls: what a launch asks of a shared disk, for docs/performance.md."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from scale.contenders import Contender, Expgrid, Textbook
from scale.measure import Run
from scale.strace import Call, calls_on, traced

Figures = Iterator[tuple[str, float]]

_CHECKOUT = Path(__file__).parents[2]
_FIRST_RELEASE = "b8a1001"
_RUNS, _QUEUED, _INPUT_FILES = 50, 200, 10
_SETTLING_SECONDS = 10
# Stand-ins for a scheduler that never starts a job. Their queue is outside the project.
_SCHEDULER = {
    "sbatch": "for word; do case $word in --comment=*) comment=${word#*=};; esac; done\n"
    'echo "$$<|>PENDING<|><|>Priority<|>job<|>$comment" >> "$QUEUE"; echo $$',
    "squeue": 'cat "$QUEUE"',
    "enqueue": 'echo "$$ queued $1" >> "$QUEUE"; echo $$',
}
_SITE = """
default:
  custom: {submit: "enqueue {name} {script}", status: squeue, cancel: "true {ids}"}
"""


class Version(Expgrid):
    def __init__(self, folder: Path, name: str, source: Path) -> None:
        self.name, self.source = name, source
        self.prefix = ["env", f"PYTHONPATH={source}/workflow/scripts"]
        super().__init__(folder, _RUNS)

    def init(self) -> None:
        subprocess.check_output([*self.prefix, "expgrid", "init", self.folder])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=_FIRST_RELEASE, help="a commit; release 0.1 by default")
    parser.add_argument("--seconds", type=float, default=30, help="to watch each idle launch")
    arguments = parser.parse_args()
    if not shutil.which("strace"):
        sys.exit("this needs strace on PATH")
    columns: dict[str, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        peer = _check_out(arguments.peer, root / "peer")
        for name, source in (("expgrid", _CHECKOUT), (arguments.peer, peer)):
            columns[name] = figures = {}
            for profile in ("slurm", "custom"):
                if (source / "profiles" / profile).exists():
                    (folder := root / f"{name}-{profile}").mkdir(parents=True)
                    figures.update(_idle(Version(folder, name, source), profile, arguments.seconds))
            figures.update(_whole_grid(Version(root, name, source)))
        textbook = Textbook(root, _RUNS)
        columns[textbook.name] = dict(_launch(textbook, textbook.command))
    print(f"| measure | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for measure in columns["expgrid"]:
        cells = (f"{own[measure]:,.1f}" if measure in own else "" for own in columns.values())
        print(f"| {measure} | {' | '.join(cells)} |")


def _check_out(commit: str, folder: Path) -> Path:
    folder.mkdir()
    archive = subprocess.check_output(["git", "-C", _CHECKOUT, "archive", commit])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "workflow"], check=True)
    return folder


def _idle(version: Version, profile: str, seconds: float) -> Figures:
    folder, outside = version.folder, version.folder.parent
    for name, script in _SCHEDULER.items():
        (outside / name).write_text(f"#!/bin/sh\n{script}\n")
        (outside / name).chmod(0o755)
    (queue := outside / "queue").touch()
    grid = f"replicas: {_QUEUED}\nexperiments: {{a: }}\nstages: {{s: {{command: 'true'}}}}\n"
    (folder / "config/config.yaml").write_text(grid)
    if profile == "custom":
        (folder / "config/sites.yaml").write_text(_SITE)
    variables = [f"QUEUE={queue}", f"PATH={outside}:{os.environ['PATH']}"]
    command = [*version.prefix, *variables, "snakemake", "--profile", profile]
    with Run(traced(command, log := outside / "calls"), folder) as run:
        run.until(lambda: queue.read_text().count("\n") >= _QUEUED)
        begin = time.time() + _SETTLING_SECONDS
        run.until(lambda: time.time() > begin + seconds)
    calls = [call for call in calls_on(folder, log) if begin <= call.time < begin + seconds]
    yield from _shared_out(f"idle, `--profile {profile}`, a second", calls, seconds)
    if profile == "slurm":
        calls = _calls_of([*version.prefix, *variables, "expgrid", "status"], folder)
        yield from _shared_out("`expgrid status`, per queued task", calls, _QUEUED)


def _whole_grid(version: Version) -> Figures:
    (corpus := version.folder / "corpus").mkdir()
    for number in range(_INPUT_FILES):
        (corpus / f"{number}.txt").write_text(f"{number}\n")
    with (version.folder / "config/config.yaml").open("a") as file:
        file.write("    inputs: [corpus]\n")
    time.sleep(2.1)  # a file that has only just changed is not trusted to stay so
    yield from _launch(version, [*version.prefix, *version.command])
    calls = _calls_of([*version.prefix, "expgrid", "status"], version.folder)
    yield from _shared_out("`expgrid status`, per finished task", calls, version.tasks)


def _launch(contender: Contender, command: Sequence[str]) -> Figures:
    inodes, tasks = _inodes(contender.folder), contender.tasks
    calls = _calls_of(command, contender.folder)
    if contender.starts() != tasks:
        sys.exit(f"{contender.name}: {contender.starts()} starts for {tasks} tasks")
    yield from _shared_out("a whole launch, per task", calls, tasks)
    if on_inputs := [call for call in calls if call.path.parent.name == "corpus"]:
        yield "of those, per input file of a task: calls", len(on_inputs) / _INPUT_FILES / _RUNS
    yield "inodes that stay, per task", (_inodes(contender.folder) - inodes) / tasks
    calls = _calls_of(command, contender.folder)
    yield from _shared_out("a launch with nothing to do, per task", calls, tasks)


def _calls_of(command: Sequence[str], folder: Path) -> list[Call]:
    Run(traced(command, log := folder.parent / "calls"), folder).finish()
    return list(calls_on(folder, log))


def _shared_out(what: str, calls: Sequence[Call], among: float) -> Figures:
    yield f"{what}: opens", sum(call.is_open for call in calls) / among
    yield f"{what}: calls", len(calls) / among


def _inodes(folder: Path) -> int:
    return sum(len(folders) + len(files) for _, folders, files in os.walk(folder))


if __name__ == "__main__":
    main()
