"""What the dispatcher asks of packs. It submits and follows them as it does tasks."""

from __future__ import annotations

import math
import time

from expgrid.backends.answers import JobStatus
from expgrid.backends.packed import is_packed
from expgrid.backends.requests import Allocation
from expgrid.control.packs import shaping
from expgrid.control.packs.fleet import Fleet, Pack, Watch
from expgrid.control.submitter import Route
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Record, Submission, TaskFile
from expgrid.store.tickets import Need

_LOOK_SECONDS = 0.5


class Packer:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._fleets: dict[str, Fleet] = {}
        self._places: dict[str, tuple[Fleet, str]] = {}
        """By a task's key: its fleet and its token."""
        self._next_look = 0.0

    def send(self, allocation: Allocation, submission: Submission) -> str | None:
        """Queue a task for packs, in place of submitting it. May raise Refused."""
        execution, task = allocation.execution, allocation.task
        submission["queue"] = shaping.queue_name(task)
        self.forget(execution)
        fleet = self._fleet(execution, submission)
        need = Need.of(task, allocation.mem, tuple(allocation.avoided))
        fleet.add(execution, task, need, submission)
        self._places[execution.key] = fleet, submission["token"]
        return None

    def forget(self, execution: Execution, *, is_done: bool = False) -> None:
        if place := self._places.pop(execution.key, None):
            place[0].forget(place[1], is_done=is_done)

    def route(self, execution: Execution) -> Route | None:
        """None if it is not a pack."""
        return pack.route() if (pack := self._pack(execution)) else None

    def saw(
        self, execution: Execution, task: TaskFile, record: Record, submission: Submission | None
    ) -> None:
        """A record has changed: a pack's, or that of a task which an earlier launch has queued."""
        if pack := self._pack(execution):
            since = min(pack.running_since, time.monotonic())
            pack.running_since = since if record["state"] == "running" else math.inf
        elif submission and is_packed(submission) and execution.key not in self._places:
            fleet = self._fleet(execution, submission)
            if "pack" in task:  # else it was written anew after a purge, for other settings
                fleet.adopt(execution, task, submission["token"])
                self._places[execution.key] = fleet, submission["token"]

    def review(self) -> set[str]:
        """Returns the keys of the tasks whose records are worth reading now."""
        if time.monotonic() < self._next_look:
            return set()
        self._next_look = time.monotonic() + _LOOK_SECONDS
        # Where few packs are allowed, a queue that has none comes first.
        fleets = sorted(self._fleets.values(), key=lambda fleet: len(fleet.packs))
        news = {key for fleet in fleets if fleet.has_tasks for key in fleet.look()}
        are_served = [fleet.grow(self._has_place) for fleet in fleets]
        for fleet, is_served in zip(fleets, are_served, strict=True):
            if not (is_served or fleet.packs):  # empty packs of other queues must make way
                for idle in (other for other in fleets if not other.has_tasks):
                    idle.close()
        return news

    def after_poll(self, statuses: dict[str, JobStatus]) -> None:
        for fleet in self._fleets.values():
            fleet.after_poll(statuses)

    def close(self) -> None:
        for fleet in list(self._fleets.values()):
            fleet.close()

    def _fleet(self, execution: Execution, submission: Submission) -> Fleet:
        if (name := submission["queue"]) not in self._fleets:
            self._fleets[name] = Fleet(execution.results, name, self._watch)
        return self._fleets[name]

    def _pack(self, execution: Execution) -> Pack | None:
        found = (fleet.packs.get(execution.key) for fleet in self._fleets.values())
        return next(filter(None, found), None)

    def _has_place(self, task: TaskFile) -> bool:
        scopes = [pack.scope for fleet in self._fleets.values() for pack in fleet.packs.values()]
        return scopes.count(task["pack"]["scope"]) < task["pack"]["jobs"]
