"""Refuse grids that are well formed but would give results that mislead."""

from __future__ import annotations

from collections.abc import Container

from expgrid.grid.model import GridFile
from expgrid.grid.runs import parameter_names, sweep_keys
from expgrid.grid.stages import CompiledStage
from expgrid.grid.tasks import Task
from expgrid.quantities import format_duration
from expgrid.yamlfile.document import Document, Location


def check_design(file: GridFile, document: Document, stages: dict[str, CompiledStage]) -> None:
    axes, params = _used_names(file, stages)
    for axis in file.axes:
        if axis not in axes:
            problem = f"no stage uses this axis; put {{{axis}}} in a command, or remove it"
            raise document.error(("axes", axis), problem)
    for name, experiment in file.experiments.items():
        for key in sorted(sweep_keys(experiment) - params):
            problem = f"no stage uses this key; put {{{key}}} or {{args}} in a command"
            raise document.error(("experiments", name, "sweep", key), problem)
    if file.replicas > 1 and (seeds := _fixed_seeds(file, stages)):
        problem = "with a fixed seed the replicas would all be the same; remove it "
        raise document.error(seeds[0], problem + "({seed} is then the replica), or set replicas: 1")


def unused_parameters(file: GridFile, stages: dict[str, CompiledStage]) -> list[str]:
    names = parameter_names(file).union(*(override.params for override in file.overrides))
    own = {key for stage in stages.values() for key in stage.settings.params}
    return sorted(names - own - _used_names(file, stages)[1])


def check_time(task: Task, document: Document) -> None:
    settings = task.stage.settings
    if settings.grace is None and settings.on_timeout == "fail":
        return
    time, stage = task.resources().time, ("stages", task.stage.name)
    if time is None and settings.on_timeout == "done":
        problem = f"{task} has no time limit to end at; set resources.time"
        raise document.error((*stage, "on_timeout"), problem)
    if time and settings.grace and settings.grace >= time:
        problem = f"is not shorter than the time of {task} ({format_duration(time)}); shorten it"
        raise document.error((*stage, "grace"), problem)


def _used_names(file: GridFile, stages: dict[str, CompiledStage]) -> tuple[set[str], set[str]]:
    """The axes and the parameters that can change what some command does."""
    axes = {key for override in file.overrides if override.params for key in override.when}
    params = {key.removeprefix("params.") for key in axes}
    swept = {key for experiment in file.experiments.values() for key in sweep_keys(experiment)}
    everything = parameter_names(file).union(*(override.params for override in file.overrides))
    for stage in stages.values():
        for slot in stage.placeholders(with_outputs=False):
            if slot.kind == "args":
                params |= everything - stage.settings.params.keys()
            elif slot.kind in ("param", "seed") and slot.key not in stage.settings.params:
                params.add(slot.key)
            elif slot.kind == "coordinate":
                axes.add(slot.key)
                params |= swept if slot.key == "variant" else set()
            elif slot.kind == "run":
                axes.update(stage.per)
                params |= swept if "experiment" in stage.per else set()
    return axes, params


def _fixed_seeds(file: GridFile, stages: dict[str, CompiledStage]) -> list[Location]:
    holders: list[tuple[Location, Container[str]]] = [(("axes",), file.axes)]
    holders += [(("params",), file.params), (("defaults",), file.defaults)]
    for name, experiment in file.experiments.items():
        holders.append((("experiments", name, "params"), experiment.params))
        holders.append((("experiments", name, "sweep"), sweep_keys(experiment)))
    for index, override in enumerate(file.overrides):
        if "replica" not in override.when:
            holders.append((("overrides", index, "params"), override.params))
    for name, stage in stages.items():
        # A stage that builds on a replica of its own may fix a seed, say for decoding.
        follows_replica = any("replica" in stages[need].per for need in stage.needs)
        if "replica" in stage.per and not follows_replica:
            holders.append((("stages", name, "params"), stage.settings.params))
    return [(*location, "seed") for location, names in holders if "seed" in names]
