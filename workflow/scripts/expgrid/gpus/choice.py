"""Which GPUs of a host a task may take, given what is on them. The same rules on every host."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from expgrid.gpus.probe import Gpu
from expgrid.quantities import count, format_memory
from expgrid.store.record_schema import TaskFile


class Request(NamedTuple):
    gpus: int
    gpu_type: str | None
    gpu_mem: int | None

    @classmethod
    def of(cls, task: TaskFile) -> Request:
        return cls(task["gpus"], task["gpu_type"], task["gpu_mem"])

    def __str__(self) -> str:
        model = f" of type {self.gpu_type}" if self.gpu_type else ""
        memory = f" with {format_memory(self.gpu_mem)}" if self.gpu_mem else ""
        return f"{count(self.gpus, 'GPU')}{model}{memory}"


class Policy(NamedTuple):
    free: str
    free_below: int

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Policy:
        return cls(settings["free"], settings["free_below"])


class Claim(NamedTuple):
    """An expgrid task's hold on a card, which counts before the task has used any memory."""

    label: str
    gpu_mem: int | None
    owns: Callable[[int], bool]
    """Whether a process id is one of that task's."""
    until: float | None = None
    """When its time limit ends."""


def suitable(gpus: Sequence[Gpu], request: Request) -> list[Gpu]:
    """The cards that could serve the request if they were idle."""
    return [
        gpu
        for gpu in gpus
        if _is_of_type(gpu.name, request.gpu_type)
        and not gpu.is_split
        and (gpu.never_reports_memory or (request.gpu_mem or 0) <= (gpu.total or 0))
    ]


def lasting_obstacle(gpu: Gpu, policy: Policy) -> str | None:
    """Why no task will ever take this card, however long it waits."""
    if gpu.is_split:
        return "is split into MIG instances, which only a scheduler can hand out"
    if gpu.never_reports_memory and policy.free != "no-process":
        return f"does not report its memory, which free: {policy.free} needs (set free: no-process)"
    return None


def choose(
    gpus: Sequence[Gpu], claims: Mapping[str, list[Claim]], request: Request, policy: Policy
) -> list[Gpu] | str:
    """The cards to take, or what stands in the way. `claims` is keyed by UUID."""
    free, obstacles = [], []
    for gpu in suitable(gpus, request):
        if reason := obstacle(gpu, claims.get(gpu.uuid, []), request, policy):
            obstacles.append(f"GPU {gpu.number} {reason}")
        else:
            free.append(gpu)
    if len(free) < request.gpus:
        return "; ".join(obstacles) or "too few suitable GPUs answer"
    # Filling shared cards first keeps whole ones for tasks that need them.
    free.sort(key=lambda gpu: -sum(claim.gpu_mem or 0 for claim in claims.get(gpu.uuid, [])))
    return sorted(free[: request.gpus], key=lambda gpu: gpu.number)


def obstacle(gpu: Gpu, claims: list[Claim], request: Request, policy: Policy) -> str | None:
    may_share = request.gpu_mem and not gpu.never_reports_memory
    if claims and not (may_share and all(claim.gpu_mem for claim in claims)):
        return f"is taken by {claims[0].label}"
    if reason := lasting_obstacle(gpu, policy):
        return reason
    declared = sum(claim.gpu_mem or 0 for claim in claims)
    others = [p for p in gpu.processes if not (p.pid and any(c.owns(p.pid) for c in claims))]
    may_join_others = policy.free == "room" and request.gpu_mem
    if others and not may_join_others:
        return f"is used by process {others[0].pid or '?'} ({others[0].name})"
    if gpu.used is None or gpu.total is None:
        return None if gpu.never_reports_memory else "does not report its memory"
    # In a container the process list is empty, and memory is the only sign of a colleague.
    is_strict = policy.free != "no-process" and not may_join_others
    if is_strict and gpu.used - declared >= policy.free_below:
        return f"has {format_memory(gpu.used)} in use, over the site's free_below"
    if may_join_others:
        ours = sum(p.mem or 0 for p in gpu.processes if p not in others)
        taken = gpu.used - ours + max(declared, ours)
    else:
        taken = max(declared, gpu.used) if claims else 0
    if taken + (request.gpu_mem or 0) > gpu.total:
        return f"has only {format_memory(max(gpu.total - taken, 0))} left"
    return None


def _is_of_type(name: str, wanted: str | None) -> bool:
    """a100 fits "NVIDIA A100-SXM4-80GB" but not "RTX A1000"; rtx_3090 and rtx3090 both fit."""
    if not wanted:
        return True
    letters = r"[\W_]*".join(re.sub(r"[\W_]", "", wanted))
    return bool(re.search(rf"(?<![^\W_]){letters}(?![^\W_])", name, re.IGNORECASE))
