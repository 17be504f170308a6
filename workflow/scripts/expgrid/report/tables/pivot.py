"""The numbers of a table: models by axis values, with their averages and differences."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from expgrid.errors import UserError, suggest
from expgrid.grid.runs import Run
from expgrid.report.lineage import Differences
from expgrid.report.measurements import Measurements, Sample
from expgrid.report.tables.intervals import Difference, welch_margin
from expgrid.report.tables.request import Request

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

    def column(self, column: Column) -> dict[str, Cell]:
        return {model: row[column] for model, row in self.cells.items() if column in row}


class Pivot:
    def __init__(self, measurements: Measurements, request: Request, runs: Sequence[Run]) -> None:
        self._measurements, self.request = measurements, request
        self.across = request.axes[-1] if request.axes else None
        self.remark = measurements.remark
        self.compared: list[Sample] = []
        """Those of its cells, and those by which variants were picked."""
        groups = self._group(runs)
        self.models = list(dict.fromkeys(model for _, model, _ in groups))
        present = {value for _, _, value in groups}
        self.values = [v for v in self._axis_values(self.across) if v in present]
        blocks: dict[tuple[str, ...], Block] = {}
        for (point, model, value), variants in groups.items():
            block = blocks.setdefault(point, Block(point))
            block.cells.setdefault(model, {})[value] = self._cell(variants)
        self.blocks = list(blocks.values())
        for block in self.blocks:
            _add_average(block)
        if request.baseline is not None:
            self._compare(request.baseline, runs)

    @property
    def columns(self) -> list[Column]:
        return [*self.values, *([None] if any(block.averaged for block in self.blocks) else [])]

    @property
    def differences(self) -> Differences:
        lineages = {lineage for sample in self.compared for lineage in sample.lineages}
        return self._measurements.lineages.among(lineages)

    def cells(self) -> Iterator[tuple[str, Cell]]:
        """Each but the averages, with a name like mlp.es."""
        for block in self.blocks:
            for model, row in block.cells.items():
                for value, cell in row.items():
                    if value is not None:
                        yield ".".join(filter(None, (model, *block.point, value))), cell

    def _axis_values(self, axis: str | None) -> list[str]:
        return self._measurements.grid.file.axes[axis] if axis else [""]

    def _group(
        self, runs: Sequence[Run]
    ) -> dict[tuple[tuple[str, ...], str, str], dict[str, list[Run]]]:
        """The runs of each variant, by block, model and column."""
        request, measurements = self.request, self._measurements
        reporter = measurements.metrics[request.metric][0]
        stage = measurements.grid.stages[reporter.stage]
        groups: dict[tuple[tuple[str, ...], str, str], dict[str, list[Run]]] = defaultdict(dict)
        for run in runs:
            if not (form := stage.of(run.experiment)) or reporter not in measurements.units_of[run]:
                continue
            model = variant = form.experiment or "all"
            if "experiment" in form.per:
                model, variant = run.experiment if request.select_on else run.variant, run.variant
            *point, value = [run.axes[axis] for axis in request.axes] or [""]
            groups[tuple(point), model, value].setdefault(variant, []).append(run)
        return groups

    def _cell(self, variants: dict[str, list[Run]]) -> Cell:
        runs = next(iter(variants.values()))
        is_swept = bool(self._measurements.grid.file.experiments[runs[0].experiment].sweep)
        picked, is_provisional = None, False
        if len(variants) > 1:
            picked, is_provisional = self._pick(variants)
            runs = variants[picked] if picked else runs
        elif self.request.select_on and is_swept and runs[0].variant in variants:
            picked = runs[0].variant  # the others are excluded here
        sample = self._measurements.sample(self.request.metric, runs)
        self.compared.append(sample)
        if is_provisional and not picked:  # never fall back on the reported metric
            sample = Sample(sample.expected, left_out=sample.left_out)
        return Cell(sample, sample.mean, len(sample.values), picked, is_provisional)

    def _pick(self, variants: dict[str, list[Run]]) -> tuple[str | None, bool]:
        """The best variant, of equals the first, and whether results are still missing."""
        criterion = self.request.select_on
        if criterion is None or criterion.metric is None:
            return None, True
        samples = {
            variant: self._measurements.sample(criterion.metric, runs)
            for variant, runs in variants.items()
        }
        self.compared += samples.values()
        sign = 1 if criterion.lower_is_better else -1
        losses = {v: sign * s.mean for v, s in samples.items() if s.mean is not None}
        best = min(losses, key=losses.__getitem__, default=None)
        return best, best is None or any(sample.left_out for sample in samples.values())

    def _compare(self, baseline: str, runs: Sequence[Run]) -> None:
        if baseline not in self.models:
            remedy = suggest(baseline, self.models)
            if self.request.select_on and any(run.variant == baseline for run in runs):
                remedy = "name its experiment, or add --all-variants"
            raise UserError(f'--baseline: "{baseline}" is not in the table; {remedy}')
        for block in self.blocks:
            for column, base in block.cells.get(baseline, {}).items():
                for cell in block.column(column).values():
                    if cell is not base and cell.mean is not None and base.mean is not None:
                        gap = cell.mean - base.mean
                        margin = welch_margin(cell.sample, base.sample, self.request.confidence)
                        interval = None if margin is None else (gap - margin, gap + margin)
                        cell.difference = Difference(gap, interval)


def _add_average(block: Block) -> None:
    """Only if every model has results for the same values: others would not be comparable."""
    covered = {
        model: {value: cell for value, cell in row.items() if cell.n}
        for model, row in block.cells.items()
    }
    first, *others = covered.values()
    if len(first) > 1 and all(other.keys() == first.keys() for other in others):
        block.averaged = len(first)
        for model, cells in covered.items():
            block.cells[model][None] = _average(list(cells.values()))


def _average(cells: list[Cell]) -> Cell:
    """Its spread is that of each replica's own average.

    That is right also where cells are not independent, as when one model has many test sets.
    """
    sample = Sample(max(cell.sample.expected for cell in cells))
    if len({tuple(run.replica for run in cell.sample.runs) for cell in cells}) == 1:
        by_replica = zip(*(cell.sample.values for cell in cells), strict=True)
        sample.values = [statistics.mean(values) for values in by_replica]
    for own in (cell.sample for cell in cells):
        sample.outdated |= own.outdated
        sample.mixed |= own.mixed
    differences = [cell.sample.differences for cell in cells]
    sample.differences = Differences(
        tuple(sorted({path for own in differences for path in own.files})),
        tuple(sorted({package for own in differences for package in own.packages})),
    )
    return Cell(
        sample,
        mean=statistics.mean(cell.mean for cell in cells if cell.mean is not None),
        n=min(cell.n for cell in cells),
        is_provisional=any(cell.is_provisional for cell in cells),
    )
