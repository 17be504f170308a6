"""Refuse a grid that is too large, without expanding it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection

from expgrid.grid.model import Experiment, GridFile
from expgrid.grid.stage_forms import StageForms, every_form
from expgrid.grid.stages import CompiledStage
from expgrid.yamlfile.document import Document, Location

MAX_TASKS = 1_000_000


def refuse_oversized(file: GridFile, document: Document, stages: dict[str, StageForms]) -> None:
    sharing: dict[CompiledStage, list[Experiment]] = defaultdict(list)
    for stage in stages.values():
        for name, experiment in file.experiments.items():
            if form := stage.of(name):
                sharing[form].append(experiment)
    tasks = sum(
        form.settings.copies * _points(file, own, form.per) for form, own in sharing.items()
    )
    runs = _points(file, file.experiments.values(), ["experiment", *file.axes, "replica"])
    if (size := max(tasks, runs)) > MAX_TASKS:
        raise document.error(
            _largest_factor(file, stages),
            f"the grid has {size:,} tasks before exclusions, over the limit of {MAX_TASKS:,}; "
            "shrink it or split it into several files",
        )


def _points(file: GridFile, experiments: Collection[Experiment], per: Collection[str]) -> int:
    axes = math.prod(len(values) for axis, values in file.axes.items() if axis in per)
    replicas = [file.replicas_of(own) if "replica" in per else 1 for own in experiments]
    if "experiment" not in per:
        return axes * max(replicas)
    pairs = zip(experiments, replicas, strict=True)
    return axes * sum(_variants(own) * (n + _trials(own)) for own, n in pairs)


def _trials(experiment: Experiment) -> int:
    return sum(experiment.tune.rung_sizes) if experiment.tune else 0


def _variants(experiment: Experiment) -> int:
    sweep = experiment.sweep
    return len(sweep) if isinstance(sweep, list) else math.prod(map(len, sweep.values()))


def _largest_factor(file: GridFile, stages: dict[str, StageForms]) -> Location:
    factors: dict[Location, int] = {("axes", axis): len(own) for axis, own in file.axes.items()}
    factors["replicas",] = file.replicas
    factors["experiments",] = sum(map(_variants, file.experiments.values()))
    for name, experiment in file.experiments.items():
        factors["experiments", name, "replicas"] = experiment.replicas or 0
        factors["experiments", name, "tune"] = _trials(experiment)
    factors |= {form.location("copies"): form.settings.copies for form in every_form(stages)}
    return max(factors, key=factors.__getitem__)
