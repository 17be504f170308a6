"""Warnings about parameters that a command gets otherwise than the file and the tables say."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from expgrid.errors import abridge
from expgrid.grid.arguments import argument_words
from expgrid.grid.load import Grid
from expgrid.grid.model import GridFile
from expgrid.grid.space import Choices
from expgrid.grid.stages import CompiledStage
from expgrid.grid.values import Value
from expgrid.yamlfile.document import Location
from expgrid.yamlfile.scalars import PYTHON_WORDS, Quoted


def advice_on_values(grid: Grid) -> Iterator[str]:
    """Once for each parameter, at its first such value."""
    pythonic: dict[tuple[str, str], Location] = {}
    false: dict[str, Location] = {}
    for location, key, value in _declared_values(grid.file):
        if value is False:
            false.setdefault(key, location)
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str) and item in PYTHON_WORDS and not isinstance(item, Quoted):
                pythonic.setdefault((key, item), location)
    for (_, word), location in pythonic.items():
        remedy = f'write {PYTHON_WORDS[word]}, or "{word}" in quotes if you mean the word'
        yield f"{grid.document.where(location)}: {word} reaches a command as mere text; {remedy}"
    for key, location in false.items():
        if stages := _stages_dropping_false(grid, key):
            yield (
                f"{grid.document.where(location)}: tables will show false, but {{args}} tells "
                f"{abridge(stages)} nothing, so the script's own default holds; pass it by "
                "{args:values}, or write null if leaving it out is what you mean"
            )


def _declared_values(file: GridFile) -> Iterator[tuple[Location, str, Value]]:
    def each(params: dict[str, Value], *at: str | int) -> Iterator[tuple[Location, str, Value]]:
        return (((*at, key), key, value) for key, value in params.items())

    yield from each(file.defaults, "defaults")
    yield from each(file.params, "params")
    for name, experiment in file.experiments.items():
        at = ("experiments", name)
        yield from each(experiment.params, *at, "params")
        if isinstance(sweep := experiment.sweep, list):
            for index, row in enumerate(sweep):
                yield from each(row, *at, "sweep", index)
        else:
            for key, values in sweep.items():
                yield from (((*at, "sweep", key), key, value) for value in values)
        for key, dimension in experiment.tune.space.items() if experiment.tune else ():
            listed = dimension.values if isinstance(dimension, Choices) else ()
            yield from (((*at, "tune", "space", key), key, value) for value in listed)
        for changed, change in experiment.stages.items():
            yield from each(change.params, *at, "stages", changed, "params")
    for name, stage in file.stages.items():
        yield from each(stage.params, "stages", name, "params")
    for index, override in enumerate(file.overrides):
        yield from each(override.params, "overrides", index, "params")


def _stages_dropping_false(grid: Grid, key: str) -> list[str]:
    @cache
    def would_drop(stage: CompiledStage) -> bool:
        slots = list(stage.placeholders(with_outputs=False))
        passed = [argument_words(slot, {key: False}) for slot in slots if slot.kind == "args"]
        is_named = any(slot.kind == "param" and slot.key == key for slot in slots)
        return bool(passed) and not (any(passed) or is_named)

    tasks = (task for task in grid.tasks if would_drop(task.stage))
    return list(dict.fromkeys(t.stage.name for t in tasks if t.params(t.runs[0]).get(key) is False))
