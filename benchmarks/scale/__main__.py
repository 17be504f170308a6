"""python -m scale [--runs 100 1000 10000]: print the tables of docs/performance.md."""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from pathlib import Path

from scale.contenders import Contender, Expgrid, HydraJoblib, HydraSubmitit, Parallel, Textbook
from scale.measure import Cost, Run

_WARM_UP_TASKS, _COUNTED_TASKS = 10, 100
_LARGE_INPUT_BYTES = 10 * 1000**3


def report(runs: int, what: str, who: str, figure: str) -> None:
    print(f"| {runs:,} | {what} | {who} | {figure} |", flush=True)


def seconds(cost: Cost) -> str:
    return f"{cost.wall:.1f} s, {cost.cpu:.1f} CPU-s, {cost.peak_mb:.0f} MB"


def best_of(times: int, command: list[str], folder: Path) -> Cost:
    return min((Run(command, folder).finish() for _ in range(times)), key=lambda cost: cost.cpu)


def from_nothing(contender: Contender) -> None:
    """The first tasks of a whole launch: the textbook would take hours over 30,000."""
    run = Run(contender.command, contender.folder)
    try:
        first = run.until(lambda: contender.starts() >= 1)
        before = run.until(lambda: contender.starts() >= _WARM_UP_TASKS)
        counted_from = contender.starts()
        after = run.until(lambda: contender.starts() >= counted_from + _COUNTED_TASKS)
        marginal = (after.cpu - before.cpu) / (contender.starts() - counted_from)
    finally:
        run.kill()
    report(contender.runs, "from nothing, to the first task", contender.name, seconds(first))
    per_task = marginal + first.cpu / (3 * contender.runs)
    report(contender.runs, "CPU per task, start-up shared out", contender.name, f"{per_task:.3f} s")


def when_finished(contender: Expgrid | Textbook) -> None:
    runs, name, folder = contender.runs, contender.name, contender.folder
    contender.fabricate()
    is_ours = isinstance(contender, Expgrid)
    if is_ours:
        report(runs, "writing all tables", name, seconds(Run(contender.command, folder).finish()))
        report(runs, "status", name, seconds(best_of(3, ["expgrid", "status"], folder)))
    report(
        runs,
        "nothing to do",
        name,
        seconds(best_of(3 if is_ours else 1, contender.command, folder)),
    )
    contender.lose_one_percent()
    contender.forget_starts()
    run = Run(contender.command, folder)
    try:
        first = run.until(lambda: contender.starts() >= 1)
    finally:
        run.kill()
    report(runs, "1% missing, to the first task", name, seconds(first))


def growth_and_large_inputs(root: Path) -> None:
    (folder := root / "growth").mkdir()
    for runs in (10_000, 100_000):
        grid = Expgrid(folder, runs)
        for command in ("check", "status"):
            cost = Run(["expgrid", command], grid.folder).finish()
            report(runs, f"{command}, with no results", "expgrid", seconds(cost))
    grid = Expgrid(folder, 100)
    (grid.folder / "results").mkdir()
    (large := grid.folder / "large").touch()
    os.truncate(large, _LARGE_INPUT_BYTES)
    with (grid.folder / "config/config.yaml").open("a") as file:
        file.write("    inputs: [large]\n")
    time.sleep(2.1)  # a file that has only just changed is not trusted to stay so
    for look in ("first", "second"):
        cost = Run(["expgrid", "check"], grid.folder).finish()
        report(100, f"{look} check of a 10 GB input", "expgrid", seconds(cost))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[100, 1000, 10_000])
    sizes = parser.parse_args().runs
    print("| runs | measure | tool | figure |\n|--:|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "Snakefile").touch()
        for runs in sizes:
            for kind in (Expgrid, Textbook):
                from_nothing(contender := kind(root, runs))
                when_finished(contender)
            empty = best_of(3, ["snakemake", "--cores", "2"], root)
            report(runs, "nothing to do", "empty Snakefile", seconds(empty))
            from_nothing(Parallel(root, runs))
            # Hydra composes the config of every job before it starts the first.
            for peer in (HydraJoblib, HydraSubmitit) if runs <= 100 else ():
                from_nothing(peer(root, runs))
        growth_and_large_inputs(root)


if __name__ == "__main__":
    main()
