"""A grid's results as pandas DataFrames: `expgrid.load`."""

from __future__ import annotations

import os
import warnings
from functools import cached_property

import pandas as pd

from expgrid.errors import abridge
from expgrid.grid.load import Grid, Source
from expgrid.plan.changes import if_accepted
from expgrid.plan.plan import Plan
from expgrid.plan.reading import read_plan
from expgrid.report import frames
from expgrid.report.code_lines import UNACCEPTED, absence_line, outdated_line, waiting_line
from expgrid.report.curves import read_curves
from expgrid.report.curves_frame import curves_frame
from expgrid.report.measurements import Measurements
from expgrid.report.text import printable


class ResultsWarning(UserWarning):
    """Some results are outdated, cannot be checked or cannot be read."""


class Results:
    """The tasks as they stood when `load` was called. Each frame is made on first use."""

    def __init__(self, plan: Plan, notes: list[str]) -> None:
        self._plan = plan
        self.notes = notes
        """What `load` has warned of: why these may not be the results of the project as it is."""

    def __repr__(self) -> str:
        grid = self._plan.grid
        done = sum(len(unit.tasks) for unit in self._plan.units if unit.state == "done")
        return f"<Results of {grid.source.name}: {done:,} of {len(grid.tasks):,} tasks done>"

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row per run, with the columns of runs.csv.

        Metrics are numbers, a parameter is a number where all its values are, and axes are text.
        """
        return frames.runs_frame(self._measurements)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """As summary.csv: each metric's mean and deviation over replicas."""
        return frames.summary_frame(self._measurements)

    @cached_property
    def tasks(self) -> pd.DataFrame:
        """A row per task, with its state, folder, times, host, GPU-hours and `outdated`."""
        return frames.tasks_frame(self._plan)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row per trial of each search and rung, with its values, `score` and `is_winner`."""
        return frames.trials_frame(self._plan)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """In long form: the run's coordinates, `run`, `stage`, `task`, `step`, `metric`, `value`.

        Tasks that are running or have failed are included, as far as they have come.
        """
        curves = {unit: read_curves(unit) for unit in self._plan.units}
        if unread := [f"{unit}: {own.problem}" for unit, own in curves.items() if own.problem]:
            _warn(f"Curves not read: {abridge(unread)}.", depth=4)
        return curves_frame(self._plan, curves)

    @cached_property
    def _measurements(self) -> Measurements:
        measurements = Measurements(self._plan)
        if unread := measurements.unread.values():
            _warn(f"Not read: {abridge(unread)}.", depth=6)
        return measurements


def load(
    project: str | os.PathLike[str] = ".",
    configfile: str | os.PathLike[str] | None = None,
    *,
    with_unaccepted: bool = False,
) -> Results:
    """Open a project's results. It starts nothing and writes nothing, and needs no code or data.

    `configfile` is a grid other than the project's own; a relative path starts at `project`.
    `with_unaccepted` adds the results from before an edit of inputs, as for `expgrid table`.

    Raises `expgrid.errors.UserError` if the grid file is missing or faulty, and gives a
    `ResultsWarning` for each of the result's `notes`.
    """
    plan = read_plan(Grid(Source.find(configfile, project), is_for_reading=True))
    accepted, waiting = if_accepted(plan)
    remark = waiting_line(waiting)
    if remark and with_unaccepted:
        plan, remark = accepted, UNACCEPTED
    emptiness = None if plan.inventory else f"There are no results in {plan.store.results}."
    lines = (emptiness, outdated_line(plan, plan.units), remark, absence_line(plan))
    notes = list(filter(None, lines))
    for note in notes:
        _warn(note, depth=3)
    return Results(plan, notes)


def _warn(message: str, depth: int) -> None:
    warnings.warn(printable(message), ResultsWarning, stacklevel=depth)
