"""The launch's side of every scheduler: submit, adopt, notice endings, submit again.

Records are looked at often, because that is cheap and makes the next task start at once.
Schedulers are asked seldom, and only to learn of jobs that ended without a verdict.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from expgrid.backends.answers import JobStatus, TryLater, Unreachable
from expgrid.backends.endings import record_lost_ending
from expgrid.backends.queries import by_scheduler, query_all
from expgrid.backends.registry import scheduler_named
from expgrid.control.rerouter import Rerouter
from expgrid.control.submitter import Submitter, withdraw
from expgrid.errors import describe
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Record, Submission, TaskFile, has_verdict
from expgrid.store.team import Team

_SHORTEST_TICK_SECONDS = 0.1
_TICK_SECONDS_PER_JOB = 0.002


@dataclass
class _Watch:
    execution: Execution
    task: TaskFile
    on_end: Callable[[bool], None]
    told_after: int = 0
    """The attempt after which the scheduler was last told of a hand-back."""


class Dispatcher:
    def __init__(
        self, query_seconds: float, say: Callable[[str], None], rerouter: Rerouter
    ) -> None:
        self._query_seconds, self._say = query_seconds, say
        self._rerouter, self._submitter = rerouter, Submitter()
        self._watches: dict[str, _Watch] = {}
        self._paused_until: dict[str, float] = {}
        self._said: set[str] = set()
        self._wake = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._work, name="dispatcher", daemon=True)

    def watch(self, execution: Execution, on_end: Callable[[bool], None]) -> None:
        """See a prepared or live execution to its verdict, on the back end in its task file."""
        self._watches[execution.key] = _Watch(execution, execution.task(), on_end)
        if self._thread.ident is None:
            self._thread.start()
        self._wake.set()

    def submit(self, execution: Execution, task: TaskFile, after: Sequence[str] = ()) -> bool:
        """Submit it behind these jobs, or record a refusal. False if it must be tried later."""
        try:
            route = self._rerouter.route(execution)
            if job_id := self._submitter.submit(execution, task, after, route):
                self._say(f"{task['label']}: submitted as job {job_id}")
        except (TryLater, Unreachable) as error:
            self._say_once(f"waiting to submit: {error}")
            return False
        return True

    def close(self) -> None:
        """Stop watching. Jobs go on."""
        self._is_closing = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(timeout=5)  # a submission in flight is found by its token

    def _work(self) -> None:
        next_query = time.monotonic() + self._query_seconds
        while not self._is_closing:
            self._wake.clear()
            try:
                if time.monotonic() >= next_query:
                    try:
                        self.ask_about([w.execution for w in list(self._watches.values())])
                    finally:
                        next_query = time.monotonic() + self._query_seconds
            except Exception as error:  # whatever went wrong, it is no proof that a job has ended
                self._say_once(f"cannot follow the jobs just now: {describe(error)}")
            for watch in list(self._watches.values()):
                try:
                    if not self._is_closing:
                        self._advance(watch)
                except Exception as error:
                    self._say(f"{watch.task['label']}: {describe(error)}")
                    self._end(watch, is_done=False)
            try:
                self._rerouter.review()
            except Exception as error:
                self._say_once(f"cannot steer the jobs just now: {describe(error)}")
            self._wake.wait(_SHORTEST_TICK_SECONDS + _TICK_SECONDS_PER_JOB * len(self._watches))

    def _advance(self, watch: _Watch) -> None:
        execution = watch.execution
        self._rerouter.saw_record(execution, record := execution.required_record())
        if has_verdict(record):
            self._finish(watch, record)
        elif submission := execution.submission():
            if not self._rerouter.needs_another_job(execution, submission):
                self._tell_of_hand_back(watch, record, submission)
        elif (team := Team.of(execution)) and not team.may_continue():
            team.wind_up()
        elif execution.has("cancel"):
            record_lost_ending(execution)
        else:
            self._submit_unless_paused(watch, record["stage"])

    def _submit_unless_paused(self, watch: _Watch, stage: str) -> None:
        """Pauses are by stage, since a limit usually belongs to one stage's queue or QOS."""
        is_paused = time.monotonic() < self._paused_until.get(stage, 0)
        if not is_paused and not self.submit(watch.execution, watch.task):
            self._paused_until[stage] = time.monotonic() + self._query_seconds

    def _tell_of_hand_back(self, watch: _Watch, record: Record, submission: Submission) -> None:
        if record["handed_back"] == submission["token"] and watch.told_after < record["attempts"]:
            scheduler = scheduler_named(submission["backend"])
            if scheduler.after_hand_back(watch.execution, submission):
                watch.told_after = record["attempts"]

    def _finish(self, watch: _Watch, record: Record) -> None:
        if record["state"] == "done":
            watch.execution.stamp()
        watch.execution.save_submission(None)
        self._paused_until.clear()  # a place in the queue has come free
        self._end(watch, is_done=record["state"] == "done")

    def _end(self, watch: _Watch, *, is_done: bool) -> None:
        if self._watches.pop(watch.execution.key, None):
            watch.on_end(is_done)

    def ask_about(self, executions: Sequence[Execution]) -> None:
        """One query per scheduler. Jobs that have ended with no verdict get one."""
        submitted = [(e, submission) for e in executions if (submission := e.submission())]
        statuses = query_all(submitted)
        for scheduler, group in by_scheduler(submitted).items():
            going_on: list[tuple[Execution, JobStatus]] = []
            misrouted: list[tuple[Execution, JobStatus]] = []
            for execution, submission in group:
                if self._note(execution, submission, status := statuses[execution.key]):
                    is_misrouted = self._rerouter.needs_another_job(execution, submission)
                    jobs = misrouted if is_misrouted and status.state == "queued" else going_on
                    jobs.append((execution, status))
            try:
                withdraw(scheduler, misrouted)
                for line in scheduler.after_poll(going_on):
                    self._say(line)
            except Unreachable as error:
                self._say_once(f"waiting for an answer: {error}")

    def _note(self, execution: Execution, submission: Submission, status: JobStatus) -> bool:
        if status.state == "unknown":
            self._say_once(f"waiting for an answer: {status.detail}")
        elif status.state == "ended":
            team = Team.of(execution)
            for member in team.executions if team else [execution]:
                if (own := member.submission()) and own["token"] == submission["token"]:
                    record_lost_ending(member, status)
        elif status.id != submission["id"]:
            submission["id"] = status.id
            execution.save_submission(submission)
        self._rerouter.saw_job(execution, submission, status)
        return status.state in ("queued", "running")

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._say(message)
