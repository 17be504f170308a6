"""What a task in a pack does differently from one that has a job of its own."""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from expgrid.gpus import visibility
from expgrid.gpus.probe import Gpu, model_of
from expgrid.runner.command import NotStarted
from expgrid.runner.command_line import THREAD_VARIABLES
from expgrid.runner.node import Node, Wait, node_class
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Attempt, Record

WANTS_ANOTHER_TURN = 75


class Seat(NamedTuple):
    """What the pack gives a task."""

    pack: Execution
    job: Attempt
    """The pack's own."""
    cards: list[Gpu]
    deadline: float
    """By time.monotonic."""
    is_whole_pack: bool


class PackedNode(Node):
    interrupts_slices = True

    def __init__(self, execution: Execution, seat: Seat) -> None:
        super().__init__(execution, execution.task())
        self._seat, self.pack = seat, seat.pack.id

    def reserve(self, wait: Wait) -> list[str] | None:
        if self.task["on_timeout"] == "done" and self.seconds_left() < (self.task["time"] or 0):
            raise NotStarted(
                "its pack was granted less than the task's time, which under on_timeout: done "
                "decides the result; choose a queue that allows the pack's time, or set pack: off"
            )
        return [card.uuid for card in self._seat.cards]

    def gpu_model(self, gpus: list[str]) -> str:
        named = [card for card in self._seat.cards if card.name]
        return model_of(named) or self._seat.job.get("gpu_model", "")

    def environment(self, gpus: list[str]) -> dict[str, str]:
        # The pack has been pinned already, on AMD's cards under other numbers than the job's.
        pinned = dict(zip(self._seat.job["gpus"], visibility.granted(os.environ), strict=False))
        variables = super().environment([pinned.get(device, device) for device in gpus])
        if self._seat.is_whole_pack:
            return variables
        env, cards = os.environ | (self.execution.env(self.task) or {}), self._seat.cards
        unset = (name for name in THREAD_VARIABLES if name not in env)
        variables |= dict.fromkeys(unset, str(self.task["cpus"] or 1))
        return variables | node_class(self.task).share_variables(
            self.task, [card.number for card in cards], env, self._seat.pack.file("bin")
        )

    def name(self) -> str | None:
        return self._seat.job.get("node")

    def job_id(self) -> str | None:
        return self._seat.job["job_id"]

    def seconds_left(self) -> float:
        return self._seat.deadline - time.monotonic()

    def request_next_attempt(self, record: Record, *, was_preempted: bool) -> int:
        return WANTS_ANOTHER_TURN
