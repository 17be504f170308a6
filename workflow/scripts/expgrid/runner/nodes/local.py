"""A machine with no scheduler: the runner claims its GPUs itself."""

from __future__ import annotations

import time

from expgrid.gpus import BY_BUS
from expgrid.gpus.booking import book
from expgrid.gpus.claims import HeldClaim, name_leader
from expgrid.runner.command import Command
from expgrid.runner.detached import DetachedCommand
from expgrid.runner.nodes import Node, Wait
from expgrid.store.formats import Record
from expgrid.store.processes import Identity

_LONGEST_PAUSE_SECONDS = 3.0


class LocalNode(Node):
    _claim: HeldClaim | None = None

    def reserve(self, wait: Wait) -> list[str] | None:
        if not self.task["gpus"]:
            return []
        pause = 0.2  # the last task's memory is usually free within moments
        while isinstance(granted := self._try_to_claim(), str):
            next_try = time.monotonic() + pause
            while (left := next_try - time.monotonic()) > 0:
                if not wait(granted, left):
                    return None
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        return granted

    def _try_to_claim(self) -> list[str] | str:
        if isinstance(booked := book([self.task]), str):
            return f"waiting for {booked}"
        self._claim = booked[self.task["label"]]
        return [str(gpu.number) for gpu in self._claim.gpus]

    def environment(self, gpus: list[str]) -> dict[str, str]:
        return super().environment(gpus) | BY_BUS

    def spawn(self, variables: dict[str, str], seconds: float) -> Command | DetachedCommand:
        if not self.task["settings"].get("exec"):
            return super().spawn(variables, seconds)
        from expgrid.runner.docker_exec import ExecCommand

        # A container that was given only some of the GPUs numbers them differently.
        uuids = ",".join(gpu.uuid for gpu in self._claim.gpus) if self._claim else ""
        variables = variables | {"CUDA_VISIBLE_DEVICES": uuids}
        return ExecCommand.enter(self.execution, self.task, variables, self.descriptors())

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


NODE = LocalNode
