"""The geometry of the heat map and of the panels of replicas. The templates draw them."""

from __future__ import annotations

from typing import NamedTuple

from expgrid.report.tables.cells import Cell
from expgrid.report.tables.layout import Layout
from expgrid.report.tables.pivot import Pivot
from expgrid.report.tables.sections import Section
from expgrid.report.text import printable, shorten

_OUTLYING = 0.03  # of the cells at either end, which would leave the others all one colour
_WIDEST_LABEL = 22


class HeatMap(NamedTuple):
    section: Section
    low: float
    high: float
    lower_is_better: bool
    ends: tuple[str, str]
    """The values of the palest and of the darkest colour."""

    def depth(self, mean: float) -> float:
        """From 0 to 1, the best."""
        depth = _fraction(mean, self.low, self.high)
        return round(1 - depth if self.lower_is_better else depth, 3)


class Point(NamedTuple):
    x: float
    """In percent of the panel's width."""
    title: str


class Strip(NamedTuple):
    label: str
    mean: Point | None
    points: list[Point]


class Panel(NamedTuple):
    title: str
    ends: tuple[str, str]
    strips: list[Strip]


def heat_map(pivot: Pivot, layout: Layout) -> HeatMap | None:
    if not (means := sorted(cell.mean for _, cell in pivot.cells() if cell.mean is not None)):
        return None
    skipped = int(_OUTLYING * len(means))
    low, high = means[skipped], means[-1 - skipped]
    is_lower = bool(pivot.request.lower_is_better)
    lowest = "≤ " * bool(skipped) + layout.number(low)
    highest = "≥ " * bool(skipped) + layout.number(high)
    ends = (highest, lowest) if is_lower else (lowest, highest)
    return HeatMap(layout.results(), low, high, is_lower, ends)


def replica_panels(pivot: Pivot, layout: Layout) -> list[Panel]:
    """One for each axis value that has results, with a scale of its own."""
    panels = []
    for block in pivot.blocks:
        for value in pivot.values:
            cells = block.column(value)
            if any(cell.n for cell in cells.values()):
                title = " · ".join(filter(None, (*block.point, value))) or pivot.request.metric
                panels.append(_panel(printable(title), cells, layout))
    return panels


def _panel(title: str, cells: dict[str, Cell], layout: Layout) -> Panel:
    values = [value for cell in cells.values() for value in cell.sample.values]
    low, high = min(values), max(values)

    def point(value: float, name: str) -> Point:
        return Point(round(100 * _fraction(value, low, high), 1), f"{name}: {layout.number(value)}")

    strips = []
    for model, cell in cells.items():
        replicas = zip(cell.sample.runs, cell.sample.values, strict=True)
        strips.append(
            Strip(
                shorten(printable(model), _WIDEST_LABEL),
                None if cell.mean is None else point(cell.mean, "mean"),
                [point(value, run.name) for run, value in replicas],
            )
        )
    return Panel(title, (layout.number(low), layout.number(high)), strips)


def _fraction(value: float, low: float, high: float) -> float:
    width = high / 2 - low / 2  # halved, since a diverged loss may be near the largest float
    return min(max((value / 2 - low / 2) / width, 0), 1) if width else 0.5
