"""Warnings about grids that are valid, but probably do not do what their author means."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from expgrid.errors import abridge
from expgrid.grid import hydra_folder
from expgrid.grid.checks import unused_parameters
from expgrid.grid.load import Grid
from expgrid.grid.runs import Run, parameter_names
from expgrid.grid.stage_forms import every_form
from expgrid.grid.stages import CompiledStage
from expgrid.grid.value_advice import advice_on_values
from expgrid.yamlfile.pasted import pasted_characters


def advice(grid: Grid) -> Iterator[str]:
    yield from pasted_characters(grid.document)
    for name in unused_parameters(grid.file, grid.stages):
        yield f'no stage uses the parameter "{name}"'
    parameters, forms = parameter_names(grid.file), every_form(grid.stages)
    # Forms of one stage share most of its text.
    yield from dict.fromkeys(line for form in forms for line in _on_stage(grid, form, parameters))
    yield from advice_on_values(grid)
    if twins := _identical_runs(grid):
        yield (
            "nothing that these runs differ in reaches a command, so they share every result: "
            + abridge(" = ".join(run.name for run in runs[:2]) for runs in twins)
        )


def _on_stage(grid: Grid, stage: CompiledStage, parameters: set[str]) -> Iterator[str]:
    def where(*keys: str) -> str:
        return grid.document.where(stage.location(*keys))

    ambiguous = {
        slot.name
        for slot in stage.placeholders()
        if slot.kind not in ("param", "seed")
        and (slot.name in parameters or slot.name in stage.settings.params)
    }
    for word in sorted(ambiguous):
        yield f"{where()}: {{{word}}} is not your parameter; for that, write {{params.{word}}}"
    requests = [stage.settings.resources]
    requests += [o.resources[stage.name] for o in grid.file.overrides if stage.name in o.resources]
    given = set().union(*(request.model_fields_set for request in requests))
    if given & {"gpu_mem", "gpu_type"} and "gpus" not in given:
        yield f"{where('resources')}: gpu_mem and gpu_type alone ask for no GPU; add gpus: 1"
    texts = (stage.settings.command, *stage.settings.env.values())
    if grid.file.snapshot and any(f"{grid.source.project}/" in text for text in texts):
        yield f"{where()}: a project's absolute path leads past its snapshot; make it relative"
    if any(slot.mode == "hydra" for slot in stage.placeholders()):
        yield from hydra_folder.warning(grid, stage)
    for key, text in stage.settings.env.items():
        if re.search(r"\$\{?[A-Z_]", text):
            remedy = f"to expand it, export {key} in the command"
            yield f"{where('env', key)}: $ is plain text here; {remedy}"


def _identical_runs(grid: Grid) -> list[list[Run]]:
    """Replicas aside, which share whatever is not computed per replica."""
    if len({task.version for task in grid.tasks}) == len(grid.tasks):
        return []
    versions: dict[Run, list[str]] = defaultdict(list)
    for task in grid.tasks:
        for run in task.runs:
            versions[run].append(task.version)
    groups: dict[tuple[object, ...], list[Run]] = defaultdict(list)
    for run, own in versions.items():
        groups[run.replica, *own].append(run)
    return [runs for runs in groups.values() if len(runs) > 1]
