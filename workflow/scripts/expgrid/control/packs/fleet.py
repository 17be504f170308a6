"""One queue as a launch tends it: its tasks, and the packs that it keeps for them."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from expgrid.backends.answers import JobStatus, Refused
from expgrid.backends.packed import sweep
from expgrid.control.cancel import cancel
from expgrid.control.packs import shaping
from expgrid.control.packs.demand import Prospect, unseated
from expgrid.control.packs.folder import write_pack
from expgrid.control.packs.setbacks import Request, Setbacks
from expgrid.control.submitter import Route
from expgrid.errors import UserError
from expgrid.store import packs
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Submission, TaskFile
from expgrid.store.tickets import Need, Ticket, TicketQueue

Watch = Callable[[Execution, Callable[[bool], None]], None]

_TAKES_SECONDS = 3
"""Within which a running pack takes a task that it has room for."""
_POLLS_BEFORE_DISMISSAL = 2


@dataclass
class Pack:
    execution: Execution
    room: packs.Room
    scope: str
    avoided: tuple[str, ...]
    failed_hosts: Collection[str]
    made_at: float = field(default_factory=time.monotonic)
    running_since: float = math.inf
    host: str = ""
    has_worked: bool = False
    is_of_this_launch: bool = False
    """It has made the pack, or seen its job live."""
    polls_unneeded: int = 0

    def route(self) -> Route:
        off_failed_hosts = tuple(sorted({*self.avoided, *self.failed_hosts}))
        return Route(list(dict.fromkeys([off_failed_hosts, self.avoided])))


class Fleet:
    def __init__(self, results: str, name: str, watch: Watch) -> None:
        self._results, self._queue, self._watch = results, TicketQueue(results, name), watch
        self.packs: dict[str, Pack] = {}
        self._tasks: dict[str, tuple[Execution, TaskFile]] = {}
        """By token, as are the next two."""
        self._tickets: dict[str, Ticket] = {}
        self._waiting_since: dict[str, float] = {}
        self._news: set[str] = set()
        self._setbacks = Setbacks()
        self._lease = self._queue.lease()
        self._tend()
        self._tickets = {ticket.token: ticket for ticket in sweep(self._queue)}
        for pack in packs.unfinished_packs(results, name):
            with suppress(UserError):  # its task file is lost, and others will take its place
                avoided = own.get("avoided", ()) if (own := pack.submission()) else ()
                self._follow(pack, pack.task(), tuple(avoided))

    @property
    def has_tasks(self) -> bool:
        return bool(self._tasks)

    def add(self, execution: Execution, task: TaskFile, need: Need, submission: Submission) -> None:
        """Raises Refused if no pack can be had for it."""
        if words := self._setbacks.refusal(_request(task, need)):
            raise Refused(words)
        execution.save_submission(submission)
        try:
            ticket = self._queue.add(execution, submission["token"], need)
        except OSError:
            execution.save_submission(None)
            raise
        self._tickets[ticket.token] = ticket
        self.adopt(execution, task, ticket.token)

    def adopt(self, execution: Execution, task: TaskFile, token: str) -> None:
        self._tasks[token] = execution, task
        if not self._is_open:
            self._tend()

    def forget(self, token: str, *, is_done: bool) -> None:
        """Its task has a verdict, or another ticket."""
        if is_done:
            self._setbacks.task_is_done()
        del self._tasks[token]
        self._waiting_since.pop(token, None)
        if ticket := self._tickets.pop(token, None):
            with suppress(OSError):
                self._queue.remove(ticket)

    def look(self) -> set[str]:
        """Returns the keys of the tasks whose records are worth reading now."""
        before, self._tickets = self._tickets, {t.token: t for t in self._queue.tickets()}
        for token, (execution, _) in self._tasks.items():
            if self._tickets.get(token) != before.get(token):
                self._news.add(execution.key)
                self._waiting_since.pop(token, None)
        for ticket in self._tickets.values():
            if pack := self.packs.get(f"{packs.STAGE}/{ticket.pack}"):
                pack.has_worked = True
        news, self._news = self._news, set()
        return news

    def grow(self, has_place: Callable[[TaskFile], bool]) -> bool:
        """Submit packs for the tasks that no other is about to take. False if `jobs` forbids."""
        now, prospects = time.monotonic(), self._prospects()
        is_serving = any(pack.running_since < now for pack in self.packs.values())
        for ticket, need in unseated(self._waiting(), prospects):
            if ticket.token not in self._tasks:
                continue
            task, waited = self._tasks[ticket.token][1], now - self._waiting_since[ticket.token]
            if is_serving and waited < _TAKES_SECONDS:
                break
            if not has_place(task):
                return False
            if not self._setbacks.refusal(_request(task, need)):
                pack = self._submit(shaping.pack_task(task, need.mem), need.avoided)
                prospects.append(prospect := Prospect(pack.execution.key, pack.room, pack.avoided))
                prospect.seat(need)
            elif not any(self._may_take(pack, need) for pack in self.packs.values()):
                self._withdraw(ticket)  # when it is handed in again, it meets the refusal
        return True

    def after_poll(self, statuses: dict[str, JobStatus]) -> None:
        """Dismiss the queued packs that would find nothing to do."""
        if (standing := self._lease.beat()) == "doubtful":
            return  # the disk is away, and the queue only looks empty
        if standing == "lost" and self._is_open:
            self._tend()
        prospects = self._prospects()
        for _ in unseated(self._waiting(), prospects):
            pass
        spare = {prospect.key for prospect in prospects if not prospect.is_needed}
        holding = {ticket.pack for ticket in self._tickets.values()}
        for key, pack in self.packs.items():
            job = statuses.get(key, JobStatus("queued"))
            pack.host = job.host or pack.host
            pack.is_of_this_launch |= key in statuses and job.state in ("queued", "running")
            is_spare = key in spare and job.state == "queued" and pack.execution.id not in holding
            pack.polls_unneeded = pack.polls_unneeded + 1 if is_spare else 0
        due = (p for p in self.packs.values() if p.polls_unneeded >= _POLLS_BEFORE_DISMISSAL)
        if unstarted := [p.execution for p in due if p.execution.runner_presence() == "gone"]:
            cancel(unstarted)

    def close(self) -> None:
        """Packs then stop waiting for more, until a task is added."""
        self._lease.release()
        self._is_open = False

    def _tend(self) -> None:
        self._lease.release()
        self._is_open = True
        os.makedirs(self._queue.folder, exist_ok=True)
        with suppress(PermissionError):  # it is a colleague's
            self._lease.take_from(self._lease.holder())

    def _waiting(self) -> Iterator[tuple[Ticket, Need]]:
        for ticket in list(self._tickets.values()):
            if not ticket.pack and (need := self._queue.need(ticket)):
                self._waiting_since.setdefault(ticket.token, time.monotonic())
                yield ticket, need

    def _prospects(self) -> list[Prospect]:
        """A pack that has been running for a while has taken all that it can."""
        settled_before = time.monotonic() - _TAKES_SECONDS
        unsettled = (pair for pair in self.packs.items() if pair[1].running_since > settled_before)
        return [Prospect(key, pack.room, pack.avoided) for key, pack in unsettled]

    def _may_take(self, pack: Pack, need: Need) -> bool:
        is_elsewhere = pack.host not in need.avoided if pack.host else not need.avoided
        return pack.room.holds(need) and (is_elsewhere or set(need.avoided) <= set(pack.avoided))

    def _submit(self, task: TaskFile, avoided: tuple[str, ...]) -> Pack:
        pack = self._follow(write_pack(self._results, self._queue.name, task), task, avoided)
        pack.is_of_this_launch = True
        return pack

    def _follow(self, execution: Execution, task: TaskFile, avoided: tuple[str, ...]) -> Pack:
        pack = Pack(
            execution, packs.Room.of(task), task["pack"]["scope"], avoided, self._setbacks.hosts
        )
        self._watch(execution, lambda is_done: self._ended(pack, is_done))
        self.packs[execution.key] = pack
        return pack

    def _ended(self, pack: Pack, is_done: bool) -> None:
        del self.packs[pack.execution.key]
        with suppress(OSError, UserError):
            if is_done or pack.execution.has("cancel") or not pack.is_of_this_launch:
                return
            record = pack.execution.record()
            if not (record and record["reason"] == "cancelled"):
                request, host = (pack.room, pack.avoided), "" if pack.has_worked else pack.host
                self._setbacks.pack_failed(pack.execution, record, request, pack.made_at, host)
            elif not self.packs:  # whoever deletes every job wants no new ones
                for token, (execution, _) in self._tasks.items():
                    execution.request_cancel()
                    if (ticket := self._tickets.get(token)) and not ticket.pack:
                        self._withdraw(ticket)

    def _withdraw(self, ticket: Ticket) -> None:
        if self._queue.remove(ticket):
            del self._tickets[ticket.token]
            (execution := self._tasks[ticket.token][0]).save_submission(None)
            self._news.add(execution.key)


def _request(task: TaskFile, need: Need) -> Request:
    return packs.Room.of(shaping.pack_task(task, need.mem)), need.avoided
