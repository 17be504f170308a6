"""Warnings about grids that are valid, but probably do not do what their author means."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from expgrid.errors import abridge
from expgrid.grid.checks import unused_parameters
from expgrid.grid.load import Grid
from expgrid.grid.runs import Run, parameter_names


def advice(grid: Grid) -> Iterator[str]:
    for name in unused_parameters(grid.file, grid.stages):
        yield f'no stage uses the parameter "{name}"'
    parameters = parameter_names(grid.file)
    for name, stage in grid.stages.items():
        ambiguous = {
            slot.name
            for slot in stage.placeholders()
            if slot.kind not in ("param", "seed")
            and slot.name in (*parameters, *stage.settings.params)
        }
        for word in sorted(ambiguous):
            where = grid.document.where(("stages", name))
            yield f"{where}: {{{word}}} is not your parameter; for that, write {{params.{word}}}"
        requests = [stage.settings.resources]
        requests += [o.resources[name] for o in grid.file.overrides if name in o.resources]
        given = set().union(*(request.model_fields_set for request in requests))
        if given & {"gpu_mem", "gpu_type"} and "gpus" not in given:
            where = grid.document.where(("stages", name, "resources"))
            yield f"{where}: gpu_mem and gpu_type alone ask for no GPU; add gpus: 1"
        texts = (stage.settings.command, *stage.settings.env.values())
        if grid.file.snapshot and any(f"{grid.source.project}/" in text for text in texts):
            where = grid.document.where(("stages", name))
            yield f"{where}: a project's absolute path leads past its snapshot; make it relative"
        for key, text in stage.settings.env.items():
            if re.search(r"\$\{?[A-Z_]", text):
                where = grid.document.where(("stages", name, "env", key))
                yield f"{where}: $ is plain text here; to expand it, export {key} in the command"
    if twins := _identical_runs(grid):
        yield (
            "nothing that these runs differ in reaches a command, so they share every result: "
            + abridge(" = ".join(run.name for run in runs[:2]) for runs in twins)
        )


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
