"""What was run: the grid's shape, the values that were tried and chosen, and the seeds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from expgrid.grid.runs import Run, sweep_keys, value_text
from expgrid.quantities import count
from expgrid.report.measurements import Measurements
from expgrid.report.methods.document import Part
from expgrid.report.results import parameters
from expgrid.report.tables.cells import Cell
from expgrid.report.tables.pivot import Pivot

_NO_SEED = "with no seed on record"


class Design:
    def __init__(self, measurements: Measurements, runs: Sequence[Run]) -> None:
        self._measurements, self._grid, self._runs = measurements, measurements.grid, runs
        self._params = dict(zip(self._grid.runs, parameters(measurements), strict=True))
        self._by_experiment: dict[str, list[Run]] = defaultdict(list)
        for run in runs:
            self._by_experiment[run.experiment].append(run)

    def shape(self) -> Part:
        variants = {run.variant for run in self._runs}
        size = (
            f"The grid has {count(len(self._runs), 'run')}, of {count(len(variants), 'variant')} "
            f"in {count(len(self._by_experiment), 'experiment')}."
        )
        lines = [f"experiments: {_listed(self._by_experiment)}"]
        for axis in self._grid.file.axes:
            lines.append(f"{axis}: {_listed(run.axes[axis] for run in self._runs)}")
        part = Part("Design")
        part.add_list(size, [*lines, f"stages: {_listed(self._grid.stages)}"])
        return part

    def values(self, pivot: Pivot | None) -> Part:
        """`pivot` is the main table, if it picks variants."""
        part = Part("Values tried and chosen")
        for experiment, runs in self._by_experiment.items():
            tried = list(filter(self._has_started, runs))
            planned, begun = (len({run.variant for run in own}) for own in (runs, tried))
            share = f"{begun:,} of " * (begun < planned) + count(planned, "variant")
            lead = f"In {experiment}, {share} {'was' if begun == 1 else 'were'} tried"
            if lines := list(self._tried(experiment, tried)):
                part.add_list(f"{lead}:", lines)
            else:
                part.blocks.append(f"{lead}.")
        if pivot and pivot.request.select_on and (choices := list(self._choices(pivot))):
            metric, is_lower = pivot.request.select_on
            rule = f"the {'lowest' if is_lower else 'highest'} mean {metric} over replicas"
            part.add_list(f"Values were chosen by {rule}:", choices)
            if pivot.passed_over:
                part.blocks.append(
                    f"Not chosen, since replicas diverged: {_listed(pivot.passed_over)}."
                )
        elif any(self._grid.file.experiments[name].sweep for name in self._by_experiment):
            part.blocks.append("No choice among the variants is on record.")
        return part

    def seeds(self) -> Part:
        alike = defaultdict(list)
        for experiment, runs in self._by_experiment.items():
            if tried := list(filter(self._has_started, runs)):
                replicas = count(len({run.replica for run in tried}), "replica")
                seeds = list(dict.fromkeys(seed for run in tried for seed in self._seeds(run)))
                given = f"with the seed{'s' * (len(seeds) > 1)} {_listed(seeds)}"
                alike[f"{replicas}, {given if seeds else _NO_SEED}"].append(experiment)
        part = Part("Seeds")
        lines = [f"{_listed(names)}: {words}" for words, names in alike.items()]
        part.add_list("Means and standard deviations are over the replicas of a variant:", lines)
        return part

    def _has_started(self, run: Run) -> bool:
        """Tasks that other variants or replicas share, such as `prepare`, do not count."""
        units = self._measurements.units_of[run].values()
        fewest = min((len(unit.task.runs) for unit in units), default=0)
        return any(
            unit.history
            for unit in units
            if len(unit.task.runs) == fewest or {"experiment", "replica"} <= {*unit.task.stage.per}
        )

    def _tried(self, experiment: str, runs: Sequence[Run]) -> Iterator[str]:
        swept = sweep_keys(self._grid.file.experiments[experiment])
        values: dict[str, dict[str, None]] = defaultdict(dict)
        for run in runs:
            for key, value in self._params[run].items():
                if not (run.role and key in run.role.values):  # the part on searches has those
                    values[key][value] = None
        fixed = []
        for key, own in sorted(values.items()):
            if key in swept or len(own) > 1:
                yield f"{key}{'' if key in swept else ', set by overrides'}: {_listed(own)}"
            else:
                is_everywhere = all(key in self._params[run] for run in runs)
                fixed.append(f"{key} = {_listed(own)}" + " (in some runs)" * (not is_everywhere))
        if fixed:
            yield f"fixed: {'; '.join(fixed)}"

    def _choices(self, pivot: Pivot) -> Iterator[str]:
        examples = {
            (run.variant, *map(run.axes.get, pivot.request.axes)): run for run in self._runs
        }
        places: dict[tuple[str, str], list[str]] = defaultdict(list)
        for block in pivot.blocks:
            for model, row in block.cells.items():
                for value, cell in row.items():
                    if value is not None and (cell.picked or cell.is_provisional):
                        point = [*block.point, value][: len(pivot.request.axes)]
                        choice = self._choice(cell, examples.get((cell.picked or "", *point)))
                        places[model, choice].append("/".join(point))
        for (model, choice), points in places.items():
            yield (
                f"{model} for {_listed(points)}: {choice}" if any(points) else f"{model}: {choice}"
            )

    def _choice(self, cell: Cell, run: Run | None) -> str:
        if run is None:
            return "none, for want of results"
        keys = sorted(sweep_keys(self._grid.file.experiments[run.experiment]) & {*run.params})
        doubts = ["provisional: some replicas have no value"] * cell.is_provisional
        doubts += [f"{count(cell.diverged, 'replica')} diverged"] * bool(cell.diverged)
        values = "; ".join(f"{key} = {self._params[run][key]}" for key in keys) or run.variant
        return f"{values} ({'; '.join(doubts)})" if doubts else values

    def _seeds(self, run: Run) -> Iterator[str]:
        for unit in self._measurements.units_of[run].values():
            slots = list(unit.task.stage.placeholders()) if unit.history else []
            if "seed" in run.axes:
                if any(slot.key == "seed" for slot in slots):
                    yield run.axes["seed"]
            elif "seed" in (params := unit.task.params(run)):
                if any(slot.kind == "args" or slot.key == "seed" for slot in slots):
                    yield value_text(params["seed"])
            elif any(slot.key in ("seed", "replica") for slot in slots):
                yield str(run.replica)


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(texts))
