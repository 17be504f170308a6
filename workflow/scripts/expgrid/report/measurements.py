"""What each run measured: the names of the metrics, and their values."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from expgrid.errors import UserError, abridge, suggest
from expgrid.grid.load import Grid
from expgrid.grid.runs import Run
from expgrid.grid.stages import CompiledStage
from expgrid.plan.inventory import State
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.report.endings import troubled_sources
from expgrid.report.lineage import Lineages
from expgrid.report.metrics import Metric, read_metrics
from expgrid.report.states import worst
from expgrid.report.text import printable

RUN_COLUMNS = ("run", "experiment", "variant", "replica", "state", "note")
SUMMARY_COLUMNS = ("metric", "mean", "std", "n", "expected", "note")
CHOSEN = "chosen"
"""One more column of the summary, in a grid with searches."""


class Reporter(NamedTuple):
    """One of a run's tasks: that of a stage, or one of the copies of a worker stage."""

    stage: str
    copy: int | None = None

    def __str__(self) -> str:
        return self.stage if self.copy is None else f"{self.stage}.{self.copy}"


class Measurements:
    def __init__(self, plan: Plan, remark: str | None = None) -> None:
        """`remark` is for every table to carry."""
        self.plan, self.grid, self.remark = plan, plan.grid, remark
        self.units_of = units_by_run(plan)
        self._measured = {u: read_metrics(u) for u in plan.units if _standing(u) == "done"}
        self.lineages = Lineages(plan)
        self.troubled = troubled_sources(plan.units)
        self.unread = {
            unit: f"{unit}: {own.problem}"
            for unit, own in self._measured.items()
            if own.problem and not own.values
        }
        """The finished tasks whose metrics could not be read, each with the file and the cause."""
        self.axes = axis_columns(self.grid)
        self._keys = self._reported_keys()
        self.metrics = self._name_metrics(self._keys)
        """For each metric's name, who reports it and its key there."""
        self.awaited = [name for name in self.grid.file.report.names if not self.candidates(name)]
        """The grid's metrics that nothing has reported yet. Tables show them with n = 0."""
        for name in dict.fromkeys(self.awaited):
            self._keys[self._likely_reporter(name)].append(name)
        self.metrics = self._name_metrics(self._keys)

    def find(self, typed: str, where: str) -> str:
        """The name of the metric that a user means. STAGE.KEY always works."""
        if len(names := self.candidates(typed)) == 1:
            return names[0]
        if names:
            problem = f'several stages report "{typed}"; write one of: {abridge(names, 8)}'
        else:
            known = [name for name in self.metrics if name not in self.awaited]
            remedy = suggest(typed, known) if known else "nor any other metric, so far"
            problem = f'no finished task reports "{typed}"; {remedy}'
        raise UserError(f"{where}: {problem}" if names else self.with_causes(f"{where}: {problem}"))

    def candidates(self, typed: str) -> list[str]:
        if typed in self.metrics:
            return [typed]
        return [name for name, (r, key) in self.metrics.items() if typed in (key, f"{r}.{key}")]

    def with_causes(self, absence: str) -> str:
        """A message that some metric is absent, followed by what could not be read."""
        causes = abridge(map(printable, self.unread.values()))
        return f"{absence}\nNot read: {causes}." if causes else absence

    def value(self, run: Run, metric: str) -> Metric | None:
        reporter, key = self.metrics[metric]
        unit = self.units_of[run].get(reporter)
        return self._measured[unit].values.get(key) if unit in self._measured else None

    @cached_property
    def numeric(self) -> list[str]:
        """The metrics that are not just text, such as the path of the best checkpoint."""
        return [metric for metric in self.metrics if not self._is_text(metric)]

    def flaw(self, unit: Unit, value: Metric | None) -> str:
        """Why it is not a finite number."""
        if unit not in self._measured:
            return _standing(unit)
        if value is None:
            return "malformed" if self._measured[unit].is_malformed else "missing"
        if isinstance(value, str):
            return "missing" if value == "null" else "malformed"
        return "NaN" if math.isnan(value) else "infinite"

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

    def _likely_reporter(self, metric: str) -> Reporter:
        def likelihood(reporter: Reporter) -> tuple[bool, bool, int]:
            is_named = metric.startswith(f"{reporter}.")
            return is_named, reporter.copy is None, len(self.grid.stages[reporter.stage].per)

        return max(reversed(self._keys), key=likelihood)

    def _is_text(self, metric: str) -> bool:
        reporter, key = self.metrics[metric]
        if key in self._patterns(reporter) or {metric, key} & {*self.grid.file.report.names}:
            return False  # the user expects a number, and should see that it is malformed
        values = (self.value(run, metric) for run in self.grid.runs)
        kinds = {isinstance(value, str) for value in values if value not in (None, "null")}
        return kinds == {True}


def _standing(unit: Unit) -> State:
    """A worker that its trainer's failure has stopped is done, but its figures are partial."""
    if unit.state == "done" and unit.trainers:
        return worst(trainer.state for trainer in unit.trainers)
    return unit.state


def axis_columns(grid: Grid, further: Iterable[str] = ()) -> dict[str, str]:
    """The column of each axis, beside those of runs, of the summary and any further ones."""
    taken = {*RUN_COLUMNS, *SUMMARY_COLUMNS, *further, *[CHOSEN] * bool(grid.file.tunes)}
    return {axis: f"axis.{axis}" if axis in taken else axis for axis in sorted(grid.file.axes)}


def units_by_run(plan: Plan) -> dict[Run, dict[Reporter, Unit]]:
    by_stage: dict[str, dict[Run, list[Unit]]] = {stage: {} for stage in plan.grid.stages}
    for task in plan.grid.tasks:
        unit, units_of = plan.unit(task), by_stage[task.stage.name]
        for run in task.runs:
            units_of.setdefault(run, []).append(unit)
    by_run: dict[Run, dict[Reporter, Unit]] = {
        run: {} for run in (*plan.grid.runs, *plan.grid.trials)
    }
    for stage, units_of in by_stage.items():
        most = max(map(len, units_of.values()), default=0)
        reporters = [Reporter(stage, copy if most > 1 else None) for copy in range(most)]
        for run, units in units_of.items():
            by_run[run].update(zip(reporters, units, strict=False))
    return by_run
