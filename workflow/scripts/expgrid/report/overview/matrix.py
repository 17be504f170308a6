"""The states of the tasks by stage, and of the runs by variant and axis value."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from expgrid.grid.runs import Run
from expgrid.grid.tasks import Task
from expgrid.plan.inventory import State
from expgrid.plan.plan import Plan
from expgrid.report.states import worst
from expgrid.report.text import printable


@dataclass
class Matrix:
    rows: list[str]
    columns: list[str]
    cells: dict[tuple[str, str], Counter[State]]
    """By row and column. One whose runs are all excluded is absent."""

    def transposed(self) -> Matrix:
        return Matrix(self.columns, self.rows, {(c, r): n for (r, c), n in self.cells.items()})


def states_by_stage(plan: Plan, tasks: Sequence[Task]) -> dict[str, Counter[State]]:
    states: dict[str, list[State]] = defaultdict(list)
    for task in tasks:
        states[task.stage.name].append(plan.unit(task).state)
    return {stage: Counter(own) for stage, own in states.items()}


def progress_matrix(plan: Plan, tasks: Sequence[Task], most_rows: int | None) -> Matrix:
    """The last axis goes across. To fit, rows add up the other axes, and then the variants."""
    states: dict[Run, set[State]] = defaultdict(set)
    for task in tasks:
        state = plan.unit(task).state
        for run in task.runs:
            states[run].add(state)
    runs = [run for run in plan.grid.runs if run in states]
    *others, across = list(plan.grid.file.axes) or [""]
    for model, axes in (("variant", others), ("variant", []), ("experiment", [])):
        labels = [" ".join([getattr(r, model), *(r.axes[axis] for axis in axes)]) for r in runs]
        if most_rows is None or len(set(labels)) <= most_rows:
            break
    cells: dict[tuple[str, str], Counter[State]] = defaultdict(Counter)
    for run, label in zip(runs, labels, strict=True):
        cells[printable(label), printable(run.axes.get(across, "runs"))][worst(states[run])] += 1
    present = {column for _, column in cells}
    columns = map(printable, plan.grid.file.axes.get(across, ["runs"]))
    rows = list(dict.fromkeys(row for row, _ in cells))
    return Matrix(rows, [column for column in columns if column in present], dict(cells))
