"""What a launch must know of this machine: its GPUs, its memory, and a container to enter."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from expgrid.backends.answers import Unreachable
from expgrid.backends.api import Backend
from expgrid.backends.commands import call, one_line
from expgrid.backends.local.docker_exec import exec_line
from expgrid.backends.local.settings import LocalSettings
from expgrid.backends.requests import Allocation, StageSite, TaskRequest
from expgrid.errors import UserError
from expgrid.gpus import claims
from expgrid.gpus.booking import place
from expgrid.gpus.choice import Policy, Request, lasting_obstacle, suitable
from expgrid.gpus.forecast import Shortage
from expgrid.gpus.overview import HostView
from expgrid.gpus.probe import Gpu, ProbeError, probe
from expgrid.quantities import format_memory
from expgrid.store.processes import hostname

_WHOLE_CARD = 1000

Site = StageSite[LocalSettings]


class LocalBackend(Backend):
    name = "local"
    is_this_machine = True
    can_run_teams = True
    placement_settings = ("exec",)
    gpu_settings = ("gpus", "exec")

    def validate(self, requests: Sequence[TaskRequest[LocalSettings]]) -> list[str]:
        distinct = {(r.site, _cards(r)): r for r in reversed(requests) if r.resources.gpus}
        for request in distinct.values():
            self._require_gpus(request)
        for site in dict.fromkeys(request.site for request in requests):
            _require_container(site)
        largest = max(requests, key=lambda request: request.resources.mem or 0, default=None)
        if largest and (mem := largest.resources.mem or 0) > _physical_memory():
            has = format_memory(_physical_memory())
            return [f"{largest.task} asks for {format_memory(mem)}, but this machine has {has}"]
        return []

    def validate_team(self, first: TaskRequest[LocalSettings], team: Allocation) -> None:
        tasks = [member.task for group in team.shape for member in group]
        if in_container := next((task for task in tasks if task["settings"]["exec"]), None):
            problem = "trainers and workers cannot run through exec; use wrapper"
            raise UserError(f"{in_container['origins']['exec']}: {problem}")
        gpus = self._gpus() if any(task["gpus"] for task in tasks) else []
        idle = [gpu._replace(used=0, processes=[]) for gpu in gpus]
        if isinstance(shortage := place(tasks, idle, {}), Shortage):
            raise UserError(
                f"{first.where('gpus')}: {first.task} and its team can never fit on this machine "
                f"at once ({shortage.text}); ask for less, or let them share cards with gpu_mem"
            )

    def settings(self, site: Site) -> dict[str, Any]:
        return site.settings.model_dump() | {"gpus": site.settings.allowed_gpus()}

    def python(self, site: Site) -> str:
        return "python3" if site.settings.exec else super().python(site)

    def capacity(self, sites: Sequence[Site]) -> dict[str, int]:
        limits = {"mem_mb": _physical_memory()}
        if "_probed" in self.__dict__:  # some task asks for a GPU
            cards = {gpu.number for site in sites for gpu in self._usable(site)}
            # Without this limit, tasks that wait for a card would fill Snakemake's cores.
            limits["gpu_share"] = _WHOLE_CARD * len(cards)
        return limits

    def gpu_share(self, request: TaskRequest[LocalSettings]) -> int:
        gpus, gpu_mem = request.resources.gpus, request.resources.gpu_mem
        if not (gpus and gpu_mem):
            return _WHOLE_CARD * gpus
        largest = max([gpu_mem, *(gpu.total or 0 for gpu in self._usable(request.site))])
        return gpus * max(_WHOLE_CARD * gpu_mem // largest, 1)

    def gpu_hosts(self, sites: Sequence[Site]) -> list[HostView]:
        try:
            gpus = probe()
        except ProbeError as error:
            raise UserError(f"{error}; run this on a GPU server, or give the site a pool") from None
        with claims.deciding():
            held = claims.live_claims()
        settings = sites[0].settings
        return [HostView(hostname(), settings.allowed_gpus(), _policy(sites[0]), gpus, held)]

    @cached_property
    def _probed(self) -> list[Gpu] | ProbeError:
        try:
            return probe()
        except ProbeError as error:
            return error

    def _gpus(self) -> list[Gpu]:
        return [] if isinstance(self._probed, ProbeError) else self._probed

    def _allowed(self, site: Site) -> list[Gpu]:
        allowed = site.settings.allowed_gpus()
        return [gpu for gpu in self._gpus() if gpu.is_among(allowed)]

    def _usable(self, site: Site) -> list[Gpu]:
        return [gpu for gpu in self._allowed(site) if not _why_unusable(gpu, site)]

    def _require_gpus(self, request: TaskRequest[LocalSettings]) -> None:
        usable, wanted = self._usable(request.site), _cards(request)
        if len(suitable(usable, wanted)) >= wanted.gpus:
            return
        cards = ", ".join(map(_card_text, usable))
        have = f"the GPUs that it may use are: {cards or 'none'}"
        for gpu in self._allowed(request.site):
            if reason := _why_unusable(gpu, request.site):
                have += f"; GPU {gpu.number} {reason}"
        if any(name.startswith("MIG-") for name in request.site.settings.allowed_gpus() or ()):
            have = "CUDA_VISIBLE_DEVICES names MIG instances, which only a scheduler can hand out"
        if isinstance(self._probed, ProbeError):
            have = str(self._probed)
        problem = f"{request.task} asks for {wanted}, but {have}"
        remedy = "ask for less, use another --profile, or add --config cpu=true"
        raise UserError(f"{request.where('gpus')}: {problem}; {remedy}")


def _policy(site: Site) -> Policy:
    return Policy(site.settings.free, site.settings.free_below)


def _why_unusable(gpu: Gpu, site: Site) -> str | None:
    is_faulty = gpu.used is None and not gpu.never_reports_memory
    fault = "does not report its memory" if is_faulty else None
    return lasting_obstacle(gpu, _policy(site)) or fault


def _card_text(gpu: Gpu) -> str:
    memory = f", {format_memory(gpu.total)}" if gpu.total else ""
    return f"{gpu.number} ({gpu.name}{memory})"


def _require_container(site: Site) -> None:
    local, root = site.settings, site.project_folder
    if not local.exec:
        return
    where = site.where("exec")
    # The inode tells the folder itself from a copy that the image has at the same path.
    folders = [root, *filter(os.path.isdir, [site.results_folder])]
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


def _cards(request: TaskRequest[LocalSettings]) -> Request:
    resources = request.resources
    return Request(resources.gpus, resources.gpu_type, resources.gpu_mem)


def _physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 1024**2


BACKEND = LocalBackend
