"""Refuse grids that are well formed but would give results that mislead."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from operator import attrgetter

from expgrid.grid.conditions import fits, keys_in
from expgrid.grid.model import GridFile
from expgrid.grid.runs import parameter_names, sweep_keys
from expgrid.grid.stage_forms import Pipeline, StageForms, every_form, pipeline_of
from expgrid.grid.stages import CompiledStage
from expgrid.grid.tasks import Task
from expgrid.quantities import format_duration
from expgrid.yamlfile.document import Document, Location


def check_design(file: GridFile, document: Document, stages: dict[str, StageForms]) -> None:
    uses = Uses(file)
    axes, _ = uses.by(every_form(stages))
    for axis in file.axes:
        if axis not in axes:
            problem = f"no stage uses this axis; put {{{axis}}} in a command, or remove it"
            raise document.error(("axes", axis), problem)
    for name, experiment in file.experiments.items():
        pipeline, swept = pipeline_of(stages, name), sweep_keys(experiment)
        for key in sorted(swept - uses.by(pipeline.values())[1]) if swept else ():
            whose = " of this experiment" if experiment.stages else ""
            problem = f"no stage{whose} uses this key; put {{{key}}} or {{args}} in a command"
            raise document.error(("experiments", name, "sweep", key), problem)
        for location, names in _seed_holders(file, name, pipeline):
            if "seed" in names:
                problem = "with a fixed seed the replicas would all be the same; remove it "
                remedy = "({seed} is then the replica), or set replicas: 1"
                if experiment.tune:
                    problem, remedy = "the winner must get seeds that no trial had; ", "remove it"
                raise document.error(location, problem + remedy)


def unused_parameters(file: GridFile, stages: dict[str, StageForms]) -> list[str]:
    uses, forms = Uses(file), every_form(stages)
    own = {key for form in forms for key in form.settings.params}
    return sorted(uses.everything - own - uses.by(forms)[1])


def check_shared_metrics(
    stages: dict[str, StageForms], tasks: Sequence[Task], document: Document
) -> None:
    """Tasks of one version have one result, which is read one way."""
    for key in ("metrics", "curves"):
        source = attrgetter(f"settings.{key}")
        varying = {
            name
            for name, stage in stages.items()
            if any(source(form) != source(stage.common) for form in stage.in_use)
        }
        first: dict[str, Task] = {}
        for task in (task for task in tasks if task.stage.name in varying) if varying else ():
            twin = first.setdefault(task.version, task)
            if source(twin.stage) != source(task.stage):
                changed = task if key in task.stage.declaration.change.model_fields_set else twin
                problem = f"{twin} and {task} are computed once, so their {key} cannot differ"
                remedy = "give both the same, or let their commands differ"
                raise document.error(changed.stage.location(key), f"{problem}; {remedy}")


def check_time(task: Task, document: Document) -> None:
    settings = task.stage.settings
    if settings.grace is None and settings.on_timeout == "fail":
        return
    time = task.resources().time
    if time is None and settings.on_timeout == "done":
        problem = f"{task} has no time limit to end at; set resources.time"
        raise document.error(task.stage.location("on_timeout"), problem)
    if time and settings.grace and settings.grace >= time:
        problem = f"is not shorter than the time of {task} ({format_duration(time)}); shorten it"
        raise document.error(task.stage.location("grace"), problem)


class Uses:
    def __init__(self, file: GridFile) -> None:
        self.everything = parameter_names(file).union(*(own.params for own in file.overrides))
        self._tested = {key for own in file.overrides if own.params for key in keys_in(own.when)}
        self._swept = {key for own in file.experiments.values() for key in sweep_keys(own)}

    def by(self, stages: Iterable[CompiledStage]) -> tuple[set[str], set[str]]:
        """The axes and the parameters that can change what some command does."""
        axes, params = set(self._tested), {key.removeprefix("params.") for key in self._tested}
        for stage in stages:
            for slot in stage.placeholders(with_outputs=False):
                if slot.kind == "args":
                    params |= self.everything - stage.settings.params.keys()
                elif slot.kind in ("param", "seed") and slot.key not in stage.settings.params:
                    params.add(slot.key)
                elif slot.kind == "coordinate":
                    axes.add(slot.key)
                    params |= self._swept if slot.key == "variant" else set()
                elif slot.kind == "run":
                    axes.update(stage.per)
                    params |= self._swept if "experiment" in stage.per else set()
        return axes, params


def _seed_holders(
    file: GridFile, name: str, pipeline: Pipeline
) -> Iterator[tuple[Location, Container[str]]]:
    """Where a seed would make this experiment's replicas alike, and the names that are there."""
    if file.replicas_of(experiment := file.experiments[name]) == 1 and not experiment.tune:
        return
    yield ("axes", "seed"), file.axes
    yield ("params", "seed"), file.params
    yield ("defaults", "seed"), file.defaults
    yield ("experiments", name, "params", "seed"), experiment.params
    yield ("experiments", name, "sweep", "seed"), sweep_keys(experiment)
    for index, override in enumerate(file.overrides):
        if "seed" in override.params and "replica" not in keys_in(override.when):
            patterns = override.when.get("experiment", ["*"])
            if any(fits(name, pattern) or "{" in pattern for pattern in patterns):
                yield ("overrides", index, "params", "seed"), override.params
    for stage in pipeline.values():
        # A stage that builds on a replica of its own may fix a seed, say for decoding.
        needs = (pipeline[need] for need in stage.needs if need in pipeline)
        if "replica" in stage.per and not any("replica" in need.per for need in needs):
            yield stage.location("params", "seed"), stage.settings.params
