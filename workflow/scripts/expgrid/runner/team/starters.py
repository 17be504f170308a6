"""Start the supervisors of one round: here, or across the nodes of a Slurm job."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from expgrid import runner
from expgrid.gpus import claims
from expgrid.gpus.choice import Claim, Policy, Request, choose
from expgrid.gpus.probe import Gpu, ProbeError, probe
from expgrid.runner.nodes.slurm import task_geometry
from expgrid.store.team import Member

_MEMBER = runner.python_line("expgrid.runner.team")


class Started(NamedTuple):
    process: subprocess.Popen[bytes]
    members: Sequence[Member]


def place(
    members: Sequence[Member], gpus: Sequence[Gpu], held: Mapping[str, list[Claim]]
) -> dict[str, list[Gpu]] | str:
    """GPUs for all of the members, by label, or what stands in the way."""
    taken, placed = {uuid: list(found) for uuid, found in held.items()}, {}
    # The choosiest first: a named model, then whole cards, then large shares.
    tasks = [member.task for member in members if member.task["gpus"]]
    for task in sorted(tasks, key=lambda t: (not t["gpu_type"], -(t["gpu_mem"] or 2**40))):
        settings = task["settings"]
        allowed = [gpu for gpu in gpus if gpu.is_among(settings["gpus"])]
        request = Request(task["gpus"], task["gpu_type"], task["gpu_mem"])
        chosen = choose(allowed, taken, request, Policy(settings["free"], settings["free_below"]))
        if isinstance(chosen, str):
            return f"{request} for {task['label']}: {chosen}"
        placed[task["label"]] = chosen
        for gpu in chosen:
            claim = Claim(task["label"], task["gpu_mem"], lambda _: False)
            taken.setdefault(gpu.uuid, []).append(claim)
    return placed


def start_here(members: Sequence[Member], env: dict[str, str]) -> list[Started] | str:
    """Takes every member's GPUs at once, so that two teams cannot each hold half."""
    if not any(member.task["gpus"] for member in members):
        return [_start_one(member, env, []) for member in members]
    try:
        gpus = probe()
    except ProbeError as error:
        return f"GPUs: {error}"
    with claims.deciding():
        if isinstance(placed := place(members, gpus, claims.live_claims()), str):
            return placed
        return [_start_one(member, env, placed.get(member.task["label"], [])) for member in members]


def _start_one(member: Member, env: dict[str, str], gpus: list[Gpu]) -> Started:
    task = member.task
    env = env | dict.fromkeys(runner.THREAD_VARIABLES, str(task["cpus"] or 1))
    env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    env["CUDA_VISIBLE_DEVICES"] = ",".join(str(gpu.number) for gpu in gpus)
    uuids = [gpu.uuid for gpu in gpus]
    held = [claims.HeldClaim(uuids, task["label"], task["gpu_mem"]).descriptor] if gpus else []
    process = subprocess.Popen([*_MEMBER, "", member.execution.path], env=env, pass_fds=held)
    for descriptor in held:  # the claim now lasts as long as that supervisor
        os.close(descriptor)
    return Started(process, [member])


def start_in_slurm(
    groups: Sequence[Sequence[Member]], members: Sequence[Member], token: str, env: dict[str, str]
) -> list[Started]:
    """`groups` are the job's components. After a requeue, some of their members may be done."""
    wanted, started = {member.execution.key for member in members}, []
    for index, group in enumerate(groups):
        if not (own := [member for member in group if member.execution.key in wanted]):
            continue
        command = [*_MEMBER, token, *(member.execution.path for member in own)]
        # A signal makes srun kill its tasks at once, so a lone trainer runs without it.
        if index > 0 or len(group) > 1:
            geometry = task_geometry(group) | {"ntasks": len(own), "het-group": str(index)}
            if "gpus-per-task" in geometry:  # Slurm 22.05 binds no GPUs if srun names the model
                geometry["gpus-per-task"] = group[0].task["gpus"]
            options = [f"--{name}={value}" for name, value in geometry.items() if value]
            command = ["srun", "--export=ALL", "--wait=0", *options, *command]
        started.append(Started(subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL), own))
    return started
