"""The one place where means and deviations are computed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd


class Figures(NamedTuple):
    mean: float | None = None
    std: float | None = None
    """The sample standard deviation, which takes two values."""


def aggregate(numbers: pd.DataFrame, groups: Sequence[int]) -> dict[int, list[Figures]]:
    """For each group of rows, the figures of each column's finite numbers."""
    finite, keys = numbers.where(np.isfinite(numbers)), np.asarray(groups, dtype=int)
    # A diverged loss would overflow when it is squared. Dividing by a power of two is exact.
    scales = np.ldexp(0.5, np.frexp(finite.abs().groupby(keys).max().to_numpy())[1])
    present, positions = np.unique(keys, return_inverse=True)
    scaled = (finite / scales[positions]).groupby(keys)
    # Rounding must not make the mean of equal values differ from them.
    means = np.clip(scaled.mean().to_numpy(), scaled.min().to_numpy(), scaled.max().to_numpy())
    with np.errstate(over="ignore"):
        columns = (_listed(own * scales) for own in (means, scaled.std().to_numpy()))
        by_group = zip(present.tolist(), *columns, strict=True)
    return {group: list(map(Figures, mean, std)) for group, mean, std in by_group}


def figures_of(lists: Sequence[Sequence[float]]) -> list[Figures]:
    numbers = pd.DataFrame([value for own in lists for value in own], columns=[0], dtype=float)
    found = aggregate(numbers, [group for group, own in enumerate(lists) for _ in own])
    return [found[group][0] if own else Figures() for group, own in enumerate(lists)]


def _listed(array: np.ndarray) -> list[list[float | None]]:
    return [[None if value != value else value for value in row] for row in array.tolist()]
