"""Read how a task's metrics went over its steps, whether it has finished or not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from expgrid.grid.metric_sources import CurvesFile, file_of
from expgrid.plan.unit import Unit
from expgrid.report.metrics import numeric_keys
from expgrid.report.readers.content import Log, as_number, is_number
from expgrid.report.readers.files import Unreadable, matches
from expgrid.report.readers.history import History, Series, read_history
from expgrid.report.readers.standard_output import output_log

Numbers = NDArray[np.float64]

_MOST_MIB = 512


class Curve(NamedTuple):
    steps: Numbers
    """Rising, each once."""
    values: Numbers


@dataclass
class Curves:
    """Of one task."""

    by_metric: dict[str, Curve] = field(default_factory=dict)
    step_name: str = "step"
    """What the log calls its steps, such as epoch."""
    texts: dict[str, str] = field(default_factory=dict)
    """What the log has only text for, with its first value."""
    problem: str = ""
    """Why some or all are absent, with the name of the file."""


def read_curves(unit: Unit) -> Curves:
    """From its stage's `curves`; if that is unset, from its `metrics` file, where that is a log."""
    if not unit.history:
        return Curves()
    source = unit.task.stage.settings.curves
    try:
        if source is None:
            history = _from_metrics_file(unit)
        elif isinstance(source, CurvesFile):
            history = _from_files(unit, source)
        else:
            history = _from_patterns(unit, source)
    except Unreadable as error:
        return Curves(problem=str(error))
    except OSError as error:
        return Curves(problem=f"stdout.log cannot be read ({error.strerror})")
    series = history.series()
    for key in numeric_keys(unit) & series.keys():
        series[key] = {step: as_number(value) for step, value in series[key].items()}
    curves = Curves(dict(_numeric(series)), history.step_name or "step")
    texts = {key: own for key, own in series.items() if own and key not in curves.by_metric}
    curves.texts = {key: str(next(iter(own.values()))) for key, own in texts.items()}
    if isinstance(source, dict) and texts:
        key, text = next(iter(curves.texts.items()))
        curves.problem = _no_number(key, text)
    elif source and unit.state == "done" and not curves.by_metric:
        curves.problem = f"{file_of(source) or 'standard output'} holds no series of numbers"
    return curves


def _no_number(key: str, text: object) -> str:
    return f'the pattern for {key} finds "{text!s:.40}" in standard output, which is no number'


def _from_metrics_file(unit: Unit) -> History:
    pattern = file_of(unit.task.stage.settings.metrics)
    names = matches(unit, pattern) if pattern else []
    return read_history(unit, names, most_mib=_MOST_MIB, only_logs=True)


def _from_files(unit: Unit, source: CurvesFile) -> History:
    if not (names := matches(unit, source.file)) and unit.state == "done":
        raise Unreadable(f"{source.file.removeprefix('{dir}/')} is missing")
    return read_history(unit, names, most_mib=_MOST_MIB, step=source.step)


def _from_patterns(unit: Unit, patterns: dict[str, str]) -> History:
    history, log = History(is_resumed=len(unit.history) > 1), output_log(unit, patterns)
    if step := log.step_name() or Log({name: {} for name in patterns}).step_name():
        if (steps := log.columns.get(step, {}).values()) and not any(map(is_number, steps)):
            raise Unreadable(_no_number(step, next(iter(steps))))
        history.add(log, step=step)
    else:  # each metric's matches are counted by themselves
        for name, column in log.columns.items():
            history.add(Log({"": column}, prefix=name))
    return history


def _numeric(every: dict[str, Series]) -> Iterator[tuple[str, Curve]]:
    for name, series in every.items():
        if str in set(map(type, series.values())):
            series = {step: value for step, value in series.items() if not isinstance(value, str)}
        if series:
            steps, values = (np.fromiter(part, float) for part in (series, series.values()))
            order = np.argsort(steps, kind="stable")
            yield name, Curve(steps[order], values[order])
