"""Group a grid's tasks by all that decides whether a job of theirs can run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from expgrid.backends.api import Backend
from expgrid.control.agenda import Agenda
from expgrid.errors import UserError, abridge
from expgrid.gpus.choice import Request
from expgrid.plan.project import Project
from expgrid.plan.unit import Unit
from expgrid.quantities import count, format_duration, format_memory

MOST_KINDS = 20


class Kind(NamedTuple):
    project: Project
    backend: Backend
    units: list[Unit]
    """The one with the longest time comes first, and stands for all."""

    def __str__(self) -> str:
        own = {unit.task.stage.name for unit in self.units}
        stages = abridge(name for name in self.project.grid.stages if name in own)
        asked = self.project.resources(self.units[0].task)
        parts = [
            asked.nodes > 1 and count(asked.nodes, "node"),
            asked.gpus and str(Request(asked.gpus, asked.gpu_type, asked.gpu_mem)),
            count(asked.cpus or 1, "CPU"),
            asked.mem and format_memory(asked.mem),
            asked.time and format_duration(asked.time),
            " ".join(asked.sbatch),
            self.backend.is_this_machine and "on this machine",
        ]
        text = ", ".join(str(part) for part in parts if part)
        return f"{stages} ({count(len(self.units), 'task')}): {text}"

    @property
    def stage(self) -> str:
        return self.units[0].task.stage.name

    def where(self, *keys: str) -> str:
        """The file, line and path of one of the site's settings."""
        return self.project.site.where(self.stage, *keys)

    def where_any(self, keys: tuple[str, ...]) -> str:
        """The same for some keys of the back end's section."""
        others = f" (or {', '.join(keys[1:])})" if keys[1:] else ""
        return self.where(self.backend.name, *keys[:1]) + others


def kinds_of(agenda: Agenda, units: Iterable[Unit]) -> list[Kind]:
    project = agenda.project
    at_site = {
        stage: repr(project.site.settings(stage).model_copy(update={"resources": 0, "max_jobs": 0}))
        for stage in project.grid.stages
    }
    groups: dict[tuple[object, ...], list[Unit]] = {}
    for unit in units:
        stage, asked = unit.task.stage, project.resources(unit.task)
        # A scheduler that grants the longest time grants the others, but not one that is unset.
        shape = repr({**vars(asked), "time": bool(asked.time)})
        continues = stage.settings.slices > 1 or stage.settings.retries > 0
        key = agenda.backend_of(unit), at_site[stage.name], shape, continues
        groups.setdefault(key, []).append(unit)
    if len(groups) > MOST_KINDS:
        problem = f"these tasks make {len(groups)} kinds of request, and {MOST_KINDS} are the most"
        raise UserError(f"{problem}; name some, as in: expgrid doctor 'train/mlp*'")
    for group in groups.values():
        group.sort(key=lambda unit: -(project.resources(unit.task).time or 0))
    return [Kind(project, agenda.backend_of(group[0]), group) for group in groups.values()]
