"""What a plot shows, whoever draws it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from expgrid.grid.runs import Run
from expgrid.report.curves import Numbers
from expgrid.report.metrics import as_metric, is_number

# Okabe and Ito's palette, less its yellow, which is lost on white.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2))
_MARKERS = "osD^vPX<>"
MOST_LINES = len(_COLOURS) * len(_DASHES)
DIVERGED = 1e150
"""Larger values count as infinite: their squares would be."""


class Style(NamedTuple):
    """Neighbours differ in all three, so that none is told by its colour alone."""

    colour: str
    dashes: tuple[float, ...]
    marker: str


@dataclass
class Line:
    x: Numbers
    """Empty for a level: one mean that holds at every x."""
    mean: Numbers
    std: Numbers
    counts: NDArray[np.int64]
    """How many replicas each mean is of."""
    expected: int

    @property
    def is_complete(self) -> NDArray[np.bool_]:
        return self.counts >= self.expected


@dataclass
class Chart:
    x_label: str
    y_label: str
    panels: dict[str, dict[str, Line]] = field(default_factory=dict)
    """By title, the lines by label."""
    notes: list[str] = field(default_factory=list)
    is_sweep: bool = False
    """Each x is a measurement of its own, with a marker and an error bar."""
    is_scatter: bool = False
    """Of a sweep whose points differ in other ways too, so that no line joins them."""
    ticks: dict[float, str] = field(default_factory=dict)
    """Of a sweep: its values, as they were typed."""
    is_categorical: bool = False
    """They are not numbers, and stand at 0, 1, 2..."""
    is_log_x: bool = False

    def lines(self) -> list[Line]:
        return [line for lines in self.panels.values() for line in lines.values()]

    def styles(self) -> dict[str, Style]:
        labels = dict.fromkeys(label for lines in self.panels.values() for label in lines)
        styles = map(Style, cycle(_COLOURS), cycle(_DASHES), cycle(_MARKERS))
        return dict(zip(labels, styles, strict=False))

    def spread(self) -> str:
        """In words."""
        counts = sorted({line.expected for line in self.lines()})
        if counts[-1] == 1:
            return ""
        how_many = counts[0] if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
        return f"mean ± sd over {how_many} replicas"

    def has_gaps(self) -> bool:
        return any(np.any(~line.is_complete & (line.counts > 0)) for line in self.lines())


def panel_title(run: Run, axes: Iterable[str]) -> str:
    """A number says nothing without the name of its axis."""
    values = ((axis, run.axes[axis]) for axis in axes)
    return ", ".join(f"{a} = {v}" if is_number(as_metric(v)) else v for a, v in values)


def spans_of(flags: Sequence[bool] | NDArray[np.bool_]) -> list[slice]:
    """Where they are true."""
    edges = np.flatnonzero(np.diff(np.r_[False, flags, False]))
    return [slice(start, end) for start, end in edges.reshape(-1, 2)]
