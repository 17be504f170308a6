"""Fill a pack with waiting tasks until there is nothing for it, or it is warned.

It is the pack's command, so the pack's own supervisor sees to the lease, the scheduler's signals
and the next job. A fault of the disk must never end it, since its tasks would end with it.
"""

from __future__ import annotations

import math
import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

from expgrid.errors import UserError, describe
from expgrid.runner.pack.bookings import Bookings
from expgrid.runner.pack.packed_node import WANTS_ANOTHER_TURN, PackedNode, Seat
from expgrid.runner.pack.timetable import Timetable
from expgrid.runner.signals import Signals
from expgrid.runner.supervisor import Supervisor
from expgrid.store import files, packs
from expgrid.store.execution import RUNNER_LOG, Execution
from expgrid.store.lateness import await_task_file
from expgrid.store.patience import OUTAGE_SECONDS, Patience
from expgrid.store.record_schema import HOST_MAY_CAUSE
from expgrid.store.tickets import Need, Ticket

_LOOK_SECONDS = 0.5
_LINGER_SECONDS = 15
"""Within which a launch queues what the last task has made ready."""
_SAVE_IDLE_SECONDS = 30
_REROUTE_SECONDS = 30
"""Within which a launch sends a retry to another host."""
_MOST_SUPERVISORS = 3
_PAUSE_BEFORE_ANOTHER_SECONDS = 1


@dataclass
class _Turn:
    ticket: Ticket
    execution: Execution
    need: Need
    seat: Seat
    began: float
    supervisors: int = 0
    pid: int | None = None
    status: int | None = None


