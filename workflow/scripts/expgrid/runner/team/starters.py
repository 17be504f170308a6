"""Start the supervisors of one round: here, or across the nodes of a Slurm job."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from expgrid import runner
from expgrid.gpus import BY_BUS
from expgrid.gpus.booking import book
from expgrid.gpus.claims import HeldClaim
from expgrid.runner.slurm_geometry import task_geometry
from expgrid.runner.team.member import CLAIM_VARIABLE
from expgrid.store.team import Member

_MEMBER = runner.python_line("expgrid.runner.team")


class Started(NamedTuple):
    process: subprocess.Popen[bytes]
    members: Sequence[Member]


def start_here(members: Sequence[Member], env: dict[str, str]) -> list[Started] | str:
    """Or what to wait for."""
    if isinstance(booked := book([member.task for member in members]), str):
        return booked
    return [_start_one(member, env, booked.get(member.task["label"])) for member in members]


def _start_one(member: Member, env: dict[str, str], claim: HeldClaim | None) -> Started:
    env = env | BY_BUS | dict.fromkeys(runner.THREAD_VARIABLES, str(member.task["cpus"] or 1))
    env["CUDA_VISIBLE_DEVICES"] = ",".join(str(gpu.number) for gpu in claim.gpus) if claim else ""
    held = [claim.descriptor] if claim else []
    env[CLAIM_VARIABLE] = "".join(map(str, held))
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
