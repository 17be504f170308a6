"""The mean and deviation of curves that need not have the same steps."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from expgrid.report.curves import Curve, Numbers
from expgrid.report.plots.chart import DIVERGED, Line


def average(
    curves: Sequence[Curve], expected: int, most_points: int, *, is_log_x: bool = False
) -> tuple[Line, bool]:
    """Also tells whether steps were merged, to keep to `most_points`.

    A replica counts between its first and last step, interpolated where it logged nothing.
    """
    curves = [Curve(c.steps, np.where(abs(c.values) < DIVERGED, c.values, np.nan)) for c in curves]
    x = np.unique(np.concatenate([curve.steps for curve in curves]))
    if is_merged := len(x) > most_points:
        edges = _edges(x, most_points, is_log_x)
        centres = _bin_means(edges, x, x)
        curves = [_binned(curve, edges, centres) for curve in curves]
        x = centres[~np.isnan(centres)]
    values = np.ma.masked_invalid([np.interp(x, *c, left=np.nan, right=np.nan) for c in curves])
    mean, std = values.mean(axis=0), values.std(axis=0, ddof=1)
    line = Line(x, mean.filled(np.nan), std.filled(np.nan), values.count(axis=0), expected)
    return line, is_merged


def _edges(x: Numbers, bins: int, is_log: bool) -> Numbers:
    """Those between the bins."""
    if is_log and x[-1] > 0:
        return np.geomspace(x[x > 0][0], x[-1], bins + 1)[1:-1]
    return np.linspace(x[0], x[-1], bins + 1)[1:-1]


def _bin_means(edges: Numbers, steps: Numbers, values: Numbers) -> Numbers:
    bins, size = np.searchsorted(edges, steps), len(edges) + 1
    with np.errstate(invalid="ignore"):
        return np.bincount(bins, values, size) / np.bincount(bins, minlength=size)


def _binned(curve: Curve, edges: Numbers, centres: Numbers) -> Curve:
    used = np.unique(np.searchsorted(edges, curve.steps))
    return Curve(centres[used], _bin_means(edges, *curve)[used])
