"""The numbers of a table: models by axis values, with their averages and differences."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from expgrid.errors import UserError, suggest
from expgrid.grid.runs import Run
from expgrid.report.code_lines import absence_line
from expgrid.report.lineage import Differences
from expgrid.report.measurements import Measurements
from expgrid.report.samples import Sample, take_samples
from expgrid.report.searches import searches_among
from expgrid.report.tables.cells import Block, Cell, Column, add_averages
from expgrid.report.tables.comparison import add_differences, add_paired_tests
from expgrid.report.tables.request import Request


class Place(NamedTuple):
    point: tuple[str, ...]
    model: str
    value: str

    def __str__(self) -> str:
        return ".".join(filter(None, (self.model, *self.point, self.value)))


class _Pick(NamedTuple):
    variant: str | None = None
    is_provisional: bool = False
    diverged: int = 0


_Groups = dict[Place, dict[str, list[Run]]]
"""The runs of each variant, at each place."""


class Pivot:
    def __init__(self, measurements: Measurements, request: Request, runs: Sequence[Run]) -> None:
        self._measurements, self.request = measurements, request
        self.across = request.axes[-1] if request.axes else None
        self.remark = measurements.remark
        self.absence = absence_line(measurements.plan)
        self.searches = searches_among(measurements.plan, set(runs))
        self.is_tuned_on = any(
            request.metric in measurements.candidates(own.tune.metric_name) for own in self.searches
        )
        self.compared: list[Sample] = []
        """Those of its cells, and those by which variants were picked."""
        self.passed_over: list[str] = []
        """The variants whose mean was better than the pick's, without their diverged replicas."""
        groups = self._group(runs)
        self.models = list(dict.fromkeys(place.model for place in groups))
        present = {place.value for place in groups}
        self.values = [v for v in self._axis_values(self.across) if v in present]
        blocks: dict[tuple[str, ...], Block] = {}
        for place, cell in self._cells(groups):
            block = blocks.setdefault(place.point, Block(place.point))
            block.cells.setdefault(place.model, {})[place.value] = cell
        self.blocks = list(blocks.values())
        add_averages(self.blocks)
        if request.baseline is not None:
            self._check_baseline(request.baseline, runs)
            add_differences(self.blocks, request.baseline, request.confidence)
            add_paired_tests(self.blocks, request.confidence)

    @property
    def model_kind(self) -> str:
        return "experiment" if self.request.select_on else "variant"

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
                        yield str(Place(block.point, model, value)), cell

    def _axis_values(self, axis: str | None) -> list[str]:
        return self._measurements.grid.file.axes[axis] if axis else [""]

    def _group(self, runs: Sequence[Run]) -> _Groups:
        request, measurements = self.request, self._measurements
        reporter = measurements.metrics[request.metric][0]
        stage = measurements.grid.stages[reporter.stage]
        groups: _Groups = defaultdict(dict)
        for run in runs:
            if not (form := stage.of(run.experiment)) or reporter not in measurements.units_of[run]:
                continue
            model = variant = form.experiment or "all"
            if "experiment" in form.per:
                model, variant = run.experiment if request.select_on else run.variant, run.variant
            *point, value = [run.axes[axis] for axis in request.axes] or [""]
            groups[Place(tuple(point), model, value)].setdefault(variant, []).append(run)
        return groups

    def _cells(self, groups: _Groups) -> Iterator[tuple[Place, Cell]]:
        picks, metric = self._picks(groups), self.request.metric
        shown = [own[picks[place].variant or next(iter(own))] for place, own in groups.items()]
        samples = take_samples(self._measurements, [metric], shown)[metric]
        self.compared += samples
        for place, sample in zip(groups, samples, strict=True):
            variant, is_provisional, diverged = picks[place]
            if is_provisional and not variant:  # never fall back on the reported metric
                sample = Sample(sample.expected, left_out=sample.left_out)
            n, diverged = len(sample.values), max(diverged, sample.diverged)
            yield place, Cell(sample, sample.mean, n, variant, is_provisional, diverged)

    def _picks(self, groups: _Groups) -> dict[Place, _Pick]:
        criterion = self.request.select_on
        contested = {place: variants for place, variants in groups.items() if len(variants) > 1}
        picks = {
            place: _Pick(is_provisional=True) if place in contested else self._sole_pick(variants)
            for place, variants in groups.items()
        }
        if contested and criterion and (metric := criterion.metric):
            rivals = [runs for variants in contested.values() for runs in variants.values()]
            samples = take_samples(self._measurements, [metric], rivals)[metric]
            self.compared += samples
            remaining = iter(samples)
            for place, variants in contested.items():
                own = {variant: next(remaining) for variant in variants}
                picks[place] = self._best(place, own, criterion.lower_is_better)
        return picks

    def _sole_pick(self, variants: dict[str, list[Run]]) -> _Pick:
        """A sweep's variant counts as picked where the others are excluded."""
        run = next(iter(variants.values()))[0]
        is_swept = self._measurements.grid.file.experiments[run.experiment].sweep
        is_picked = self.request.select_on and is_swept and run.variant in variants
        return _Pick(run.variant if is_picked else None)

    def _best(self, place: Place, samples: dict[str, Sample], lower_is_better: bool) -> _Pick:
        """The best mean, of equals the first, among the variants that diverged least often."""
        sign = 1 if lower_is_better else -1
        losses = {v: sign * own.mean for v, own in samples.items() if own.mean is not None}
        if not losses:
            return _Pick(is_provisional=True, diverged=min(s.diverged for s in samples.values()))
        best = min(losses, key=lambda variant: (samples[variant].diverged, losses[variant]))
        better = (variant for variant, loss in losses.items() if loss < losses[best])
        self.passed_over += (str(place._replace(model=variant)) for variant in better)
        is_provisional = any(own.left_out.total() > own.diverged for own in samples.values())
        return _Pick(best, is_provisional, samples[best].diverged)

    def _check_baseline(self, baseline: str, runs: Sequence[Run]) -> None:
        if baseline not in self.models:
            remedy = suggest(baseline, self.models)
            if self.request.select_on and any(run.variant == baseline for run in runs):
                remedy = "name its experiment, or add --all-variants"
            table = f"the table of {self.request.metric}"
            raise UserError(f'--baseline: "{baseline}" is not in {table}; {remedy}')
