"""The logs of all of a task's slices, joined: one value for each metric and step."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from operator import itemgetter
from pathlib import PurePath

from expgrid.errors import suggest
from expgrid.plan.unit import Unit
from expgrid.report.readers.content import Column, Log, Metric, as_number, is_number
from expgrid.report.readers.files import Unreadable, by_numbers, read_file

Series = dict[float, Metric]
"""By step."""


@dataclass
class History:
    is_resumed: bool = False
    """The task had several attempts, so the last may have ended before an earlier one did."""
    step_name: str | None = None
    """The column that gave the steps. With none, rows are counted from 1."""
    is_torn: bool = False
    """The newest file ends in half a row."""
    _rows: Counter[str] = field(default_factory=Counter)
    """How many each stream has had."""
    _series: dict[str, dict[str, Series]] = field(default_factory=lambda: defaultdict(dict))
    """By metric, and by the stream that it was logged in."""

    def add(self, log: Log, stream: str = "", step: str | None = None) -> None:
        """Later rows, and later logs of a stream, replace what was written for their steps."""
        columns = dict(log.columns)
        steps: dict[int, float]
        if step := step or log.step_name():
            self.step_name = step
            cells = columns.pop(step, {}).items()
            steps = {row: at for row, cell in cells if is_number(at := as_number(cell))}
        else:
            rows, counter = sorted(set().union(*columns.values())), f"{stream}/{log.prefix}"
            steps = dict(zip(rows, count(self._rows[counter] + 1)))
            self._rows[counter] += len(rows)
        for name, column in columns.items():
            series = self._series[log.prefix + name].setdefault(stream, {})
            series.update(points := _by_step(column, steps))
            if self.is_resumed:
                _drop_lost_steps(series, points)

    def series(self) -> dict[str, Series]:
        """A metric that several streams hold is named after each, like validation.loss."""
        return {
            f"{stream}.{name}" if stream and len(streams) > 1 else name: series
            for name, streams in self._series.items()
            for stream, series in streams.items()
        }


def read_history(
    unit: Unit,
    names: Sequence[str],
    *,
    most_mib: int,
    step: str | None = None,
    only_logs: bool = False,
) -> History:
    """Of files in the order of their age. Any of their slices may have been killed at any byte."""
    streams = _streams(names)
    history = History(len(unit.history) > 1 and _is_order_certain(names, streams))
    for name, stream in zip(names, streams, strict=True):
        is_last_word = unit.state == "done" and name == names[-1]
        try:
            content = read_file(unit.execution.out, name, most_mib=most_mib, is_whole=is_last_word)
        except Unreadable as error:
            if is_last_word or not error.is_cut_short:
                raise
            continue
        history.is_torn = content.is_torn
        logs = content.logs if only_logs else content.as_logs()
        for log in _having(step, logs, name) if step else logs:
            history.add(log, stream, step)
    return history


def _drop_lost_steps(series: Series, newest: list[tuple[float, Metric]]) -> None:
    """Those beyond its end are of a training that was never saved.

    A lone step back is no new start: Lightning logs a separate validation at step 0.
    """
    last_steps = (step for step, _ in reversed(newest))
    end = next(last_steps, 0)
    if next((step for step in last_steps if step != end), end) < end:
        for step in [step for step in series if step > end]:
            del series[step]


def _is_order_certain(names: Sequence[str], streams: Sequence[str]) -> bool:
    """Whether ages and names agree. A fresh copy's ages are arbitrary."""
    files = list(zip(streams, map(by_numbers, names), strict=True))
    return sorted(files, key=itemgetter(0)) == sorted(files)


def _having(column: str, logs: list[Log], name: str) -> list[Log]:
    known = [known for log in logs for known in log.columns]
    if known and column not in known:
        raise Unreadable(f'{name} has no column "{column}"; {suggest(column, known)}')
    return [log for log in logs if column in log.columns]


def _streams(names: Sequence[str]) -> list[str]:
    """For each file, what sets it apart, if that is more than a number or a date.

    version_0/metrics.csv and version_1/metrics.csv are slices of one log, whereas
    train/events.out.tfevents.17 and validation/events.out.tfevents.17 are two logs.
    """
    paths = [PurePath(name) for name in names]
    words = [
        [word for word in (*path.parent.parts, *path.name.split(".")[:1]) if _is_word(word)]
        for path in paths
    ]
    shared = set.intersection(*map(set, words)) if words else set()
    return [".".join(word for word in own if word not in shared) for own in words]


def _is_word(text: str) -> bool:
    return not re.search(r"\d", text)


def _by_step(column: Column, steps: dict[int, float]) -> list[tuple[float, Metric]]:
    """A row with no step has that of the latest row with one."""
    if column.keys() <= steps.keys():
        return list(zip(map(steps.__getitem__, column), column.values(), strict=True))
    rows = list(steps)
    latest = ((bisect_right(rows, row), value) for row, value in column.items())
    return [(steps[rows[index - 1]], value) for index, value in latest if index]
