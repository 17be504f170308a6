"""Take this machine's GPUs for a task, or for all of a team at once."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence

from expgrid.gpus import claims
from expgrid.gpus.choice import Claim, Policy, Request, choose
from expgrid.gpus.forecast import Shortage, outlook, seconds_to_wait
from expgrid.gpus.probe import Gpu, ProbeError, probe
from expgrid.store.record_schema import TaskFile


def book(tasks: Sequence[TaskFile]) -> dict[str, claims.HeldClaim] | Shortage:
    """The claims of those that need GPUs, by label, or what to wait for.

    It is all or none, so that two teams cannot each hold half.
    """
    if not (wanting := [task for task in tasks if task["gpus"]]):
        return {}
    try:
        gpus = probe()
    except ProbeError as error:
        return Shortage(f"{Request.of(wanting[0])}: {error}")
    limit = max(task["time"] or 0 for task in tasks)  # workers have their trainers'
    with claims.deciding():
        if isinstance(placed := place(tasks, gpus, claims.live_claims()), Shortage):
            return placed
        until = time.time() + limit if limit else None
        return {
            label: claims.HeldClaim(placed[label], label, task["gpu_mem"], until)
            for task in wanting
            for label in [task["label"]]
        }


def place(
    tasks: Sequence[TaskFile], gpus: Sequence[Gpu], held: Mapping[str, list[Claim]]
) -> dict[str, list[Gpu]] | Shortage:
    """GPUs for all that need some, by label, or what stands in the way."""
    taken, placed = {uuid: list(found) for uuid, found in held.items()}, {}
    # The choosiest first: a named model, then whole cards, then large shares.
    for task in sorted(tasks, key=lambda t: (not t["gpu_type"], -(t["gpu_mem"] or 2**40))):
        if not task["gpus"]:
            continue
        allowed = [gpu for gpu in gpus if gpu.is_among(task["settings"]["gpus"])]
        request, policy = Request.of(task), Policy.of(task["settings"])
        if isinstance(chosen := choose(allowed, taken, request, policy), str):
            whose = f" for {task['label']}" if len(tasks) > 1 else ""
            forecast = outlook([seconds_to_wait(allowed, taken, request, policy)])
            return Shortage(f"{request}{whose}: {chosen}{forecast}", has_forecast=bool(forecast))
        placed[task["label"]] = chosen
        for gpu in chosen:
            claim = Claim(task["label"], task["gpu_mem"], lambda _: False)
            taken.setdefault(gpu.uuid, []).append(claim)
    return placed
