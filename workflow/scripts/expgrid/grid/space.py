"""The values that `tune` may give one parameter: a list, or a range of numbers."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from expgrid.errors import suggest
from expgrid.grid.values import Value
from expgrid.yamlfile.fields import as_list, as_text
from expgrid.yamlfile.scalars import as_number

SCALES = ("range", "log", "int")
_DIGITS = 3
_LARGEST = 1e15


@dataclass(frozen=True)
class Choices:
    values: Sequence[Value]

    def __str__(self) -> str:
        return ", ".join(" ".join(map(as_text, as_list(value))) for value in self.values)

    @property
    def size(self) -> float:
        return len(self.values)

    def at(self, share: float) -> Value:
        return self.values[int(share * len(self.values))]

    def holds(self, value: Value) -> bool:
        return value in self.values

    def as_typed(self, value: Value) -> Value:
        """Quotes matter to some commands, and a stored value has lost them."""
        return self.values[self.values.index(value)]


@dataclass(frozen=True)
class Range:
    scale: str
    low: float
    high: float

    def __str__(self) -> str:
        kinds = {"range": "uniform", "log": "log-uniform", "int": "whole numbers"}
        return f"{kinds[self.scale]} from {self.low} to {self.high}"

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.scale == "int" else math.inf

    @property
    def values(self) -> list[Value]:
        """Of whole numbers."""
        return [str(number) for number in range(int(self.low), int(self.high) + 1)]

    def at(self, share: float) -> Value:
        """Rounding may take it just outside."""
        if self.scale == "int":
            return str(int(self.low) + int(share * self.size))
        if self.scale == "log":
            number = math.exp((1 - share) * math.log(self.low) + share * math.log(self.high))
            return repr(float(f"{number:.{_DIGITS}g}"))
        decimals = _DIGITS - math.ceil(math.log10(width := self.high - self.low))
        return repr(round(self.low + share * width, decimals) + 0.0)  # never -0.0

    def holds(self, value: Value) -> bool:
        number = number_in(value)
        is_fit = isinstance(number, int) or self.scale != "int"
        return number is not None and is_fit and self.low <= number <= self.high

    def as_typed(self, value: Value) -> Value:
        return value

    def share_below(self, number: float) -> float:
        scaled = math.log if self.scale == "log" else float
        return (scaled(number) - scaled(self.low)) / (scaled(self.high) - scaled(self.low))


Dimension = Choices | Range
Space = Mapping[str, Dimension]


def size_of(space: Space) -> float:
    return math.prod(float(dimension.size) for dimension in space.values())


def number_in(value: Value) -> float | None:
    return as_number(value) if isinstance(value, str) else None


def read_range(typed: dict[str, Any]) -> Range:
    if len(typed) != 1:
        raise ValueError("write one range, like {log: [1e-5, 1e-1]}, or a list of values")
    ((scale, ends),) = typed.items()
    if scale not in SCALES:
        raise ValueError(f'unknown kind of range "{scale}"; {suggest(scale, SCALES)}')
    numbers = list(map(number_in, ends)) if isinstance(ends, list) else []
    low, high = numbers if len(numbers) == 2 else (None, None)
    if low is None or high is None or not -_LARGEST < low < high < _LARGEST:
        raise ValueError(f"give two numbers, the lower one first, like {{{scale}: [1, 4]}}")
    if scale == "log" and low <= 0:
        raise ValueError("a log range cannot reach zero; start it at a small number, or use range")
    if scale == "int" and not (isinstance(low, int) and isinstance(high, int)):
        raise ValueError("an int range has whole numbers at its ends; else use range")
    return Range(scale, low, high)
