"""Expand experiments, sweeps, axes and replicas into runs; apply the conditions."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from expgrid.grid.conditions import Conditions
from expgrid.grid.model import Experiment, GridFile
from expgrid.grid.values import Value
from expgrid.yamlfile.document import Document, Location
from expgrid.yamlfile.fields import as_text

_MAX_NAME_BYTES = 200
TRIAL, TRIAL_SEED = "trial", 1_000_000
"""What trials have for a replica, in names and as {seed}. No grid has room for so many replicas."""


@dataclass(frozen=True)
class Role:
    """What a run is to its search: a trial, or one of the finals."""

    variant: str
    """That of the finals."""
    values: dict[str, Value]
    is_decided: bool
    """Until then, its values only stand in for those to come."""
    rung: int | None = None
    """Set for a trial, as are its stages."""
    stages: frozenset[str] | None = None
    previous: Run | None = None
    """The same trial at the rung before."""


@dataclass(slots=True, eq=False)
class Run:
    name: str
    experiment: str
    variant: str
    axes: dict[str, str]
    replica: int
    params: dict[str, Value]
    overrides: tuple[int, ...]
    """Indices of the grid's overrides that apply."""
    role: Role | None = None

    @property
    def is_trial(self) -> bool:
        return self.role is not None and self.role.rung is not None

    def lookup(self, key: str) -> str | None:
        """Its value of a condition's key."""
        if self.role and key == "variant":
            return self.role.variant
        if key in ("experiment", "variant", "replica"):
            return str(getattr(self, key))
        if key in self.axes:
            return self.axes[key]
        name = key if key in self.params else key.removeprefix("params.")
        return value_text(self.params[name]) if name in self.params else None


def join_name(parts: Iterable[str]) -> str:
    name = ".".join(map(_safe, parts))
    if name[:1] in ".-":  # hidden from ls, or taken for an option
        name = "_" + name[1:]
    if len(name) > _MAX_NAME_BYTES // 4 and len(encoded := name.encode()) > _MAX_NAME_BYTES:
        kept = encoded[: _MAX_NAME_BYTES - 9].decode(errors="ignore")
        name = f"{kept}-{hashlib.sha256(encoded).hexdigest()[:8]}"
    return name


@cache
def _safe(text: str) -> str:
    return re.sub(r"[^\w.+-]", "_", text)


def value_text(value: Value, separator: str = " ") -> str:
    return separator.join(map(as_text, value)) if isinstance(value, list) else as_text(value)


def variant_name(base: str, row: dict[str, Value]) -> str:
    labels = [f"{key}-{value_text(row[key], '-')}" for key in sorted(row)]
    return join_name(["_".join([base, *labels])])


def sweep_keys(experiment: Experiment) -> set[str]:
    rows = experiment.sweep if isinstance(experiment.sweep, list) else [experiment.sweep]
    return {key for row in rows for key in row}


def tuned_keys(file: GridFile) -> set[str]:
    return {key for tune in file.tunes.values() for key in tune.keys}


def parameter_names(file: GridFile) -> set[str]:
    """Every parameter that runs have before overrides."""
    names = {*file.defaults, *file.params}
    for experiment in file.experiments.values():
        names.update(experiment.params, sweep_keys(experiment))
    return names | tuned_keys(file)


def expand_runs(
    file: GridFile, document: Document, trials_for: Callable[[list[Run]], list[Run]] | None = None
) -> list[Run]:
    """The runs in grid order: experiments, variants, axes by name, replicas. Trials come first."""
    candidates = list(_all_runs(file))
    keys = ["experiment", "variant", "replica", *file.axes, *sorted(parameter_names(file))]
    conditions = Conditions(document, keys, candidates)
    excluded, chosen = (
        set().union(*(conditions.fitting((key, i), when) for i, when in enumerate(listed)))
        for key, listed in (("exclude", file.exclude), ("only", file.only))
    )
    runs: dict[str, Run] = {}
    for position, run in enumerate(candidates):
        is_kept = position not in excluded and (position in chosen or not file.only)
        if is_kept and (twin := runs.setdefault(run.name.casefold(), run)) is not run:
            raise _name_clash(document, twin, run)
    if not runs:
        which = "every run that only keeps" if file.only else "every run"
        raise document.error(("exclude",), f"excludes {which}; remove an exclusion")
    kept = list(runs.values())
    if trials := trials_for(kept) if trials_for else []:
        for run in trials:
            if (twin := runs.setdefault(run.name.casefold(), run)) is not run:
                raise _name_clash(document, twin, run)
        kept, candidates = trials + kept, trials + candidates
        conditions = Conditions(document, keys, candidates, tuned_keys(file))
    for index, override in enumerate(file.overrides):
        for position in conditions.fitting(("overrides", index, "when"), override.when):
            candidates[position].overrides += (index,)
    _apply_overrides(file, document, kept)
    return kept


def _all_runs(file: GridFile) -> Iterator[Run]:
    axes = sorted(file.axes)
    points = [
        dict(zip(axes, values, strict=True))
        for values in itertools.product(*(file.axes[axis] for axis in axes))
    ]
    for name, experiment in file.experiments.items():
        for row in _sweep_rows(experiment):
            variant = variant_name(name, row)
            params = file.defaults | file.params | experiment.params | row
            for point, replica in itertools.product(points, range(file.replicas_of(experiment))):
                run_name = join_name((variant, *point.values(), str(replica)))
                yield Run(run_name, name, variant, point, replica, params, ())


def _sweep_rows(experiment: Experiment) -> list[dict[str, Value]]:
    if isinstance(sweep := experiment.sweep, list):
        return sweep
    return [dict(zip(sweep, row, strict=True)) for row in itertools.product(*sweep.values())]


def _apply_overrides(file: GridFile, document: Document, runs: Iterable[Run]) -> None:
    # A parameter that only stages declare stays theirs, also when an override sets it.
    common = {key for stage in file.stages.values() for key in stage.params}
    private = {
        name: common.union(*(change.params for change in experiment.stages.values()))
        for name, experiment in file.experiments.items()
    }
    for run in runs:
        for index in run.overrides:
            changes = file.overrides[index].params
            for key in sorted(changes.keys() & run.role.values) if run.role else ():
                problem = f"is tuned for {run.experiment}; leave that experiment out of the when"
                raise document.error(("overrides", index, "params", key), problem)
            run.params = run.params | {
                key: value
                for key, value in changes.items()
                if key in run.params or key not in private[run.experiment]
            }


def _name_clash(document: Document, first: Run, second: Run) -> Exception:
    location: Location = ("experiments", second.experiment)
    if first.experiment == second.experiment and first.params is second.params:
        differing = [axis for axis in first.axes if first.axes[axis] != second.axes[axis]]
        location = ("axes", *differing[:1])
    names = f'two runs are both named "{first.name}"'
    if first.name != second.name:
        names = f'the names "{first.name}" and "{second.name}" differ only in letter case'
    return document.error(location, f"{names}; remove the repeated value or rename one")
