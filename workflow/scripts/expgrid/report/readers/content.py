"""What every format is read into: single values, and logs of rows."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeGuard

Metric = float | int | str
"""Text is a value that is not a number. It is shown, and never averaged."""
Column = dict[int, Metric]
"""The cells that are not empty, by the number of their row, in that order."""

STEP_NAMES = (
    *("step", "global_step", "trainer/global_step", "_step"),
    *("iteration", "iter", "update", "epoch"),
)
NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_NUMBER = re.compile(NUMBER, re.I | re.A)


class CutShort(ValueError):
    """The file is empty or ends too early, as it may while it is being written."""


@dataclass(slots=True)
class Log:
    columns: dict[str, Column]
    prefix: str = ""
    """For the names of its metrics."""

    def last_values(self) -> dict[str, Metric]:
        return {
            self.prefix + name: next(reversed(column.values()))
            for name, column in self.columns.items()
        }

    def step_name(self) -> str | None:
        known = {name.lower(): name for name in reversed(self.columns)}
        step = next((known[name] for name in STEP_NAMES if name in known), None)
        epoch = known.get("epoch")
        return epoch if step and epoch and self._restarts_with(step, epoch) else step

    def _restarts_with(self, step: str, epoch: str) -> bool:
        """A resumed slice also goes back in steps, but not into a later epoch."""
        steps, epochs = self.columns[step], self.columns[epoch]
        try:
            pairs = [(float(at), float(epochs[row])) for row, at in steps.items() if row in epochs]
        except ValueError:
            return False
        return any(new[0] < old[0] and new[1] > old[1] for old, new in pairwise(pairs))


@dataclass(slots=True)
class Content:
    values: dict[str, Metric] = field(default_factory=dict)
    logs: list[Log] = field(default_factory=list)
    is_torn: bool = False
    """Its last row is half written, and left out."""

    def last_values(self) -> dict[str, Metric]:
        last = {name: value for log in self.logs for name, value in log.last_values().items()}
        return last | self.values

    def as_logs(self) -> list[Log]:
        """A log that has one row so far looks like a file of single values."""
        return self.logs or [Log({name: {0: value} for name, value in self.values.items()})]


def as_metric(text: str) -> Metric:
    text = text.strip()
    if not _NUMBER.fullmatch(text):
        return text
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 16 else float(text)


def as_number(value: Metric) -> Metric:
    """For a value that is meant as a number, though it may be in quotes."""
    return as_metric(value) if isinstance(value, str) else value


def is_number(value: Metric | None) -> TypeGuard[float]:
    return isinstance(value, int | float) and math.isfinite(value)
