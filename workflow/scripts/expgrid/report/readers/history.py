"""The logs of all of a task's slices, joined: one value for each metric and step."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import PurePath

from expgrid.errors import suggest
from expgrid.report.readers.content import Column, Log, Metric, is_number
from expgrid.report.readers.files import Unreadable, read_file

Series = dict[float, Metric]
"""By step."""


@dataclass
class History:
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
            steps = {row: at for row, at in columns.pop(step, {}).items() if is_number(at)}
        else:
            rows, counter = sorted(set().union(*columns.values())), f"{stream}/{log.prefix}"
            steps = dict(zip(rows, count(self._rows[counter] + 1)))
            self._rows[counter] += len(rows)
        for name, column in columns.items():
            self._series[log.prefix + name].setdefault(stream, {}).update(_by_step(column, steps))

    def series(self) -> dict[str, Series]:
        """A metric that several streams hold is named after each, like validation.loss."""
        return {
            f"{stream}.{name}" if stream and len(streams) > 1 else name: series
            for name, streams in self._series.items()
            for stream, series in streams.items()
        }


def read_history(
    folder: str,
    names: Sequence[str],
    *,
    most_mib: int,
    step: str | None = None,
    is_done: bool = True,
    only_logs: bool = False,
) -> History:
    """Of files in the order of their age. Any of their slices may have been killed at any byte."""
    history = History()
    for name, stream in zip(names, _streams(names), strict=True):
        is_last_word = is_done and name == names[-1]
        try:
            content = read_file(folder, name, most_mib=most_mib, is_whole=is_last_word)
        except Unreadable as error:
            if is_last_word or not error.is_cut_short:
                raise
            continue
        history.is_torn = content.is_torn
        logs = content.logs if only_logs else content.as_logs()
        for log in _having(step, logs, name) if step else logs:
            history.add(log, stream, step)
    return history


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


def _by_step(column: Column, steps: dict[int, float]) -> Iterable[tuple[float, Metric]]:
    """A row with no step has that of the latest row with one."""
    if column.keys() <= steps.keys():
        return zip(map(steps.__getitem__, column), column.values(), strict=True)
    rows = list(steps)
    latest = ((bisect_right(rows, row), value) for row, value in column.items())
    return ((steps[rows[index - 1]], value) for index, value in latest if index)
