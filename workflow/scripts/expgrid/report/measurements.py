"""What each run measured: the names of the metrics, their values, and samples of replicas."""

from __future__ import annotations

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from expgrid.errors import UserError, abridge, suggest
from expgrid.grid.runs import Run
from expgrid.grid.stages import CompiledStage
from expgrid.plan.inventory import State
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.report.endings import troubled_sources
from expgrid.report.lineage import Differences, Lineage, Lineages
from expgrid.report.metrics import Metric, is_number, read_metrics
from expgrid.report.states import worst

RUN_COLUMNS = ("run", "experiment", "variant", "replica", "state", "note")
SUMMARY_COLUMNS = ("metric", "mean", "std", "n", "expected", "note")


class Reporter(NamedTuple):
    """One of a run's tasks: that of a stage, or one of the copies of a worker stage."""

    stage: str
    copy: int | None = None

    def __str__(self) -> str:
        return self.stage if self.copy is None else f"{self.stage}.{self.copy}"


@dataclass
class Sample:
    """One metric over some runs. Only finite numbers are among its values."""

    expected: int
    runs: list[Run] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    """Why the others have no value: their state, or NaN, infinite, missing or malformed."""
    lineages: set[Lineage] = field(default_factory=set)
    differences: Differences = field(default_factory=Differences)
    """Between its replicas."""
    outdated: set[str] = field(default_factory=set)
    """The files that have changed since."""
    mixed: set[str] = field(default_factory=set)
    """The files and packages that changed between the slices of a task."""
    troubled: set[str] = field(default_factory=set)
    """The tasks that crashed, were killed or saved nothing after their last warning."""

    @cached_property
    def mean(self) -> float | None:
        if len(set(self.values)) < 2:  # exactly, so that the deviation is 0
            return self.values[0] if self.values else None
        try:
            return statistics.fmean(self.values)
        except OverflowError:  # a loss that has diverged
            return statistics.mean(self.values)

    @property
    def std(self) -> float | None:
        if self.mean is None or len(self.values) < 2:
            return None
        deviations = (value - self.mean for value in self.values)
        return math.hypot(*deviations) / math.sqrt(len(self.values) - 1)

    @property
    def note(self) -> str:
        notes = [f"{n} {flaw}" for flaw, n in self.left_out.items()]
        remarks = {
            "outdated": sorted(self.outdated),
            "replicas ran different scripts": self.differences.files,
            "replicas ran different releases": self.differences.packages,
            "slices ran different code": sorted(self.mixed),
            "may not have saved after the warning": sorted(self.troubled),
        }
        notes += [f"{words}: {', '.join(names)}" for words, names in remarks.items() if names]
        return "; ".join(notes)


