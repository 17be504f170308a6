"""Welch's confidence interval, without the 100 MB of SciPy."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from expgrid.report.measurements import Sample

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(96)


class Difference(NamedTuple):
    value: float
    interval: tuple[float, float] | None
    """None unless both sides have two replicas or more."""


def welch_margin(first: Sample, second: Sample, confidence: float) -> float | None:
    """Half the width of the interval around the difference of two means."""
    if first.std is None or second.std is None:
        return None
    errors = [first.std / math.sqrt(len(first.values)), second.std / math.sqrt(len(second.values))]
    if (error := math.hypot(*errors)) in (0, math.inf):
        return error
    degrees = 1 / sum(
        (part / error) ** 4 / (len(sample.values) - 1)
        for part, sample in zip(errors, (first, second), strict=True)
    )
    return t_critical(confidence, degrees) * error


@lru_cache
def t_critical(confidence: float, degrees: float) -> float:
    """The t for which Student's distribution has this much of its mass between -t and t.

    With t = sqrt(degrees) tan(angle), the density is a power of cos(angle). Its integral is
    concave, so Newton's method climbs from 0 to the answer without overshooting.
    """
    scale = 2 * math.exp(math.lgamma((degrees + 1) / 2) - math.lgamma(degrees / 2))
    scale /= math.sqrt(math.pi)
    angle, step = 0.0, math.inf
    while step > 1e-12:
        heights = np.cos(angle * (_NODES + 1) / 2) ** (degrees - 1)
        mass = scale * angle / 2 * float(_WEIGHTS @ heights)
        step = (confidence - mass) / (scale * math.cos(angle) ** (degrees - 1))
        angle += step
    return math.sqrt(degrees) * math.tan(angle)
