"""Expand experiments, sweeps, axes and replicas into runs; apply exclusions and overrides."""

from __future__ import annotations

import hashlib
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from expgrid.errors import suggest
from expgrid.grid.model import Experiment, GridFile, Value
from expgrid.yamlfile.document import Document, Location
from expgrid.yamlfile.fields import as_text

MAX_TASKS = 1_000_000
_MAX_NAME_BYTES = 200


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


def sweep_keys(experiment: Experiment) -> set[str]:
    rows = experiment.sweep if isinstance(experiment.sweep, list) else [experiment.sweep]
    return {key for row in rows for key in row}


def parameter_names(file: GridFile) -> set[str]:
    """Every parameter that runs have before overrides."""
    names = {*file.defaults, *file.params}
    for experiment in file.experiments.values():
        names.update(experiment.params, sweep_keys(experiment))
    return names


def expand_runs(file: GridFile, document: Document) -> list[Run]:
    """The runs in grid order: experiments, variants, axes by name, replicas."""
    _refuse_oversized(file, document)
    exclusions = [
        _Condition(file, document, ("exclude", i), when) for i, when in enumerate(file.exclude)
    ]
    overrides = [
        _Condition(file, document, ("overrides", i, "when"), override.when)
        for i, override in enumerate(file.overrides)
    ]
    runs: dict[str, Run] = {}
    for run in _all_runs(file):
        # Every condition sees every run, so that one which matches nothing can be told.
        is_excluded = sum(exclusion.matches(run) for exclusion in exclusions)
        run.overrides = tuple(i for i, when in enumerate(overrides) if when.matches(run))
        if is_excluded:
            continue
        if (twin := runs.setdefault(run.name.casefold(), run)) is not run:
            raise _name_clash(document, twin, run)
    for condition in (*exclusions, *overrides):
        condition.require_match()
    if not runs:
        raise document.error(("exclude",), "excludes every run; remove an exclusion")
    _apply_overrides(file, runs.values())
    return list(runs.values())


def _all_runs(file: GridFile) -> Iterator[Run]:
    axes = sorted(file.axes)
    points = [
        dict(zip(axes, values, strict=True))
        for values in itertools.product(*(file.axes[axis] for axis in axes))
    ]
    for name, experiment in file.experiments.items():
        for row in _sweep_rows(experiment):
            labels = [f"{key}-{value_text(row[key], '-')}" for key in sorted(row)]
            variant = join_name(["_".join([name, *labels])])
            params = file.defaults | file.params | experiment.params | row
            for point, replica in itertools.product(points, range(file.replicas)):
                run_name = join_name((variant, *point.values(), str(replica)))
                yield Run(run_name, name, variant, point, replica, params, ())


def _sweep_rows(experiment: Experiment) -> list[dict[str, Value]]:
    if isinstance(sweep := experiment.sweep, list):
        return sweep
    return [dict(zip(sweep, row, strict=True)) for row in itertools.product(*sweep.values())]


def _apply_overrides(file: GridFile, runs: Iterable[Run]) -> None:
    # A parameter that only stages declare stays theirs, also when an override sets it.
    private = {key for stage in file.stages.values() for key in stage.params}
    for run in runs:
        for index in run.overrides:
            changes = file.overrides[index].params
            run.params = run.params | {
                key: value
                for key, value in changes.items()
                if key in run.params or key not in private
            }


def _refuse_oversized(file: GridFile, document: Document) -> None:
    sizes = {axis: len(values) for axis, values in file.axes.items()}
    sizes["replica"] = file.replicas
    sizes["experiment"] = sum(
        len(e.sweep) if isinstance(e.sweep, list) else math.prod(map(len, e.sweep.values()))
        for e in file.experiments.values()
    )
    tasks = sum(
        s.copies
        * math.prod(sizes.get(coordinate, 1) for coordinate in (sizes if s.per is None else s.per))
        for s in file.stages.values()
    )
    if (size := max(tasks, math.prod(sizes.values()))) > MAX_TASKS:
        largest = max(sizes, key=sizes.__getitem__)
        is_axis = largest in file.axes
        location: Location = ("axes", largest) if is_axis else (f"{largest}s",)
        for name, stage in file.stages.items():
            if stage.copies > sizes[largest]:
                location = ("stages", name, "copies")
        raise document.error(
            location,
            f"the grid has {size:,} tasks before exclusions, over the limit of {MAX_TASKS:,}; "
            "shrink it or split it into several files",
        )


def _name_clash(document: Document, first: Run, second: Run) -> Exception:
    location: Location = ("experiments", second.experiment)
    if first.experiment == second.experiment and first.params is second.params:
        differing = [axis for axis in first.axes if first.axes[axis] != second.axes[axis]]
        location = ("axes", *differing[:1])
    names = f'two runs are both named "{first.name}"'
    if first.name != second.name:
        names = f'the names "{first.name}" and "{second.name}" differ only in letter case'
    return document.error(location, f"{names}; remove the repeated value or rename one")


class _Condition:
    """An exclusion or a `when`. It remembers what it saw, to explain a failure to match."""

    def __init__(
        self, file: GridFile, document: Document, location: Location, when: dict[str, list[str]]
    ) -> None:
        self._document, self._location, self._when = document, location, when
        self._verdicts: dict[str, dict[str, bool]] = {key: {} for key in when}
        self._has_matched = False
        keys = ["experiment", "variant", "replica", *file.axes, *sorted(parameter_names(file))]
        for key in when:
            if key not in keys and key.removeprefix("params.") not in keys:
                problem = f'unknown key "{key}"; {suggest(key, keys)}'
                raise document.error(location, problem, line=document.line((*location, key)))

    def matches(self, run: Run) -> bool:
        is_match = True
        for key, verdicts in self._verdicts.items():
            if (value := _lookup(run, key)) is None:
                is_match = False
                continue
            if value not in verdicts:
                verdicts[value] = any(_fits(value, pattern) for pattern in self._when[key])
            is_match &= verdicts[value]
        self._has_matched |= is_match
        return is_match

    def require_match(self) -> None:
        for key, patterns in self._when.items():
            seen = self._verdicts[key]
            for pattern in patterns:
                if not any(_fits(value, pattern) for value in seen):
                    problem = f'"{pattern}" matches nothing; {suggest(pattern, seen)}'
                    raise self._document.error((*self._location, key), problem)
        if not self._has_matched:
            problem = "no run matches all of these at once; change one, or remove the entry"
            raise self._document.error(self._location, problem)


def _lookup(run: Run, key: str) -> str | None:
    if key in ("experiment", "variant", "replica"):
        return str(getattr(run, key))
    if key in run.axes:
        return run.axes[key]
    name = key if key in run.params else key.removeprefix("params.")
    return value_text(run.params[name]) if name in run.params else None


def _fits(value: str, pattern: str) -> bool:
    return value == pattern or fnmatchcase(value, pattern)