class Measurements:
    def __init__(self, plan: Plan, remark: str | None = None) -> None:
        """`remark` is for every table to carry."""
        self.plan, self.grid, self.remark = plan, plan.grid, remark
        self.units_of = _units_by_run(plan)
        self._measured = {
            unit: read_metrics(unit) for unit in plan.units if _standing(unit) == "done"
        }
        self.lineages = Lineages(plan)
        self._troubled = troubled_sources(plan.units)
        taken = {*RUN_COLUMNS, *SUMMARY_COLUMNS}
        self.axes = {a: f"axis.{a}" if a in taken else a for a in sorted(self.grid.file.axes)}
        """The column of each axis."""
        self._keys = self._reported_keys()
        self.metrics = self._name_metrics(self._keys)
        """For each metric's name, who reports it and its key there."""
        self.awaited = self.grid.file.report.metric
        """The grid's main metric, while nothing has reported it. Tables show it with n = 0."""
        if self.awaited and not self._candidates(self.awaited):
            self._keys[self._likely_reporter(self.awaited)].append(self.awaited)
            self.metrics = self._name_metrics(self._keys)
        else:
            self.awaited = None

    def find(self, typed: str, where: str) -> str:
        """The name of the metric that a user means. STAGE.KEY always works."""
        if len(names := self._candidates(typed)) == 1:
            return names[0]
        if names:
            problem = f'several stages report "{typed}"; write one of: {abridge(names, 8)}'
        else:
            known = [name for name in self.metrics if name != self.awaited]
            remedy = suggest(typed, known) if known else "nor any other metric, so far"
            problem = f'no finished task reports "{typed}"; {remedy}'
        raise UserError(f"{where}: {problem}")

    def value(self, run: Run, metric: str) -> Metric | None:
        reporter, key = self.metrics[metric]
        unit = self.units_of[run].get(reporter)
        return self._measured[unit].values.get(key) if unit in self._measured else None

    @cached_property
    def numeric(self) -> list[str]:
        """The metrics that are not just text, such as the path of the best checkpoint."""
        return [metric for metric in self.metrics if not self._is_text(metric)]

    def sample(self, metric: str, runs: Iterable[Run]) -> Sample:
        reporter = self.metrics[metric][0]
        # A task that several runs share is one measurement, not several.
        by_unit: dict[Unit, Run] = {}
        for run in runs:
            if unit := self.units_of[run].get(reporter):
                by_unit.setdefault(unit, run)
        sample = Sample(len(by_unit))
        for unit, run in by_unit.items():
            if is_number(value := self.value(run, metric)):
                sample.runs.append(run)
                sample.values.append(float(value))
                sample.lineages.add(self.lineages.of(unit))
                sample.outdated.update(self.plan.code.outdated.get(unit, ()))
                sample.mixed.update(self.lineages.between_any_slices(unit))
                sample.troubled.update(self._troubled.get(unit, ()))
            else:
                sample.left_out[self._flaw(unit, value)] += 1
        if len(sample.lineages) > 1:
            sample.differences = self.lineages.among(sample.lineages)
        return sample

    def gaps(self, reporter: Reporter, unit: Unit) -> str:
        """What a finished task should have reported, and has not."""
        if (measured := self._measured.get(unit)) is None:
            return ""
        expected = self._keys[reporter]
        if self.grid.stages[reporter.stage].own:  # another command may report other things
            expected = [key for key in expected if key in self._keys_by_form[unit.task.stage]]
        missing = [key for key in expected if key not in measured.values]
        return measured.problem or (f"{abridge(missing)} missing" if missing else "")

    @cached_property
    def _keys_by_form(self) -> dict[CompiledStage, set[str]]:
        keys: dict[CompiledStage, set[str]] = defaultdict(set)
        for unit, measured in self._measured.items():
            patterns = unit.task.stage.settings.metrics
            keys[unit.task.stage].update(measured.values)
            keys[unit.task.stage].update(patterns if isinstance(patterns, dict) else ())
        return keys

    def _reported_keys(self) -> dict[Reporter, list[str]]:
        keys: dict[Reporter, set[str]] = defaultdict(set)
        for units in self.units_of.values():
            for reporter, unit in units.items():
                keys[reporter].update(self._measured[unit].values if unit in self._measured else ())
        for reporter, own in keys.items():
            own.update(self._patterns(reporter))
        return {reporter: sorted(own) for reporter, own in keys.items()}

    def _patterns(self, reporter: Reporter) -> set[str]:
        """The keys that it finds in standard output, in any experiment."""
        settings = (form.settings.metrics for form in self.grid.stages[reporter.stage].in_use)
        return {key for own in settings if isinstance(own, dict) for key in own}

    def _name_metrics(self, keys: dict[Reporter, list[str]]) -> dict[str, tuple[Reporter, str]]:
        pairs = [(reporter, key) for reporter, own in keys.items() for key in own]
        uses = Counter([*(key for _, key in pairs), *RUN_COLUMNS, *self.axes.values()])
        # A key like train.loss, reported by eval, must not pass for the loss of train.
        uses.update(f"{reporter}.{key}" for reporter, key in pairs)
        return {f"{r}.{key}" if uses[key] > 1 else key: (r, key) for r, key in pairs}

    def _candidates(self, typed: str) -> list[str]:
        if typed in self.metrics:
            return [typed]
        return [name for name, (r, key) in self.metrics.items() if typed in (key, f"{r}.{key}")]

    def _likely_reporter(self, metric: str) -> Reporter:
        def likelihood(reporter: Reporter) -> tuple[bool, bool, int]:
            is_named = metric.startswith(f"{reporter}.")
            return is_named, reporter.copy is None, len(self.grid.stages[reporter.stage].per)

        return max(reversed(self._keys), key=likelihood)

    def _is_text(self, metric: str) -> bool:
        reporter, key = self.metrics[metric]
        if key in self._patterns(reporter) or {metric, key} & {self.grid.file.report.metric}:
            return False  # the user expects a number, and should see that it is malformed
        values = (self.value(run, metric) for run in self.grid.runs)
        kinds = {isinstance(value, str) for value in values if value not in (None, "null")}
        return kinds == {True}

    def _flaw(self, unit: Unit, value: Metric | None) -> str:
        if unit not in self._measured:
            return _standing(unit)
        if value is None:
            return "malformed" if self._measured[unit].is_malformed else "missing"
        if isinstance(value, str):
            return "missing" if value == "null" else "malformed"
        return "NaN" if math.isnan(value) else "infinite"


def _standing(unit: Unit) -> State:
    """A worker that its trainer's failure has stopped is done, but its figures are partial."""
    if unit.state == "done" and unit.trainers:
        return worst(trainer.state for trainer in unit.trainers)
    return unit.state


def _units_by_run(plan: Plan) -> dict[Run, dict[Reporter, Unit]]:
    by_stage: dict[str, dict[Run, list[Unit]]] = {stage: {} for stage in plan.grid.stages}
    for task in plan.grid.tasks:
        unit, units_of = plan.unit(task), by_stage[task.stage.name]
        for run in task.runs:
            units_of.setdefault(run, []).append(unit)
    by_run: dict[Run, dict[Reporter, Unit]] = {run: {} for run in plan.grid.runs}
    for stage, units_of in by_stage.items():
        most = max(map(len, units_of.values()), default=0)
        reporters = [Reporter(stage, copy if most > 1 else None) for copy in range(most)]
        for run, units in units_of.items():
            by_run[run].update(zip(reporters, units, strict=False))
    return by_run