class PackLeader:
    def __init__(self, pack: Execution) -> None:
        self._signals = Signals()
        self._pack, self._queue, task = pack, packs.queue_of(pack), pack.task()
        self._job = job = pack.required_record()["history"][-1]
        age = time.time() - job["started"]
        self._bookings = Bookings(task, job["gpus"])
        self._timetable = Timetable(job.get("time_limit", math.inf) - age - task["grace"])
        self._turns: list[_Turn] = []
        self._failed_here: dict[str, float] = {}
        """When, by token."""
        self._has_worked = self._is_short_of_time = self._has_passed_over = False
        self._idle = packs.idle_gpu_seconds(pack) + age * task["gpus"]
        self._saved_idle = 0.0
        self._counted_at = self._saved_at = self._last_busy = time.monotonic()
        self._patience = Patience()

    def run(self) -> None:
        while self._take_turn():
            self._signals.sleep(_LOOK_SECONDS)
        self._count_idle_time(is_last=True)
        # A launch would submit a pack of the right size by itself.
        if not (self._has_worked and self._is_short_of_time) or self._queue.is_tended():
            files.touch(f"{self._pack.out}/{packs.FINISHED}")

    def _take_turn(self) -> bool:
        """Returns whether to go on."""
        self._count_idle_time()
        for turn in self._turns:
            self._look_at_supervisor(turn)
        try:
            self._require_mount()
            for turn in [turn for turn in self._turns if turn.pid is None]:
                self._settle(turn)
            if not (self._signals.is_stopping or self._signals.seconds_until_stop() > 0):
                self._fill()
            goes_on = bool(self._turns) or self._may_get_more()
            self._require_mount()
            self._patience.renew()
            return goes_on
        except (OSError, UserError):
            is_over = self._signals.is_stopping or self._patience.has_run_out(OUTAGE_SECONDS)
            if is_over and not any(turn.pid for turn in self._turns):
                raise
            return True

    def _require_mount(self) -> None:
        """Without it, every task looks given up and the queue empty."""
        os.stat(self._pack.path)

    def _may_get_more(self) -> bool:
        """An empty pack that cannot take what waits makes way for one that can."""
        if self._signals.is_stopping or self._has_passed_over:
            return False
        is_early = time.monotonic() - self._last_busy < _LINGER_SECONDS
        return is_early and (self._signals.seconds_until_stop() > 0 or self._queue.is_tended())

    def _fill(self) -> None:
        passed_over, self._is_short_of_time = set(), False
        for ticket in self._tickets():
            if ticket.pack or ticket.kind in passed_over or not (need := self._queue.need(ticket)):
                continue
            if not (seat := self._seat_for(need)):
                passed_over.add(ticket.kind)
            elif self._may_be_rerouted(ticket):
                continue
            elif (execution := self._queue.execution(ticket)) and (
                taken := self._queue.take(ticket, self._pack.id)
            ):
                self._bookings.book(taken.token, need, seat.cards)
                self._turns.append(turn := _Turn(taken, execution, need, seat, time.monotonic()))
                self._has_worked = True
                self._start(turn)
        self._has_passed_over = bool(passed_over)

    def _tickets(self) -> list[Ticket]:
        """A requeue, or a fault of the disk, can leave some in our name that we do not run."""
        tickets, in_hand = self._queue.tickets(), {turn.ticket for turn in self._turns}
        ours = (t for t in tickets if t.pack == self._pack.id and not t.is_dropped)
        for ticket in (strays := [ticket for ticket in ours if ticket not in in_hand]):
            self._queue.put_back(ticket)
        return self._queue.tickets() if strays else tickets

    def _may_be_rerouted(self, ticket: Ticket) -> bool:
        age = time.monotonic() - self._failed_here.get(ticket.token, -math.inf)
        return age < _REROUTE_SECONDS and self._queue.is_tended()

    def _seat_for(self, need: Need) -> Seat | None:
        if self._job.get("node") in need.avoided or (cards := self._bookings.place(need)) is None:
            return None
        if not self._timetable.has_time_for(need):
            self._is_short_of_time = True
            return None
        room = self._bookings.room
        is_whole_pack = need.gpus == room.gpus and max(need.cpus, 1) >= room.cpus
        return Seat(self._pack, self._job, cards, self._timetable.deadline(need), is_whole_pack)

    def _start(self, turn: _Turn) -> None:
        turn.supervisors += 1
        if pid := os.fork():
            turn.pid = pid
            return
        status = 1
        try:
            status = _supervise(turn)
        except (OSError, UserError) as error:
            print(describe(error), file=sys.stderr, flush=True)
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
        finally:
            os._exit(status)

    def _look_at_supervisor(self, turn: _Turn) -> None:
        if turn.pid is None:
            return
        pid, status = os.waitpid(turn.pid, os.WNOHANG)
        if pid:
            turn.pid, turn.status = None, os.waitstatus_to_exitcode(status)
        elif self._signals.is_stopping:  # at each look, since a new one may not be listening yet
            os.kill(turn.pid, signal.SIGTERM)

    def _settle(self, turn: _Turn) -> None:
        """Its supervisor has ended. Another one finds out what became of a killed one's command."""
        queue, ticket, record = self._queue, turn.ticket, turn.execution.record()
        if ticket.is_spent(turn.execution):
            queue.remove(ticket)
        elif record is None and turn.status == WANTS_ANOTHER_TURN:
            queue.put_back(ticket)
        elif record and turn.status == WANTS_ANOTHER_TURN:
            outcome = record["history"][-1]["outcome"] if record["history"] else None
            if outcome in HOST_MAY_CAUSE and "node" in self._job:
                self._failed_here[ticket.token] = time.monotonic()
            if (need := turn.need._replace(mem=record["mem"] or 0)) == turn.need:
                queue.put_back(ticket)
            else:
                queue.add(turn.execution, ticket.token, need, ticket.order)
                queue.remove(ticket)
        elif turn.supervisors >= _MOST_SUPERVISORS:
            queue.drop(ticket)
        elif not self._signals.is_stopping:
            return self._start(turn)
        self._turns.remove(turn)
        self._bookings.release(ticket.token)
        self._last_busy = time.monotonic()
        return self._timetable.note(turn.need, self._last_busy - turn.began)

    def _count_idle_time(self, *, is_last: bool = False) -> None:
        now = time.monotonic()
        self._idle += self._bookings.idle_gpus() * (now - self._counted_at)
        self._counted_at = now
        is_due = is_last or now - self._saved_at > _SAVE_IDLE_SECONDS
        if is_due and self._idle != self._saved_idle:
            self._saved_idle, self._saved_at = self._idle, now
            with suppress(OSError):
                packs.save_idle_gpu_seconds(self._pack, self._idle)


def _supervise(turn: _Turn) -> int:
    execution = turn.execution
    if turn.supervisors > 1:
        time.sleep(_PAUSE_BEFORE_ANOTHER_SECONDS)
    await_task_file(execution)
    with open(execution.file(RUNNER_LOG), "ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    return Supervisor(execution, turn.ticket.token, PackedNode(execution, turn.seat)).run()
