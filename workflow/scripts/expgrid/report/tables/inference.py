"""Whether a difference is more than chance: Welch's interval, a paired test, Holm's correction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from expgrid.report.aggregation import Figures
from expgrid.report.samples import Sample


class Difference(NamedTuple):
    value: float
    interval: tuple[float, float] | None
    """None unless both sides have two replicas or more."""


class PairedTest(NamedTuple):
    """Student's, two-sided."""

    pairs: int
    difference: Difference
    p: float
    p_holm: float = math.nan


def welch(first: Sample, second: Sample, gap: float, confidence: float) -> Difference:
    """`gap` is the difference of their means."""
    if first.std is None or second.std is None:
        return Difference(gap, None)
    errors = [first.std / math.sqrt(len(first.values)), second.std / math.sqrt(len(second.values))]
    if (error := math.hypot(*errors)) in (0, math.inf):
        return Difference(gap, (gap - error, gap + error))
    degrees = 1 / sum(
        (part / error) ** 4 / (len(sample.values) - 1)
        for part, sample in zip(errors, (first, second), strict=True)
    )
    return _with_interval(gap, error, degrees, confidence)


def paired_test(gaps: Figures, pairs: int, confidence: float) -> PairedTest | None:
    """`gaps` are the figures of the differences within pairs. It takes two pairs."""
    from scipy.special import stdtr  # only a table with a baseline waits for this import

    if gaps.mean is None or gaps.std is None:
        return None
    error = gaps.std / math.sqrt(pairs)
    t = abs(gaps.mean) / error if error else math.inf if gaps.mean else 0
    difference = _with_interval(gaps.mean, error, pairs - 1, confidence)
    return PairedTest(pairs, difference, 2 * float(stdtr(pairs - 1, -t)))


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, position in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[position])
        adjusted[position] = min(highest, 1.0)
    return adjusted


def _with_interval(gap: float, error: float, degrees: float, confidence: float) -> Difference:
    from scipy.special import stdtrit

    margin = float(stdtrit(degrees, (1 + confidence) / 2)) * error
    return Difference(gap, (gap - margin, gap + margin))
