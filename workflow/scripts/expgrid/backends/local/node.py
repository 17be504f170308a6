"""A machine with no scheduler: the runner claims its GPUs itself."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Sequence

from expgrid.backends.local.docker_exec import ExecCommand, enter_at_terminal
from expgrid.gpus.booking import book
from expgrid.gpus.claims import HeldClaim, name_leader
from expgrid.gpus.forecast import Shortage
from expgrid.gpus.probe import BY_BUS, model_of
from expgrid.runner.command import Command
from expgrid.runner.command_line import THREAD_VARIABLES
from expgrid.runner.member_launch import CLAIM_VARIABLE, Started, member_line
from expgrid.runner.node import Node, Wait
from expgrid.runner.remote_attempt import RemoteAttempt
from expgrid.store.processes import Identity
from expgrid.store.record_schema import Record
from expgrid.store.team import Member

_LONGEST_PAUSE_SECONDS = 3.0


class LocalNode(Node):
    _claim: HeldClaim | None = None

    def reserve(self, wait: Wait) -> list[str] | None:
        if not self.task["gpus"]:
            return []
        pause = 0.2  # the last task's memory is usually free within moments
        while isinstance(granted := self._try_to_claim(), Shortage):
            next_try = time.monotonic() + pause
            while (left := next_try - time.monotonic()) > 0:
                if not wait(granted, left):
                    return None
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        return granted

    def _try_to_claim(self) -> list[str] | Shortage:
        if isinstance(booked := book([self.task]), Shortage):
            return booked
        self._claim = booked[self.task["label"]]
        return [str(gpu.number) for gpu in self._claim.gpus]

    def gpu_model(self, gpus: list[str]) -> str:
        return model_of(self._claim.gpus if self._claim else ())

    def environment(self, gpus: list[str]) -> dict[str, str]:
        return {"CUDA_VISIBLE_DEVICES": ",".join(gpus)} | BY_BUS

    def spawn(self, variables: dict[str, str], seconds: float) -> Command | RemoteAttempt:
        if not self.task["settings"].get("exec"):
            return super().spawn(variables, seconds)
        variables = variables | self._cards_by_uuid()
        return ExecCommand.enter(self.execution, self.task, variables, self.descriptors())

    def foreground(self, variables: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        if not self.task["settings"].get("exec"):
            return super().foreground(variables)
        return enter_at_terminal(self.execution, self.task, variables | self._cards_by_uuid())

    def _cards_by_uuid(self) -> dict[str, str]:
        """A container that was given only some of the GPUs numbers them differently."""
        uuids = ",".join(gpu.uuid for gpu in self._claim.gpus) if self._claim else ""
        return {"CUDA_VISIBLE_DEVICES": uuids}

    def start_members(
        self, members: Sequence[Member], token: str, env: dict[str, str]
    ) -> list[Started] | Shortage:
        if isinstance(booked := book([member.task for member in members]), Shortage):
            return booked
        return [_start_member(member, env, booked.get(member.task["label"])) for member in members]

    def descriptors(self) -> tuple[int, ...]:
        return (self._claim.descriptor,) if self._claim else ()

    def started(self, leader: Identity) -> None:
        if self._claim:
            name_leader(self._claim.descriptor, leader)

    def release(self) -> None:
        if self._claim:
            self._claim.release()
        self._claim = None

    def continues_in_place(self, record: Record) -> bool:
        return True


def _start_member(member: Member, env: dict[str, str], claim: HeldClaim | None) -> Started:
    env = env | BY_BUS | dict.fromkeys(THREAD_VARIABLES, str(member.task["cpus"] or 1))
    env["CUDA_VISIBLE_DEVICES"] = ",".join(str(gpu.number) for gpu in claim.gpus) if claim else ""
    held = [claim.descriptor] if claim else []
    env[CLAIM_VARIABLE] = "".join(map(str, held))
    process = subprocess.Popen(member_line([member], ""), env=env, pass_fds=held)
    for descriptor in held:  # the claim now lasts as long as that supervisor
        os.close(descriptor)
    return Started(process, [member])


NODE = LocalNode
