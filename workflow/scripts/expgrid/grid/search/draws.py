"""The values that trials get. They are stored, so that no upgrade of SciPy changes them."""

from __future__ import annotations

import itertools
import random
import time
from collections.abc import Iterable, Iterator

from msgspec import Struct, structs

from expgrid.grid.search.ledger import Ledger
from expgrid.grid.space import Choices, Space, size_of
from expgrid.grid.values import Value
from expgrid.store.folder import Store

Point = dict[str, Value]

_BATCH = 256
_MOST_DRAWS_PER_TRIAL = 64


class _Drawn(Struct):
    experiment: str
    space: dict[str, str]
    fixed: Point
    """The other parameters, any of which may join the space later."""
    points: list[Point]
    time: float
    is_whole: bool = False
    """These are all that its space has, so their order is not that of draws."""


class Draws:
    def __init__(self, store: Store) -> None:
        self._ledger = Ledger(f"{store.results}/store/.draws", _Drawn)

    def pin(self) -> None:
        self._ledger.pin()

    def points(self, experiment: str, space: Space, fixed: Point, trials: int) -> list[Point]:
        """Fewer than `trials` if rounding leaves no more that differ."""
        is_whole = trials >= size_of(space)
        described = {key: _described(space, key) for key in space}
        stored = sorted(self._ledger.entries, key=lambda drawn: drawn.time)
        # An experiment that was renamed finds its draws by their space.
        earlier = [drawn for drawn in stored if drawn.experiment == experiment]
        earlier = earlier or [drawn for drawn in stored if drawn.space == described]
        if not is_whole:  # the first of a whole space would lie in one corner of it
            earlier = [
                drawn for drawn in earlier if not (drawn.is_whole and drawn.space == described)
            ]
            earlier = [_shuffled(drawn) if drawn.is_whole else drawn for drawn in earlier]
        alike = [drawn for drawn in earlier if drawn.space == described]
        # The oldest counts, so that merging with a younger folder changes nothing.
        enough = [drawn for drawn in alike if len(drawn.points) >= trials]
        kept = (
            point
            for drawn in enough[:1] or [*reversed(alike), *reversed(earlier)]
            for point in _inside(drawn, space, fixed)
        )
        if is_whole:
            points = _all(space, first=kept)
        else:
            points = _first_distinct(itertools.chain(kept, _sobol(space, trials)), trials)
        if len(points) == trials and not (enough and enough[0].experiment == experiment):
            self._ledger.add(_Drawn(experiment, described, fixed, points, time.time(), is_whole))
        return points


def _described(space: Space, key: str) -> str:
    """The order of a list does not make another space."""
    dimension = space[key]
    is_list = isinstance(dimension, Choices)
    return ", ".join(sorted(map(str, dimension.values))) if is_list else str(dimension)


def _inside(drawn: _Drawn, space: Space, fixed: Point) -> Iterator[Point]:
    """A parameter that has left the space must be fixed at the value that the point had."""
    for point in drawn.points:
        values = drawn.fixed | point
        is_held = all(key in values and space[key].holds(values[key]) for key in space)
        if is_held and all(fixed.get(key, ...) == point[key] for key in point.keys() - space):
            yield {key: dimension.as_typed(values[key]) for key, dimension in space.items()}


def _shuffled(drawn: _Drawn) -> _Drawn:
    return structs.replace(drawn, points=random.Random(0).sample(drawn.points, len(drawn.points)))


def _all(space: Space, first: Iterable[Point]) -> list[Point]:
    """Earlier points keep their order, since that decides ties."""
    rows = itertools.product(*(dimension.values for dimension in space.values()))
    points = {repr(own): own for own in (dict(zip(space, row, strict=True)) for row in rows)}
    earlier = [points.pop(key) for key in map(repr, first) if key in points]
    return [*earlier, *points.values()]


def _sobol(space: Space, trials: int) -> Iterator[Point]:
    from scipy.stats import qmc  # it takes a while to import

    sequence, keys = qmc.Sobol(len(space), seed=0), sorted(space)
    for _ in range(1 + trials * _MOST_DRAWS_PER_TRIAL // _BATCH):
        for row in sequence.random(_BATCH).tolist():
            shares = dict(zip(keys, row, strict=True))
            point = {key: dimension.at(shares[key]) for key, dimension in space.items()}
            if all(space[key].holds(value) for key, value in point.items()):
                yield point


def _first_distinct(points: Iterable[Point], most: int) -> list[Point]:
    distinct: dict[str, Point] = {}
    for point in points:
        distinct.setdefault(repr(point), point)
        if len(distinct) == most:  # without asking for another, which might import SciPy
            break
    return list(distinct.values())
