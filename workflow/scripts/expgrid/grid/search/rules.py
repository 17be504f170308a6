"""Refuse searches whose winner would mean nothing, or would flatter the result."""

from __future__ import annotations

from collections.abc import Iterator

from expgrid.errors import suggest
from expgrid.grid.checks import Uses
from expgrid.grid.conditions import fits, keys_in
from expgrid.grid.model import GridFile
from expgrid.grid.runs import sweep_keys
from expgrid.grid.search.trial_stages import possible_reporters, up_to
from expgrid.grid.stage_forms import Pipeline, StageForms, pipeline_of
from expgrid.grid.tune import Tune
from expgrid.yamlfile.document import Document, Location

_Fault = tuple[Location, str]


def check_searches(file: GridFile, document: Document, stages: dict[str, StageForms]) -> None:
    for name, tune in file.tunes.items():
        pipeline = pipeline_of(stages, name)
        for keys, problem in _in_tune(file, name, tune, pipeline):
            raise document.error(("experiments", name, "tune", *keys), problem)
        for location, problem in _elsewhere(file, name, tune, pipeline):
            raise document.error(location, problem)


def _in_tune(file: GridFile, name: str, tune: Tune, pipeline: Pipeline) -> Iterator[_Fault]:
    for axis in (axis for axis in tune.per if axis not in file.axes):
        yield ("per",), f'"{axis}" is not an axis; {suggest(axis, file.axes)}'
    if not (reporters := possible_reporters(tune, pipeline)):
        apart = " and ".join(["experiment", *tune.per])
        remedy = f"have it reported by a stage that has {apart} in its per"
        yield ("metric",), f'no stage can report "{tune.metric_name}" for one trial; {remedy}'
    if _is_reported(file, tune, reporters) and not tune.allow_reported_metric:
        problem = "the table reports this very metric, so the search would flatter it"
        remedy = "tune on a development set's metric, or add allow_reported_metric: true"
        yield ("metric",), f"{problem}; {remedy}"
    used = Uses(file).by(pipeline[stage] for stage in up_to(reporters, pipeline))[1]
    for key in tune.keys:
        where = ("space", key) if key in tune.space else ("halving", "param")
        if key == "seed":
            yield where, "a seed that wins says nothing of the next; remove it"
        if key in sweep_keys(file.experiments[name]):
            yield where, f'"{key}" is in the sweep too; keep it in one of them'
        if key not in used:
            remedy = f"put {{{key}}} or {{args}} in a command"
            yield where, f"no stage that trials run uses this key; {remedy}"


def _is_reported(file: GridFile, tune: Tune, reporters: list[str]) -> bool:
    tuned = tune.metric_name
    return any(
        main in (tuned, f"{stage}.{tuned}", tuned.removeprefix(f"{stage}."))
        for main in file.report.names[:1]
        for stage in reporters
    )


def _elsewhere(file: GridFile, name: str, tune: Tune, pipeline: Pipeline) -> Iterator[_Fault]:
    for stage in pipeline.values():
        keys = {*tune.keys} - stage.settings.params.keys()
        slots = stage.placeholders()
        is_tuned = keys and any(s.kind == "args" or s.key in keys for s in slots if not s.stage)
        for word in ("experiment", *tune.per) if is_tuned else ():
            if word not in stage.per:
                problem = f'the values that are tuned for {name} differ by {word}; add "{word}"'
                yield stage.location("per"), problem
    for kind, conditions in (("exclude", file.exclude), ("only", file.only)):
        for index, when in enumerate(conditions):
            named = {key.removeprefix("params.") for key in keys_in(when) - file.axes.keys()}
            is_meant = any(fits(name, pattern) for pattern in when.get("experiment", ["*"]))
            for key in sorted(named.intersection(tune.keys)) if is_meant else ():
                remedy = "narrow its space, or name the experiments that this is for"
                yield (kind, index), f'"{key}" is tuned for {name}; {remedy}'
