"""The forms that each stage takes where experiments change or skip stages, and their order."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from expgrid.grid.declaration import Declaration
from expgrid.grid.model import GridFile
from expgrid.grid.stage_names import StageNames
from expgrid.grid.stages import CompiledStage, compile_stage
from expgrid.grid.workers import worker_fault
from expgrid.yamlfile.document import Document, Location

Pipeline = dict[str, CompiledStage]
"""The stages that one experiment runs, by name."""


@dataclass
class StageForms:
    common: CompiledStage
    own: dict[str, CompiledStage | None] = field(default_factory=dict)
    """By experiment. None if it skips the stage."""
    before: set[str] = field(default_factory=set)
    """The stages that any form follows."""
    in_use: list[CompiledStage] = field(default_factory=list)
    """The forms that some experiment runs."""

    def of(self, experiment: str) -> CompiledStage | None:
        return self.own.get(experiment, self.common)

    @property
    def is_local(self) -> bool:
        return all(form.settings.local for form in self.in_use)

    @property
    def per(self) -> set[str]:
        """The coordinates that tell the tasks of any form apart."""
        return {coordinate for form in self.in_use for coordinate in form.per}


def every_form(stages: dict[str, StageForms]) -> list[CompiledStage]:
    return [form for stage in stages.values() for form in stage.in_use]


def pipeline_of(stages: dict[str, StageForms], experiment: str) -> Pipeline:
    return {name: form for name, stage in stages.items() if (form := stage.of(experiment))}


def compile_stages(file: GridFile, document: Document) -> dict[str, StageForms]:
    """The stages in file order, except that each follows those it needs."""
    names = StageNames(file, document)
    declared = {name: compile_stage(names, Declaration(name)) for name in file.stages}
    common = _with_workers_joined(declared, document)
    stages = {name: StageForms(form) for name, form in common.items()}
    _add_order(stages, common, document)
    for experiment in (name for name, own in file.experiments.items() if own.stages):
        pipeline = _with_workers_joined(_changed(names, declared, experiment), document, experiment)
        _add_order(stages, pipeline, document, experiment)
        apart = _kept_apart(common, pipeline)
        for name in common.keys() - pipeline.keys():
            stages[name].own[experiment] = None
        for name in (name for name in pipeline if name in apart):
            _refuse_naming_skipped(pipeline[name], pipeline, document, experiment)
            declaration = replace(pipeline[name].declaration, experiment=experiment)
            stages[name].own[experiment] = replace(pipeline[name], declaration=declaration)
    for stage in stages.values():
        stage.in_use = list(dict.fromkeys(filter(None, map(stage.of, file.experiments))))
    ordered: dict[str, StageForms] = {}
    while len(ordered) < len(stages):
        waiting = (name for name in stages if name not in ordered)
        ready = next(name for name in waiting if stages[name].before <= ordered.keys())
        ordered[ready] = stages[ready]
    return ordered


def _changed(names: StageNames, declared: Pipeline, experiment: str) -> Pipeline:
    changes = names.file.experiments[experiment].stages
    skipped = {name for name, change in changes.items() if change.skip}
    stages = declared | {
        name: compile_stage(names, Declaration(name, experiment, change))
        for name, change in changes.items()
        if change.model_fields_set - {"skip"} and not change.skip
    }
    skipped |= {name for name, stage in stages.items() if stage.settings.during in skipped}
    if skipped == stages.keys():
        problem = "skips every stage; keep one, or remove the experiment"
        raise names.document.error(("experiments", experiment, "stages"), problem)

    def inherited(needs: Iterable[str]) -> Iterator[str]:
        for need in needs:
            yield from inherited(declared[need].before) if need in skipped else [need]

    return {
        name: replace(stage, needs=sorted(set(inherited(stage.needs)) - {stage.settings.during}))
        for name, stage in stages.items()
        if name not in skipped
    }


def _with_workers_joined(stages: Pipeline, document: Document, experiment: str = "") -> Pipeline:
    """A trainer waits for what its workers need; what needs a worker waits for its trainer."""
    trainers = {name: s.settings.during for name, s in stages.items() if s.settings.during}
    needs = {}
    for name, stage in stages.items():
        if fault := worker_fault(stage.settings, {n: s.settings for n, s in stages.items()}):
            key, problem = fault
            problem += f' (in the experiment "{experiment}")' if experiment else ""
            raise document.error(stage.location(key), problem)
        needs[name] = {*stage.needs, *(trainers[n] for n in stage.needs if n in trainers)}
    for name, trainer in trainers.items():
        needs[trainer] |= needs[name]
    return {name: replace(stage, needs=sorted(needs[name])) for name, stage in stages.items()}


def _add_order(
    stages: dict[str, StageForms], pipeline: Pipeline, document: Document, experiment: str = ""
) -> None:
    """All experiments share one order, since each stage is one rule."""
    for name, form in pipeline.items():
        stages[name].before.update(form.before)
    try:
        TopologicalSorter({name: sorted(stage.before) for name, stage in stages.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        problem = f"stages need each other ({' -> '.join(cycle)}); remove one of these needs"
        location: Location = ("stages", cycle[0])
        if experiment:
            location = ("experiments", experiment, "stages")
            problem += ", as all experiments share one order of stages"
        raise document.error(location, problem) from None


def _kept_apart(common: Pipeline, pipeline: Pipeline) -> set[str]:
    """The stages whose form is the experiment's own.

    A change spreads through the stages that experiments share, whose tasks would otherwise get
    other versions. It stops at one that is there to gather all experiments.
    """
    apart = {name for name, stage in pipeline.items() if stage.experiment is not None}
    shared = {name for name in pipeline if "experiment" not in common[name].per}
    gathering = {
        name for name in shared if any("experiment" in common[t].per for t in _ties(common, name))
    }
    apart |= {n for n in pipeline.keys() - gathering if _ties(pipeline, n) != _ties(common, n)}
    while more := {n for n in shared - gathering - apart if _ties(pipeline, n) & apart}:
        apart |= more
    return apart


def _ties(pipeline: Pipeline, name: str) -> set[str]:
    """The stages whose tasks shape this one's versions."""
    workers = (other for other, stage in pipeline.items() if stage.settings.during == name)
    return {*pipeline[name].before, *workers}


def _refuse_naming_skipped(
    stage: CompiledStage, kept: Collection[str], document: Document, experiment: str
) -> None:
    for slot in stage.placeholders():
        if slot.stage and slot.stage not in kept:
            keys = stage.keys_holding(slot)
            remedy = f"set {'.'.join(map(str, keys[: 1 + (keys[0] == 'env')]))} without it"
            raise document.error(
                stage.location(*keys),
                f'{slot} names a stage that the experiment "{experiment}" skips; under '
                f"experiments.{experiment}.stages.{stage.name}, {remedy}, or skip: true",
                quoting=str(slot),
            )
