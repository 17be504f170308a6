"""The launch's side of every scheduler: submit, adopt, notice endings, submit again.

Records are read in turn at a fixed rate, so that the next task starts at once where few run, and
a long queue costs the file server no more than a short one. Schedulers are asked once per poll,
to learn whose record is worth reading and which jobs ended without a verdict.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from queue import SimpleQueue

from expgrid.backends.answers import JobStatus, TryLater, Unreachable
from expgrid.backends.endings import record_lost_ending
from expgrid.backends.registry import scheduler_named
from expgrid.control.packs.packer import Packer
from expgrid.control.poller import Poller
from expgrid.control.rerouter import Rerouter
from expgrid.control.rota import Rota
from expgrid.control.submitter import Submitter
from expgrid.errors import UserError, describe
from expgrid.store.execution import Execution
from expgrid.store.files import NO_ROOM
from expgrid.store.lateness import seconds_to_recover
from expgrid.store.patience import Patience
from expgrid.store.record_schema import Record, Submission, TaskFile, has_verdict
from expgrid.store.team import Team

_TICK_SECONDS = 0.1
_RUNNING_READS_PER_SECOND = 10
_QUEUED_READS_PER_SECOND = 5


@dataclass
class _Watch:
    execution: Execution
    task: TaskFile
    on_end: Callable[[bool], None]
    may_submit: bool
    record: Record | None = None
    submission: Submission | None = None
    """Both as last read."""
    job: JobStatus | None = None
    told_after: int = 0
    """The attempt after which the scheduler was last told of a hand-back."""
    patience: Patience = field(default_factory=Patience)

    @property
    def may_end_soon(self) -> bool:
        has_begun = self.job is not None and self.job.state in ("running", "ended")
        return has_begun or (self.record is not None and self.record["state"] == "running")


class Dispatcher:
    def __init__(
        self,
        query_seconds: float,
        say: Callable[[str], None],
        rerouter: Rerouter,
        on_record: Callable[[Execution, Record], None],
    ) -> None:
        """`on_record` gets each record that has changed, which spares others from reading it."""
        self.query_seconds, self._say, self._on_record = query_seconds, say, on_record
        self._rerouter, self._submitter = rerouter, Submitter()
        self._poller = Poller(rerouter, say, self._say_once)
        self._packer = Packer(self.watch)
        self._watches: dict[str, _Watch] = {}
        self._running = Rota(_RUNNING_READS_PER_SECOND)
        self._queued = Rota(_QUEUED_READS_PER_SECOND)
        self._pressing: SimpleQueue[str] = SimpleQueue()
        """To be read without waiting for their turn."""
        self._held_back: dict[str, deque[str]] = {}
        """By stage, since a limit usually belongs to one stage's queue or QOS."""
        self._may_have_room = False
        self._said: set[str] = set()
        self._wake = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._work, name="dispatcher", daemon=True)

    def watch(
        self, execution: Execution, on_end: Callable[[bool], None], *, may_submit: bool = True
    ) -> None:
        """See a prepared or live execution to its verdict, or else to the end of its job."""
        self._watches[execution.key] = _Watch(execution, execution.task(), on_end, may_submit)
        self._pressing.put(execution.key)
        if self._thread.ident is None:
            self._thread.start()
        self._wake.set()

    def submit(self, execution: Execution, task: TaskFile, after: Sequence[str] = ()) -> bool:
        """Submit it behind these jobs, or record a refusal. False if it must be tried later."""
        try:
            route = self._rerouter.route(execution)
            # Only a launch that stays can keep packs for a task.
            send = self._packer.send if route and "pack" in task else None
            route = route or self._packer.route(execution)
            if job_id := self._submitter.submit(execution, task, after, route, send):
                self._say(f"{task['label']}: submitted as job {job_id}")
        except (TryLater, Unreachable) as error:
            self._say_once(f"waiting to submit: {error}")
            return False
        return True

    def ask_about(self, executions: Sequence[Execution]) -> None:
        """Jobs that have ended with no verdict get one, in time."""
        self._poller.ask([(e, submission) for e in executions if (submission := e.submission())])

    def close(self) -> None:
        """Stop watching. Jobs go on."""
        self._is_closing = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(timeout=5)  # a submission in flight is found by its token
        self._packer.close()

    def _work(self) -> None:
        next_query = time.monotonic() + self.query_seconds
        while not self._is_closing:
            self._wake.clear()
            if time.monotonic() >= next_query:
                self._poll()
                next_query = time.monotonic() + self.query_seconds
            if self._may_have_room:
                self._submit_held_back()
            pressing = [self._pressing.get() for _ in range(self._pressing.qsize())]
            for key in dict.fromkeys([*pressing, *self._running.due(), *self._queued.due()]):
                if not self._is_closing and (watch := self._watches.get(key)):
                    self._look_at(watch)
            try:
                self._rerouter.review()
                for key in self._packer.review():
                    self._pressing.put(key)
                    self._wake.set()
            except Exception as error:
                self._say_once(f"cannot steer the jobs just now: {describe(error)}")
            self._wake.wait(_TICK_SECONDS)

    def _poll(self) -> None:
        self._may_have_room, watches = True, dict(self._watches)
        submitted = [(w.execution, w.submission) for w in watches.values() if w.submission]
        try:
            statuses = self._poller.ask(submitted)
            self._packer.after_poll(statuses)
        except Exception as error:  # whatever went wrong, it is no proof that a job has ended
            return self._say_once(f"cannot follow the jobs just now: {describe(error)}")
        for key in (execution.key for execution, _ in submitted):
            watch, job = watches[key], statuses[key]
            if job.state == "ended" or job.state != (watch.job.state if watch.job else "queued"):
                watch.record = None  # so that its submission is read again too
                self._pressing.put(key)
            watch.job = job
        return None

    def _look_at(self, watch: _Watch) -> None:
        execution = watch.execution
        try:
            self._advance(watch)
            watch.patience.renew()
        except (OSError, UserError) as error:
            if isinstance(error, OSError) and error.errno in NO_ROOM:
                self._say_once(f"waiting for room on the disk: {error.strerror}")
            # A job that lives will write its record again.
            is_live = watch.submission and not (watch.job and watch.job.state == "ended")
            if watch.patience.has_run_out(seconds_to_recover(execution, error)) and not is_live:
                self._give_up(watch, error)
            watch.record = None
        except Exception as error:
            self._give_up(watch, error)
        if self._watches.get(execution.key) is watch:
            (self._queued if watch.may_end_soon else self._running).discard(execution.key)
            (self._running if watch.may_end_soon else self._queued).add(execution.key)

    def _advance(self, watch: _Watch) -> None:
        execution = watch.execution
        self._rerouter.saw_record(execution, record := execution.required_record())
        if has_verdict(record):
            return self._finish(watch, record)
        if record == watch.record and execution.key in self._held_back.get(record["stage"], ()):
            return None
        if record != watch.record or not watch.submission:
            had_one, watch.submission = watch.submission, execution.submission()
            watch.record = record
            self._on_record(execution, record)
            if watch.may_submit:
                self._packer.saw(execution, watch.task, record, watch.submission)
            if had_one and not watch.submission:  # look once more before submitting it again
                return self._pressing.put(execution.key)
        if watch.submission:
            if not self._rerouter.needs_another_job(execution, watch.submission):
                self._tell_of_hand_back(watch, record, watch.submission)
        elif (team := Team.of(execution)) and not team.may_continue():
            team.wind_up()
        elif execution.has("cancel"):
            record_lost_ending(execution)
        elif not watch.may_submit:
            self._end(watch, is_done=False)
        elif record["state"] == "queued" or execution.runner_presence() != "alive":
            self._submit_in_turn(watch)
        return None

    def _submit_in_turn(self, watch: _Watch) -> None:
        key = watch.execution.key
        if (stage := key.partition("/")[0]) in self._held_back or not self._try_to_submit(watch):
            self._held_back.setdefault(stage, deque()).append(key)

    def _submit_held_back(self) -> None:
        """One at a time, until the scheduler says no again."""
        self._may_have_room = False
        for stage, line in list(self._held_back.items()):
            del self._held_back[stage]
            while line and stage not in self._held_back and not self._is_closing:
                if watch := self._watches.get(line.popleft()):
                    self._look_at(watch)
            if line:
                self._held_back.setdefault(stage, deque()).extend(line)

    def _try_to_submit(self, watch: _Watch) -> bool:
        is_answered = self.submit(watch.execution, watch.task)
        watch.submission, watch.job = watch.execution.submission(), None
        if is_answered and not watch.submission:  # it was refused
            self._pressing.put(watch.execution.key)
        return is_answered

    def _tell_of_hand_back(self, watch: _Watch, record: Record, submission: Submission) -> None:
        if record["handed_back"] == submission["token"] and watch.told_after < record["attempts"]:
            scheduler = scheduler_named(submission["backend"])
            if scheduler.after_hand_back(watch.execution, submission):
                watch.told_after = record["attempts"]

    def _finish(self, watch: _Watch, record: Record) -> None:
        if record["state"] == "done":
            watch.execution.stamp()
        watch.execution.save_submission(None)
        self._submitter.note_verdict(watch.execution, watch.task, record)
        self._end(watch, is_done=record["state"] == "done")
        self._may_have_room = True

    def _give_up(self, watch: _Watch, error: Exception) -> None:
        self._say(f"{watch.task['label']}: {describe(error)}")
        self._end(watch, is_done=False)

    def _end(self, watch: _Watch, *, is_done: bool) -> None:
        self._running.discard(key := watch.execution.key)
        self._queued.discard(key)
        self._packer.forget(watch.execution, is_done=is_done)
        if self._watches.pop(key, None):
            watch.on_end(is_done)

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._say(message)
