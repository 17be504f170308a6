"""The queue from which packs take their tasks: a folder with a ticket for each.

A pack takes a ticket by renaming it, which the file server grants to one only. Tickets are no more
than an index: a task's submission and lease still decide who runs it, so losing one costs a wait.
"""

from __future__ import annotations

import hashlib
import json
import os
import time
from typing import NamedTuple

from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.folder import Store
from expgrid.store.lease import Lease
from expgrid.store.patience import OUTAGE_SECONDS
from expgrid.store.record_schema import Submission, TaskFile, has_verdict


class Need(NamedTuple):
    """What a task takes of a pack. An amount that it has not declared is 0."""

    stage: str
    gpus: int
    gpu_mem: int
    cpus: int
    mem: int
    time: float
    grace: float
    has_slices: bool
    avoided: tuple[str, ...]

    @classmethod
    def of(cls, task: TaskFile, mem: int | None, avoided: tuple[str, ...] = ()) -> Need:
        return cls(
            stage=task["label"].partition("/")[0],
            gpus=task["gpus"],
            gpu_mem=task["gpu_mem"] or 0,
            # A GPU task that names no cores is limited by its card alone.
            cpus=task["cpus"] or int(not task["gpus"]),
            mem=mem or 0,
            time=task["time"] or 0,
            grace=task["grace"],
            has_slices=task["slices"] > 1,
            avoided=avoided,
        )

    def kind(self) -> str:
        return hashlib.sha256(json.dumps(self).encode()).hexdigest()[:8]


class Ticket(NamedTuple):
    """All of this is in its name, so one listing shows the whole queue."""

    order: str
    token: str
    kind: str
    """Tickets of one kind have the same need."""
    pack: str = ""
    """The id of the pack that has taken it."""
    mark: str = ""

    @property
    def name(self) -> str:
        return ".".join(filter(None, self))

    @property
    def is_dropped(self) -> bool:
        return bool(self.mark)

    def is_spent(self, execution: Execution) -> bool:
        """Whether its task has ended, or its submission has been given up."""
        if has_verdict(execution.record()):
            return True
        if submission := execution.submission():
            return submission["token"] != self.token
        return not files.exists(execution.file("submission.json"))  # else a cache cut it short


class TicketQueue:
    def __init__(self, results: str, name: str) -> None:
        self.name, self._store = name, Store(results)
        self.folder = f"{self._store.ticket_queues}/{name}"
        self._needs: dict[str, Need] = {}

    @classmethod
    def of(cls, execution: Execution, submission: Submission) -> TicketQueue:
        return cls(execution.results, submission["queue"])

    def tickets(self) -> list[Ticket]:
        """Oldest first."""
        parts = (name.split(".") for name in sorted(files.entries(self.folder)))
        return [Ticket(*part) for part in parts if part[0].isdigit() and 3 <= len(part) <= 5]

    def add(self, execution: Execution, token: str, need: Need, order: str = "") -> Ticket:
        ticket = Ticket(order or f"{time.time_ns():020}", token, need.kind())
        os.makedirs(self.folder, exist_ok=True)
        files.write_json(self._path(ticket), {"key": execution.key, "need": need._asdict()})
        self._needs[ticket.kind] = need
        return ticket

    def need(self, ticket: Ticket) -> Need | None:
        """None if the ticket has moved since it was listed."""
        if ticket.kind not in self._needs and (content := files.read_json(self._path(ticket))):
            need = content["need"]
            self._needs[ticket.kind] = Need(**need | {"avoided": tuple(need["avoided"])})
        return self._needs.get(ticket.kind)

    def execution(self, ticket: Ticket) -> Execution | None:
        content = files.read_json(self._path(ticket))
        return self._store.execution(*content["key"].split("/")) if content else None

    def take(self, ticket: Ticket, pack: str) -> Ticket | None:
        """None if another was quicker."""
        return self._rename(ticket, ticket._replace(pack=pack))

    def put_back(self, ticket: Ticket) -> None:
        self._rename(ticket, ticket._replace(pack=""))

    def drop(self, ticket: Ticket) -> None:
        """Its runner keeps failing, and no pack should try again."""
        self._rename(ticket, ticket._replace(mark="dropped"))

    def remove(self, ticket: Ticket) -> bool:
        """False if it has moved. If it was waiting, True proves that no pack runs its task."""
        try:
            os.unlink(self._path(ticket))
        except FileNotFoundError:
            return False
        return True

    def lease(self) -> Lease:
        """Held by the launch that adds tickets, and submits packs for them."""
        return Lease(self.folder)

    def is_tended(self) -> bool:
        holder = self.lease().holder()
        return holder.presence() == "alive" and not holder.looks_older_than(OUTAGE_SECONDS)

    def _rename(self, old: Ticket, new: Ticket) -> Ticket | None:
        try:
            os.rename(self._path(old), self._path(new))
        except FileNotFoundError:  # which NFS also answers to a rename that it was sent twice
            return new if files.exists(self._path(new)) else None
        return new

    def _path(self, ticket: Ticket) -> str:
        return f"{self.folder}/{ticket.name}"
