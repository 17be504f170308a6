"""A machine with no scheduler: the runner claims its GPUs itself."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from expgrid.runner.command import Command
from expgrid.runner.detached import DetachedCommand
from expgrid.runner.nodes import Node, Wait
from expgrid.store.formats import Record
from expgrid.store.processes import Identity

if TYPE_CHECKING:
    from expgrid.gpus.claims import HeldClaim

_LONGEST_PAUSE_SECONDS = 3.0


class LocalNode(Node):
    _claim: HeldClaim | None = None
    _uuids = ""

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
        # Here, so that the many short tasks that need no GPU start sooner.
        from expgrid.gpus import claims
        from expgrid.gpus.choice import Policy, Request, choose
        from expgrid.gpus.forecast import outlook, seconds_to_wait
        from expgrid.gpus.probe import ProbeError, probe

        request = Request(self.task["gpus"], self.task["gpu_type"], self.task["gpu_mem"])
        settings = self.task["settings"]
        try:
            allowed = [gpu for gpu in probe() if gpu.is_among(settings["gpus"])]
        except ProbeError as error:
            return f"waiting for {request}: {error}"
        policy = Policy(settings["free"], settings["free_below"])
        with claims.deciding():
            chosen = choose(allowed, held := claims.live_claims(), request, policy)
            if isinstance(chosen, str):
                forecast = outlook([seconds_to_wait(allowed, held, request, policy)])
                return f"waiting for {request}: {chosen}{forecast}"
            self._uuids = ",".join(uuids := [gpu.uuid for gpu in chosen])
            until = self.task["time"] and time.time() + self.task["time"]
            self._claim = claims.HeldClaim(uuids, self.task["label"], request.gpu_mem, until)
        return [str(gpu.number) for gpu in chosen]

    def environment(self, gpus: list[str]) -> dict[str, str]:
        # By default CUDA puts the fastest card first, and its numbers differ from nvidia-smi's.
        return super().environment(gpus) | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}

    def spawn(self, variables: dict[str, str], seconds: float) -> Command | DetachedCommand:
        if not self.task["settings"].get("exec"):
            return super().spawn(variables, seconds)
        from expgrid.runner.docker_exec import ExecCommand

        # A container that was given only some of the GPUs numbers them differently.
        variables = variables | {"CUDA_VISIBLE_DEVICES": self._uuids}
        return ExecCommand.enter(self.execution, self.task, variables, self.descriptors())

    def descriptors(self) -> tuple[int, ...]:
        return (self._claim.descriptor,) if self._claim else ()

    def started(self, leader: Identity) -> None:
        if self._claim:
            self._claim.name_leader(leader)

    def release(self) -> None:
        if self._claim:
            self._claim.release()
        self._claim = None

    def continues_in_place(self, record: Record) -> bool:
        return True


NODE = LocalNode
