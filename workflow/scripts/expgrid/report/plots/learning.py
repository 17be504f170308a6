"""Learning curves: a line per variant, and a panel per value of the axes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from expgrid.errors import UserError, abridge, suggest
from expgrid.grid.runs import Run
from expgrid.plan.unit import Unit
from expgrid.report.curves import Curves, read_curves
from expgrid.report.measurements import Measurements, Reporter
from expgrid.report.metrics import as_metric, is_number
from expgrid.report.plots.averaging import average
from expgrid.report.plots.chart import DIVERGED, Chart, panel_title
from expgrid.report.text import printable

Place = tuple[Reporter, str, str]
"""Who reports, the title of the panel and the label of the line."""


def replicas_by_line(measurements: Measurements, runs: Iterable[Run]) -> dict[Place, list[Unit]]:
    """A task that several runs share is one replica."""
    grid = measurements.grid
    found: dict[Place, dict[Unit, None]] = defaultdict(dict)
    for run in runs:
        for reporter, unit in measurements.units_of[run].items():
            per = grid.stages[reporter.stage].per
            title = panel_title(run, (axis for axis in grid.file.axes if axis in per))
            label = run.variant if "experiment" in per else str(reporter)
            found[reporter, title, label][unit] = None
    return {place: list(units) for place, units in found.items()}


@dataclass
class _Draft:
    chart: Chart
    step_names: dict[str, None] = field(default_factory=dict)
    remarks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The tasks or lines that each is about."""
    is_merged: bool = False


class LearningCurves:
    """Reads one line's replicas at a time, and keeps only their averages."""

    def __init__(
        self,
        measurements: Measurements,
        lines: dict[Place, list[Unit]],
        *,
        most_points: int,
        wants: Callable[[Reporter, str], bool],
        is_log_x: bool = False,
    ) -> None:
        self._measurements, self._most_points, self._is_log_x = measurements, most_points, is_log_x
        self._drafts: dict[tuple[Reporter, str], _Draft] = {}
        self._seen: dict[tuple[Reporter, str], None] = {}
        self.texts: dict[str, str] = {}
        """What logs have only text for, with an example."""
        self.problems: dict[str, Reporter] = {}
        """Each task whose curves could not be read, with the file and the cause."""
        for (reporter, title, label), units in lines.items():
            read = {unit: read_curves(unit) for unit in units}
            for unit, own in read.items():
                self.texts |= own.texts
                if own.problem:
                    self.problems[f"{unit}: {own.problem}"] = reporter
            for key in dict.fromkeys(key for own in read.values() for key in own.by_metric):
                self._seen[reporter, key] = None
                if wants(reporter, key):
                    draft = self._drafts.setdefault((reporter, key), _Draft(Chart("", key)))
                    self._add(draft, title, label, read)

    @property
    def names(self) -> dict[tuple[Reporter, str], str]:
        """Of every curve, wanted or not. One that two stages have is named STAGE.KEY."""
        uses = Counter(key for _, key in self._seen)
        return {(r, key): f"{r}.{key}" if uses[key] > 1 else key for r, key in self._seen}

    def charts(self) -> dict[str, Chart]:
        names = self.names
        return {names[which]: self._finished(draft) for which, draft in self._drafts.items()}

    def _add(self, draft: _Draft, title: str, label: str, read: dict[Unit, Curves]) -> None:
        key, code = draft.chart.y_label, self._measurements.plan.code
        curves = {unit: own.by_metric[key] for unit, own in read.items() if key in own.by_metric}
        line, is_merged = average(
            list(curves.values()), len(read), self._most_points, is_log_x=self._is_log_x
        )
        draft.chart.panels.setdefault(title, {})[label] = line
        draft.is_merged |= is_merged
        for unit, own in read.items():
            remarks = [] if unit.state == "done" else [f"Not done ({unit.state})"]
            remarks += ["Outdated"] if unit in code.outdated else []
            if unit in curves:
                draft.step_names[own.step_name] = None
                if not np.all(abs(curves[unit].values) < DIVERGED):
                    remarks.append("NaN or infinite at some steps, which are left out")
            elif unit.state == "done" and not own.problem:
                remarks.append("Without this curve")
            for remark in remarks:
                draft.remarks[remark].append(str(unit))

    def _finished(self, draft: _Draft) -> Chart:
        chart = draft.chart
        chart.x_label, chart.is_log_x = " or ".join(draft.step_names), self._is_log_x
        chart.notes = [f"{remark}: {abridge(tasks)}." for remark, tasks in draft.remarks.items()]
        if draft.is_merged:
            chart.notes.append(f"Steps are averaged in {self._most_points:,} intervals.")
        return chart


def learning_chart(
    measurements: Measurements, typed: str, runs: Sequence[Run], *, is_log_x: bool = False
) -> Chart:
    curves = LearningCurves(
        measurements,
        replicas_by_line(measurements, runs),
        most_points=500,
        wants=lambda reporter, key: typed in (key, f"{reporter}.{key}"),
        is_log_x=is_log_x,
    )
    if not (charts := curves.charts()):
        absence = f'no task has a curve of "{typed}"; {_remedy(measurements, typed, curves)}'
        raise UserError("\n".join(map(printable, [absence, *unread_note(curves.problems)])))
    if len(charts) > 1 and typed not in charts:
        raise UserError(f'several stages have "{typed}"; write one of: {abridge(charts, 8)}')
    name = typed if typed in charts else next(iter(charts))
    drawn = {reporter for (reporter, _), own in curves.names.items() if own == name}
    charts[name].notes += unread_note([p for p, r in curves.problems.items() if r in drawn])
    return charts[name]


def unread_note(problems: Collection[str]) -> list[str]:
    return [f"Not read: {abridge(problems)}."] if problems else []


def _remedy(measurements: Measurements, typed: str, curves: LearningCurves) -> str:
    if (text := curves.texts.get(typed)) is not None:
        hint = "; add it to report.metric to read it as a number" * is_number(as_metric(text))
        return f'it is logged as text, like "{text:.40}"{hint}'
    if typed in measurements.metrics and typed not in measurements.awaited:
        return "to draw its final value against a parameter, add --x PARAMETER"
    if known := list(curves.names.values()):
        return suggest(typed, known)
    return "wait for one to log it, or name the log in its stage, like curves: log.jsonl"
