"""The runs, their summary and the tasks as DataFrames."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import pandas as pd

from expgrid.grid.runs import Run
from expgrid.grid.tasks import Task
from expgrid.plan.plan import Plan
from expgrid.report.measurements import Measurements
from expgrid.report.metrics import as_metric
from expgrid.report.overview.usage import gpu_hours, spans
from expgrid.report.results import run_columns, summary_table
from expgrid.report.samples import metric_columns
from expgrid.report.status import status_rows
from expgrid.report.text import encodable
from expgrid.report.trials import trial_columns
from expgrid.yamlfile.scalars import Quoted

_SUMMARY_TYPES = {"mean": "float64", "std": "float64", "n": "int64", "expected": "int64"}
_TRIAL_TYPES = {
    **dict.fromkeys(("trial", "rung"), "int64"),
    **dict.fromkeys(("score", "hours", "gpu_hours"), "float64"),
    **dict.fromkeys(("is_kept", "is_winner"), "bool"),
}


def runs_frame(measurements: Measurements) -> pd.DataFrame:
    numbers = metric_columns(measurements, measurements.numeric, measurements.grid.runs)
    texts = {"experiment", "variant", "state", "run", "note"}
    texts.update(measurements.axes.values(), measurements.metrics)
    columns = {}
    for name, cells in run_columns(measurements).items():
        if name in numbers:
            columns[encodable(name)] = numbers[name]
        else:
            is_text = name in texts or _is_meant_as_text(cells, measurements.grid.runs)
            columns[encodable(name)] = _text(cells) if is_text else _parameter(cells)
    return pd.DataFrame(columns)


def summary_frame(measurements: Measurements) -> pd.DataFrame:
    header, rows = summary_table(measurements)
    columns = {name: [row[i] for row in rows] for i, name in enumerate(header)}
    return pd.DataFrame(
        {
            name: pd.Series(own, dtype=_SUMMARY_TYPES[name])
            if name in _SUMMARY_TYPES
            else _text(own)
            for name, own in columns.items()
        }
    )


def tasks_frame(plan: Plan) -> pd.DataFrame:
    tasks = plan.grid.tasks
    status, units = status_rows(plan, tasks), list(map(plan.unit, tasks))
    attempts = [list(spans(unit.stored)) for unit in units]
    # Tasks of one version share an execution, which a sum over the rows must count once.
    paid = [own if u.task is t else [] for own, u, t in zip(attempts, units, tasks, strict=True)]
    ended = [u.history[-1].ended if u.history and not u.is_live else None for u in units]

    def shown(key: str) -> pd.Series:
        return _text(row[key] for row in status)

    columns = {
        **{key: shown(key) for key in ("task", "stage", "name", "state", "reason", "detail")},
        "folder": pd.Series([row["dir"] for row in status], dtype=object),
        "attempts": pd.Series([row["attempts"] for row in status]),
        "started": _times(own[0].start if own else None for own in attempts),
        "ended": _times(ended),
        "hours": pd.Series([sum(span.seconds for span in own) / 3600 for own in paid]),
        "host": shown("host"),
        "gpu_hours": pd.Series(map(gpu_hours, paid)),
        "outdated": pd.Series([_is_outdated(plan, task) for task in tasks], dtype="boolean"),
        "changed": _text(", ".join(row["outdated"]) for row in status),
        "version": shown("version"),
    }
    return pd.DataFrame(columns)


def trials_frame(plan: Plan) -> pd.DataFrame:
    columns, parameters = trial_columns(plan)

    def series(name: str, cells: list[object]) -> pd.Series:
        if name in _TRIAL_TYPES:
            return pd.Series(cells, dtype=_TRIAL_TYPES[name])
        return _parameter(cells) if name in parameters else _text(cells)

    return pd.DataFrame({encodable(name): series(name, own) for name, own in columns.items()})


def _is_outdated(plan: Plan, task: Task) -> bool | None:
    """None where files to check it against are not here."""
    if (unit := plan.unit(task)) in plan.code.outdated:
        return True
    return None if unit.state == "done" and plan.absent else False


def _is_meant_as_text(cells: Sequence[object], runs: Sequence[Run]) -> bool:
    """Some are in quotes, or one experiment compares two that are one number, as 1.1 and 1.10."""
    values = {(run.experiment, str(cell)) for run, cell in zip(runs, cells, strict=True)}
    numbers = {(experiment, as_metric(text)) for experiment, text in values}
    return len(numbers) < len(values) or any(isinstance(cell, Quoted) for cell in cells)


def _parameter(cells: Sequence[object]) -> pd.Series:
    numbers = [None if cell is None else as_metric(str(cell)) for cell in cells]
    present = [number for number in numbers if number is not None]
    if any(isinstance(number, str) or number != number for number in present):  # nan is a language
        return _text(cells)
    if not all(str(cell).strip().lstrip("+-").isdigit() for cell in cells if cell is not None):
        return pd.Series(numbers, dtype="float64")
    if any(abs(float(number)) >= 2**63 for number in present):  # a float would round it
        return _text(cells)
    whole = [None if cell is None else int(str(cell)) for cell in cells]
    return pd.Series(pd.array(whole, dtype="Int64" if None in whole else "int64"))


def _text(cells: Iterable[object]) -> pd.Series:
    texts = [None if cell is None else encodable(str(cell)) for cell in cells]
    return pd.Series(texts, dtype=pd.Series([""]).dtype)  # object, or str from pandas 3


def _times(seconds: Iterable[float | None]) -> pd.Series:
    return pd.to_datetime(pd.Series(seconds, dtype=float), unit="s", utc=True)
