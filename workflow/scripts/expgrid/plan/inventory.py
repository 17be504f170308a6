"""Every execution in the results folder, and what it is doing now."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from expgrid.backends.answers import JobStatus, Submitted
from expgrid.backends.endings import ending_of
from expgrid.backends.last_words import LastWords
from expgrid.backends.queries import query_all
from expgrid.errors import UserError, abridge
from expgrid.plan.summary import AttemptSummary, Summary, read_summary
from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.folder import Store
from expgrid.store.lateness import file_delay
from expgrid.store.lease import BEAT_SECONDS, Lease
from expgrid.store.patience import OUTAGE_SECONDS, once_it_shows
from expgrid.store.record_schema import Reason, Record, Submission

State = Literal["waiting", "queued", "running", "done", "failed", "blocked", "unknown"]
LIVE_STATES = ("queued", "running", "unknown")
_really_torn: set[str] = set()
"""The folders whose records have had their time, so that a launch waits for each only once."""


@dataclass(slots=True, eq=False)
class ExecutionState:
    execution: Execution
    summary: Summary | None
    """None if its record is torn."""
    is_retired: bool
    state: State
    reason: Reason | None
    detail: str
    status: JobStatus | None = None
    """The scheduler's word on it, while it has a submission."""
    lacks_verdict: bool = False
    """Its runner or job has gone without writing a verdict."""

    @property
    def is_live(self) -> bool:
        return self.state in LIVE_STATES

    @property
    def history(self) -> tuple[AttemptSummary, ...]:
        return self.summary.history if self.summary else ()

    @property
    def label(self) -> str:
        stage = self.execution.key.partition("/")[0]
        return f"{stage}/{self.summary.name}" if self.summary else self.execution.key

    def reread(self) -> ExecutionState:
        return _observe(_read_again(self), None)

    def read(self) -> tuple[str, ...] | None:
        """The executions that it needs, if that can still be told."""
        if self.summary:
            return self.summary.read
        task = files.read_json(self.execution.file("task.json"))
        return tuple(task["read"]) if isinstance(task, dict) and "read" in task else None


def take_inventory(
    store: Store, *, ask_schedulers: bool = True, on_wait: Callable[[str], None] | None = None
) -> dict[str, ExecutionState]:
    """By execution key. Reads only. Whoever will act on it gives `on_wait`, to wait out doubts.

    Without that it asks each scheduler at most once.
    """
    if on_wait:
        _require_mount(store)
    inventory = {execution.key: _as_recorded(execution) for execution in store.executions()}
    if on_wait:
        _require_mount(store)
        _await_torn_records(inventory, on_wait)
    unfinished = [found for found in inventory.values() if found.is_live or not found.summary]
    submissions = [(f.execution, s) for f in unfinished if (s := f.execution.submission())]
    if ask_schedulers:
        jobs = _ask(store, submissions, on_wait)
    else:
        jobs = {e.key: JobStatus("queued", submission["id"]) for e, submission in submissions}
    for found in unfinished:
        inventory[found.execution.key] = _observe(found, jobs.get(found.execution.key))
    return inventory


def _require_mount(store: Store) -> None:
    """Without it, all would look undone. The launch's own lease is in this folder."""
    if not files.exists(store.private):
        raise UserError(f"{store.results} went away as it was read; launch again when it is back")


def _ask(
    store: Store, submitted: list[Submitted], on_wait: Callable[[str], None] | None
) -> dict[str, JobStatus]:
    last_words = LastWords()
    while True:
        jobs = query_all(submitted)
        ended = [(e, own, jobs[e.key]) for e, own in submitted if jobs[e.key].state == "ended"]
        if not (awaited := [job for job in ended if last_words.are_awaited(*job)]):
            return jobs
        if on_wait is None:
            break
        names = abridge([_as_recorded(execution).label for execution, _, _ in awaited])
        on_wait(f"Waiting for the last record of {names}, whose job has left the queue.")
        last_words.wait_for(awaited)
    for execution, submission, job in awaited:
        if _looks_recent(store, execution, submission):
            detail = f"{job.detail or 'its job has ended'}; waiting for its record to show"
            jobs[execution.key] = JobStatus("unknown", job.id, job.host, detail)
    return jobs


