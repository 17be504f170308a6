"""This machine. Runners claim its GPUs; the controller only refuses what can never fit."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from expgrid.backends.base import Backend, Demand, Unreachable
from expgrid.backends.commands import call, one_line
from expgrid.errors import UserError
from expgrid.gpus.choice import Request, suitable
from expgrid.gpus.probe import Gpu, ProbeError, probe
from expgrid.runner.docker_exec import exec_line
from expgrid.units import format_memory

if TYPE_CHECKING:
    from expgrid.project import Project

_WHOLE_CARD = 1000


class LocalBackend(Backend):
    name = "local"
    runs_teams = True

    def admit(self, project: Project, demands: Sequence[Demand]) -> list[str]:
        distinct = {(d.task.stage, _request(d)): d for d in reversed(demands) if d.resources.gpus}
        for demand in distinct.values():
            self._require_gpus(project, demand)
        for stage in dict.fromkeys(demand.task.stage.name for demand in demands):
            _require_container(project, stage)
        largest = max(demands, key=lambda demand: demand.resources.mem or 0, default=None)
        if largest and (mem := largest.resources.mem or 0) > _physical_memory():
            has = format_memory(_physical_memory())
            return [f"{largest.task} asks for {format_memory(mem)}, but this machine has {has}"]
        return []

    def settings(self, project: Project, stage: str) -> dict[str, Any]:
        return project.site.settings(stage).local.model_dump() | {
            "gpus": project.site.settings(stage).local.allowed_gpus()
        }

    def python(self, project: Project, stage: str) -> str:
        return "python3" if project.site.settings(stage).local.exec else self.default_python

    def capacity(self, project: Project) -> dict[str, int]:
        limits = {"mem_mb": _physical_memory()}
        if "_probed" in self.__dict__:  # some task asks for a GPU
            cards = {gpu.number for s in project.grid.stages for gpu in self._usable(project, s)}
            # Without this limit, tasks that wait for a card would fill Snakemake's cores.
            limits["gpu_share"] = _WHOLE_CARD * len(cards)
        return limits

    def gpu_share(self, project: Project, demand: Demand) -> int:
        gpus, gpu_mem = demand.resources.gpus, demand.resources.gpu_mem
        if not (gpus and gpu_mem):
            return _WHOLE_CARD * gpus
        usable = self._usable(project, demand.task.stage.name)
        largest = max([gpu_mem, *(gpu.total or 0 for gpu in usable)])
        return gpus * max(_WHOLE_CARD * gpu_mem // largest, 1)

    @cached_property
    def _probed(self) -> list[Gpu] | ProbeError:
        try:
            return probe()
        except ProbeError as error:
            return error

    def _usable(self, project: Project, stage: str) -> list[Gpu]:
        gpus = [] if isinstance(self._probed, ProbeError) else self._probed
        allowed = project.site.settings(stage).local.allowed_gpus()
        return [gpu for gpu in gpus if gpu.is_among(allowed) and gpu.used is not None]

    def _require_gpus(self, project: Project, demand: Demand) -> None:
        stage, request = demand.task.stage.name, _request(demand)
        usable = self._usable(project, stage)
        if len(suitable(usable, request)) >= request.gpus:
            return
        cards = ", ".join(f"{g.number} ({g.name}, {format_memory(g.total or 0)})" for g in usable)
        have = f"the GPUs that it may use are: {cards or 'none'}"
        if isinstance(self._probed, ProbeError):
            have = str(self._probed)
        problem = f"{demand.task} asks for {request}, but {have}"
        remedy = "ask for less, use another --profile, or add --config cpu=true"
        raise UserError(f"{project.where_requested(demand.task, 'gpus')}: {problem}; {remedy}")


def _require_container(project: Project, stage: str) -> None:
    local, root = project.site.settings(stage).local, str(project.root)
    if not local.exec:
        return
    where = project.site.where(stage, "local", "exec")
    # The inode tells the folder itself from a copy that the image has at the same path.
    folders = [root, *filter(os.path.isdir, [project.store.results])]
    try:
        answer = call(
            [*exec_line(local.exec, local.user, "/"), 'ls -diL "$@"; true', "sh", *folders]
        )
    except Unreachable as error:
        raise UserError(f"{where}: {error}; mend Docker, or remove this setting") from None
    if answer.returncode:
        said = one_line(answer.stderr + answer.stdout)
        raise UserError(f"{where}: {said}; start that container, or name one from `docker ps`")
    seen = {line.split()[0] for line in answer.stdout.splitlines() if line.strip()}
    for folder in folders:
        if str(os.stat(folder).st_ino) not in seen:
            problem = f"the container {local.exec} does not see {folder}"
            raise UserError(f"{where}: {problem}; start it with that folder mounted at that path")


def _request(demand: Demand) -> Request:
    return Request(demand.resources.gpus, demand.resources.gpu_type, demand.resources.gpu_mem)


def _physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 1024**2


BACKEND = LocalBackend
