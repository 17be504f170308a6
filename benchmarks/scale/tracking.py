"""python -m scale.tracking: what tracking and snapshots cost, for docs/performance.md."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from expgrid.store.execution import Execution
from scale.contenders import CORES, Expgrid
from scale.measure import Run

_MODULES, _CONFIGS, _OTHER_FILES, _SAMPLES = 100, 20, 400, 2000
_TASK = f"""
import importlib, hydra, numpy, yaml
for n in range({_MODULES}):
    importlib.import_module(f"lib.module{{n}}")
for n in range({_CONFIGS}):
    yaml.safe_load(open(f"conf/{{n}}.yaml"))
"""
# Small steps on small files, so that the hook's share is as large as it gets.
_TORCH_JOB = f"""
import task, torch
torch.set_num_threads(1)

class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return {_SAMPLES}

    def __getitem__(self, n):
        with open(f"data/{{n % 20}}/{{n}}.bin", "rb") as file:
            return torch.frombuffer(bytearray(file.read()), dtype=torch.uint8) / 255, n % 20

nn = torch.nn
layers = nn.Linear(1024, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 20)
model = nn.Sequential(*layers)
optimiser = torch.optim.Adam(model.parameters())
for epoch in range(25):
    for x, y in torch.utils.data.DataLoader(Samples(), 32, shuffle=True, num_workers=2):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()
"""
# The runner's part of an attempt, with the imports that only it needs. Prints its CPU seconds.
_RUNNER = """
import hashlib, subprocess, sys, time
import expgrid.backends.local.node, expgrid.store.tree, expgrid.store.verdict
began = time.process_time()
from expgrid.runner.provenance import Provenance
execution = expgrid.store.execution.Execution(sys.argv[1])
record, provenance = execution.record(), Provenance(execution, execution.task())
provenance.set_up(record)
provenance.note_start(record["history"][-1], provenance.scripts(record))
subprocess.run(["bash", execution.file("command.sh")], cwd=provenance.workdir, check=True)
provenance.conclude(record, "done", "")
print(time.process_time() - began)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--runs", type=int, default=10_000, help="of the finished grid")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if not find_spec("torch"):
        sys.exit("this needs PyTorch: pip install torch")
    print("| measure | target | measured | quartiles |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        grid = Expgrid(Path(scratch), arguments.runs)
        _write_project(grid.folder)
        for rows in (_per_task, _finished_grid):
            print(*rows(grid, arguments.rounds), sep="\n", flush=True)


def _write_project(folder: Path) -> None:
    body = "".join(f"def f{n}(x):\n    return x * {n} + 1\n\n" for n in range(100))
    contents = {"task.py": _TASK, "job.py": _TORCH_JOB, ".gitignore": "data\nresults\nstarts\n"}
    contents |= {f"lib/module{n}.py": f"N = {n}\n{body}" for n in range(_MODULES)}
    contents |= {f"conf/{n}.yaml": f"size: {n}\n" for n in range(_CONFIGS)}
    contents |= {f"tests/{n % 10}/test{n}.py": f"N = -{n}\n{body}" for n in range(_OTHER_FILES)}
    contents |= {f"data/{n % 20}/{n}.bin": f"{n:4}" * 256 for n in range(_SAMPLES)}
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def _per_task(grid: Expgrid, rounds: int) -> Iterator[str]:
    for what, script, has_snapshot, repeats in (
        ("a task's added CPU, ms | 50", "task.py", False, 5 * rounds),
        ("the same with a snapshot, ms | ", "task.py", True, 5 * rounds),
        ("a PyTorch job's added CPU, % | 1", "job.py", False, rounds),
    ):
        execution = _launched(grid.folder, script, has_snapshot=has_snapshot)
        pairs = [_side_by_side(grid.folder, script, execution) for _ in range(repeats)]
        is_share = what.split(" | ")[0].endswith("%")
        yield _row(what, [100 * (a - b) / b if is_share else 1000 * (a - b) for a, b in pairs])


def _launched(folder: Path, script: str, *, has_snapshot: bool) -> Execution:
    stages = f"{{one: {{command: '{{python}} {script}'}}}}"
    text = (
        f"{{snapshot: {has_snapshot}, results: single, experiments: {{a: {{}}}}, stages: {stages}}}"
    )
    (folder / "one.yaml").write_text(text.replace("True", "true").replace("False", "false"))
    Run(["snakemake", "--forceall", "--configfile", "one.yaml"], folder).finish()
    return Execution(str((folder / "single/one/a.0").resolve()))


def _side_by_side(folder: Path, script: str, execution: Execution) -> tuple[float, float]:
    """CPU seconds with and without tracking. They run at once, since a machine's speed drifts."""
    report = "import resource; print(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))"
    bare = f"import subprocess; subprocess.run(['bash', '-c', '{sys.executable} {script}; :'])"
    sides = [
        subprocess.Popen(
            [sys.executable, "-c", f"{code}\n{report}", execution.path],
            cwd=folder,
            stdout=subprocess.PIPE,
        )
        for code in (_RUNNER, bare)
    ]
    tracked, plain = (sum(map(float, side.communicate()[0].split())) for side in sides)
    if any(side.returncode for side in sides):
        sys.exit(f"{script} has failed")
    return tracked, plain


def _finished_grid(grid: Expgrid, rounds: int) -> Iterator[str]:
    config = grid.folder / "config/config.yaml"
    config.write_text(config.read_text().replace("echo >> starts;", "python task.py;"))
    grid.fabricate_records()
    (empty := grid.folder.parent / "empty").mkdir()
    (empty / "Snakefile").touch()
    for what in ("no result", "every result"):
        Run(grid.command, grid.folder).finish()  # it writes the tables
        is_outdated = "outdated" in (grid.folder / "benchmark.log").read_text()
        if is_outdated != (what == "every result"):
            sys.exit(f"it should be that {what} is outdated")
        ratios = [
            Run(grid.command, grid.folder).finish().wall
            / Run(["snakemake", "--cores", CORES], empty).finish().wall
            for _ in range(rounds)
        ]
        yield _row(f"nothing to do, {what} outdated, over an empty Snakefile | 2", ratios)
        (grid.folder / "lib/module0.py").write_text("N = None\n")


def _row(what: str, samples: Sequence[float]) -> str:
    low, median, high = statistics.quantiles(samples, n=4)
    return f"| {what} | {median:.3g} | {low:.3g} to {high:.3g} |"


if __name__ == "__main__":
    main()