def _looks_recent(store: Store, execution: Execution, submission: Submission) -> bool:
    """A guess by our own clock, unless another launch is there to find out."""
    launch = Lease(store.private).holder()
    is_another = launch.process and launch.process["pid"] != os.getpid()
    if is_another and launch.presence() == "alive" and not launch.looks_older_than(OUTAGE_SECONDS):
        return True
    last_sign = max(execution.lease().holder().beat + BEAT_SECONDS, submission["time"])
    return time.time() - last_sign < file_delay(execution)


def _await_torn_records(
    inventory: dict[str, ExecutionState], on_wait: Callable[[str], None]
) -> None:
    """A cached size can cut a record short. To believe it would rerun all that read the task."""
    unread = (found.execution for found in inventory.values() if not found.summary)
    torn = [e for e in unread if e.path not in _really_torn and e.has("record.json")]
    if torn:
        on_wait(f"Reading {abridge([e.key for e in torn])} again, whose record.json looks torn.")
        once_it_shows(lambda: all(e.record() for e in torn), max(map(file_delay, torn)))
        inventory |= {execution.key: _as_recorded(execution) for execution in torn}
        _really_torn.update(e.path for e in torn if not inventory[e.key].summary)


def _as_recorded(execution: Execution) -> ExecutionState:
    summary, is_retired = read_summary(execution), execution.is_retired()
    if summary is None:
        return ExecutionState(
            execution, None, is_retired, "failed", "lost", "its record.json is torn"
        )
    return ExecutionState(
        execution, summary, is_retired, summary.state, summary.reason, summary.detail
    )


def _read_again(found: ExecutionState) -> ExecutionState:
    """A record that was whole a moment ago has not been torn since."""
    again = _as_recorded(found.execution)
    return found if found.summary and not again.summary else again


def _observe(found: ExecutionState, job: JobStatus | None) -> ExecutionState:
    execution = found.execution
    if job is not None and job.state != "ended":
        found.status, found.state, found.reason = job, job.state, None
        found.detail = job.detail or found.detail
        return found
    presence = "gone" if job else execution.presence(execution.record())
    if presence != "gone" and (host := _silent_host(execution, presence)):
        found.state, found.reason, found.detail = "unknown", None, f"no sign of life from {host}"
    elif presence == "alive":
        found.state, found.reason = found.state if found.summary else "running", None
    else:
        found = _read_again(found)  # it may have finished just now
        if found.is_live and (record := execution.record()):
            _foresee_verdict(found, record, job)
    return found


def _silent_host(execution: Execution, presence: str) -> str | None:
    holder = execution.lease().holder()
    if holder.process is None:
        return "its host" if presence == "silent" else None
    is_silent = presence == "silent" or holder.looks_older_than(OUTAGE_SECONDS)
    return holder.process["host"] if is_silent else None


def _foresee_verdict(found: ExecutionState, record: Record, job: JobStatus | None) -> None:
    found.status = job
    found.lacks_verdict = job is not None or record["state"] == "running"
    outcome, found.detail = ending_of(found.execution, record, job)
    if outcome is None or outcome == "preempted":
        found.state = "waiting"
    elif outcome == "done" and not found.execution.has("task.json"):
        found.state, found.lacks_verdict = "unknown", False  # so that a launch adopts it
        found.detail = "it has ended, and its task.json is gone; the next launch records its result"
    elif outcome == "done":
        found.state, found.detail = "waiting", "it has ended; the next launch records its result"
    else:
        found.state, found.reason = "failed", outcome
