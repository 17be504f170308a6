"""Packs: jobs that run many tasks. Each has a folder like a task's, store/.packs/QUEUE-ID."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple

from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.folder import Store
from expgrid.store.owners import is_copied
from expgrid.store.record_schema import TaskFile, has_verdict
from expgrid.store.tickets import Need, TicketQueue

STAGE = ".packs"
FINISHED = "finished"
"""A pack's one output. Ending without it asks for another slice, as for any task."""
_SPARE_TASK = "task.spare"
_IDLE = "idle.json"

_over: set[str] = set()
"""A pack's verdict is final, so a launch reads it only once."""


class Room(NamedTuple):
    """What a pack has, or has left."""

    gpus: int
    cpus: int
    mem: int
    grace: float

    @classmethod
    def of(cls, pack: TaskFile) -> Room:
        return cls(pack["gpus"], pack["cpus"] or 1, pack["mem"] or 0, pack["grace"])

    def holds(self, need: Need) -> bool:
        amounts = (need.gpus, need.cpus, need.mem, need.grace)
        return all(amount <= most for amount, most in zip(amounts, self, strict=True))

    def less(self, need: Need) -> Room:
        return Room(self.gpus - need.gpus, self.cpus - need.cpus, self.mem - need.mem, self.grace)


def new_pack(results: str, queue: str) -> Execution:
    return Store(results).new_execution(STAGE, queue)


def save_task(pack: Execution, task: TaskFile) -> None:
    """Under two names, since no plan can write it again after a purge."""
    pack.save_task(task)
    os.link(pack.file("task.json"), pack.file(_SPARE_TASK))


def queue_of(pack: Execution) -> TicketQueue:
    return TicketQueue(pack.results, pack.id.partition("-")[0])


def all_packs(results: str) -> list[Execution]:
    store = Store(results)
    return [store.execution(STAGE, name) for name in sorted(store.names(STAGE))]


def unfinished_packs(results: str, queue: str = "") -> list[Execution]:
    found = []
    for pack in all_packs(results):
        if pack.id.startswith(queue) and pack.path not in _over:
            if has_verdict(record := pack.record()):
                _over.add(pack.path)
            elif record or pack.submission():
                found.append(pack)
                if not os.path.exists(pack.file("task.json")):
                    with suppress(OSError):
                        os.link(pack.file(_SPARE_TASK), pack.file("task.json"))
    return found


def is_ours(pack: Execution) -> bool:
    """Not a colleague's, nor in a copy of its results folder."""
    return os.stat(pack.path).st_uid == os.getuid() and not is_copied(pack)


def idle_gpu_seconds(pack: Execution) -> float:
    """For how long it has held GPUs on which it ran nothing, over all its attempts."""
    seconds = files.read_json(pack.file(_IDLE))
    return seconds if isinstance(seconds, int | float) else 0


def save_idle_gpu_seconds(pack: Execution, seconds: float) -> None:
    files.write_json(pack.file(_IDLE), round(seconds, 3))
