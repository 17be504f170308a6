"""What is measured. Times are seconds on the clock, unless they are said to be CPU time."""

from __future__ import annotations

import multiprocessing
import os
import shutil
import time
from pathlib import Path

from scale import figures as f
from scale.contenders import CORES, STAGES, Contender, Expgrid, Textbook
from scale.figures import Figures
from scale.measure import Run

_LARGE_INPUT_BYTES = 10 * 1000**3


def whole_launch(figures: Figures, ours: Expgrid) -> None:
    """Only expgrid's: the others would take hours over 30,000 tasks."""
    cost = Run(ours.command, ours.folder).finish()
    if ours.starts() != ours.tasks:
        raise SystemExit(f"{ours.starts()} starts for {ours.tasks} tasks")
    figures.add(f.WHOLE_PER_TASK, ours, 1000 * cost.cpu / ours.tasks)
    figures.add(f.MEMORY, ours, cost.peak_mb)


def nothing_to_do(figures: Figures, ours: Expgrid, textbook: Textbook) -> None:
    """expgrid's is the first launch after one that ran tasks."""
    textbook.fabricate()
    (empty := ours.folder.parent / "empty").mkdir(exist_ok=True)
    (empty / "Snakefile").touch()
    ours.forget_starts()
    figures.add(f.NOTHING, ours, Run(ours.command, ours.folder).finish().wall)
    figures.add(f.EMPTY, ours, Run(["snakemake", "--cores", CORES], empty).finish().wall)
    figures.add(f.STATUS, ours, Run(["expgrid", "status"], ours.folder).finish().wall)
    figures.add(f.NOTHING, textbook, Run(textbook.command, textbook.folder).finish().wall)
    if ours.starts():
        raise SystemExit("a launch with nothing to do started a task")


def one_percent_missing(figures: Figures, ours: Expgrid, textbook: Textbook) -> None:
    for contender in (ours, textbook):
        contender.lose_one_percent()
        contender.forget_starts()
        with Run(contender.command, contender.folder) as run:
            figures.add(f.MISSING, contender, run.until(contender.has_started(1)).wall)
            if contender is ours:
                figures.add(f.MEMORY, ours, run.finish().peak_mb)


def from_nothing(figures: Figures, contender: Contender) -> None:
    with Run(contender.command, contender.folder) as run:
        first = run.until(contender.has_started(1))
        before = run.until(contender.has_started(contender.warm_up + 1))
        counted_from = contender.starts()
        after = run.until(contender.has_started(counted_from + contender.counted))
        marginal = (after.cpu - before.cpu) / (contender.starts() - counted_from)
    shutil.rmtree(contender.folder)
    figures.add(f.FIRST, contender, first.wall)
    figures.add(f.PER_TASK, contender, 1000 * (marginal + first.cpu / contender.tasks))
    if isinstance(contender, Textbook):
        figures.add(f.MEMORY, contender, after.peak_mb)


def growth(figures: Figures, root: Path, runs: int, rounds: int) -> None:
    grids = [Expgrid(root, size) for size in (runs, 10 * runs)]
    for measure, command in ((f.LOADING, "check"), (f.GROWING_STATUS, "status")):
        for grid in grids if command == "status" else ():
            # In a process of its own, which takes its memory with it.
            with multiprocessing.Pool(1) as pool:
                pool.apply(grid.fabricate_records)
        for _ in range(rounds):
            for grid in grids:
                figures.add(measure, grid, Run(["expgrid", command], grid.folder).finish().wall)
    for grid in grids:
        if "; all done" not in (grid.folder / "benchmark.log").read_text():
            raise SystemExit("the made-up records do not make a finished grid")
        shutil.rmtree(grid.folder)


def large_input(figures: Figures, root: Path) -> None:
    grid = Expgrid(root, 50)
    (large := grid.folder / "large").touch()
    os.truncate(large, _LARGE_INPUT_BYTES)
    with (grid.folder / "config/config.yaml").open("a") as file:
        file.write("    inputs: [large]\n")
    time.sleep(2.1)  # a file that has only just changed is not trusted to stay so
    command = [*grid.command, "--forceall", "--config", "select=*.l0.0"]
    for measure in (f.FIRST_READ, f.SECOND_READ):
        figures.add(measure, grid, Run(command, grid.folder).finish().read_mb)
    if grid.starts() != 2 * len(STAGES):
        raise SystemExit("the launches with a large input did not run their tasks")
