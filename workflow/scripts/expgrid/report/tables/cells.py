"""The cells of a table, in blocks, and their averages."""

from __future__ import annotations

from dataclasses import dataclass, field

from expgrid.report.aggregation import figures_of
from expgrid.report.lineage import Differences
from expgrid.report.samples import Sample
from expgrid.report.tables.inference import Difference, PairedTest

Column = str | None
"""A value of the axis that is spread out, or None for the average across them."""


@dataclass
class Cell:
    sample: Sample
    mean: float | None
    n: int
    """For an average, that of its least complete cell."""
    picked: str | None = None
    """The variant, where there was a choice."""
    is_provisional: bool = False
    """Whether results that are still missing could change that choice."""
    diverged: int = 0
    """The replicas that its mean leaves out for being NaN or infinite, or that of its pick does."""
    difference: Difference | None = None

    @property
    def is_complete(self) -> bool:
        return self.n == self.sample.expected


@dataclass
class Block:
    """The cells at one value of each of the other axes. An excluded cell is absent."""

    point: tuple[str, ...]
    cells: dict[str, dict[Column, Cell]] = field(default_factory=dict)
    """By model: a variant, or an experiment where variants are picked."""
    averaged: int = 0
    """How many values the average covers, if there is one."""
    tests: dict[str, PairedTest] = field(default_factory=dict)
    """Of each model against the baseline."""

    def column(self, column: Column) -> dict[str, Cell]:
        return {model: row[column] for model, row in self.cells.items() if column in row}


def add_averages(blocks: list[Block]) -> None:
    """The spread is that of each replica's own average.

    That is right also where cells are not independent, as when one model has many test sets.
    """
    rows = []
    for block in blocks:
        for model, cells in _comparable(block).items():
            block.averaged = len(cells)
            rows.append((block.cells[model], cells, _by_replica(cells)))
    if not rows:
        return
    means = figures_of([[c.mean for c in cells if c.mean is not None] for _, cells, _ in rows])
    of_replicas = iter(figures_of([values for _, _, replicas in rows for values in replicas]))
    averages = [[next(of_replicas).mean or 0.0 for _ in replicas] for _, _, replicas in rows]
    spreads = figures_of(averages)
    for (row, cells, _), mean, values, spread in zip(rows, means, averages, spreads, strict=True):
        sample = _pooled([cell.sample for cell in cells])
        sample.values, sample.mean, sample.std = values, mean.mean, spread.std
        row[None] = Cell(
            sample,
            mean.mean,
            n=min(cell.n for cell in cells),
            is_provisional=any(cell.is_provisional for cell in cells),
            diverged=sum(cell.diverged for cell in row.values()),
        )


def _comparable(block: Block) -> dict[str, list[Cell]]:
    """Each model's cells to average. None unless all have results for the same values."""
    covered = {
        model: {value: cell for value, cell in row.items() if cell.n}
        for model, row in block.cells.items()
    }
    first, *others = covered.values()
    if len(first) > 1 and all(other.keys() == first.keys() for other in others):
        return {model: list(cells.values()) for model, cells in covered.items()}
    return {}


def _by_replica(cells: list[Cell]) -> list[tuple[float, ...]]:
    """Empty unless the cells have the same replicas."""
    if len({tuple(run.replica for run in cell.sample.runs) for cell in cells}) > 1:
        return []
    return list(zip(*(cell.sample.values for cell in cells), strict=True))


def _pooled(samples: list[Sample]) -> Sample:
    return Sample(
        max(own.expected for own in samples),
        outdated={path for own in samples for path in own.outdated},
        mixed={name for own in samples for name in own.mixed},
        troubled={name for own in samples for name in own.troubled},
        differences=Differences(
            tuple(sorted({path for own in samples for path in own.differences.files})),
            tuple(sorted({name for own in samples for name in own.differences.packages})),
        ),
    )
