"""Every execution in the results folder, and what it is doing now."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_core import from_json

from expgrid.backends import query_all
from expgrid.backends.base import JobStatus
from expgrid.backends.settle import ending_of
from expgrid.store import files
from expgrid.store.execution import STAMP, Execution
from expgrid.store.folder import Store
from expgrid.store.formats import Reason, Record

State = Literal["waiting", "queued", "running", "done", "failed", "blocked", "unknown"]
LIVE_STATES = ("queued", "running", "unknown")


@dataclass(slots=True, eq=False)
class Stored:
    execution: Execution
    record: Record | None
    """None if it is torn."""
    is_retired: bool
    state: State
    reason: Reason | None
    detail: str
    job: JobStatus | None = None
    """The scheduler's word on it, while it has a submission."""
    is_unsettled: bool = False
    """Its runner or job has gone without writing a verdict."""

    @property
    def is_live(self) -> bool:
        return self.state in LIVE_STATES

    @property
    def label(self) -> str:
        record = self.record
        return f"{record['stage']}/{record['name']}" if record else self.execution.key

    def reread(self) -> Stored:
        return _observe(_as_recorded(self.execution, self.execution.record()), None)

    def read(self) -> list[str] | None:
        """The executions that it needs, if that can still be told."""
        source = self.record or files.read_json(self.execution.file("task.json"))
        return source.get("read") if isinstance(source, dict) else None


def take_inventory(
    store: Store, *, ask_schedulers: bool = True, earlier: Mapping[str, Stored] | None = None
) -> dict[str, Stored]:
    """By execution key. Reads only, and asks each scheduler at most once.

    Records that were done in an `earlier` inventory of the same launch are not read again.
    """
    inventory = {}
    for execution in store.executions():
        known = earlier.get(execution.key) if earlier else None
        is_final = known and known.state == "done" and execution.has(STAMP)
        record = known.record if known and is_final else execution.record(_parse)
        inventory[execution.key] = _as_recorded(execution, record)
    unfinished = [found for found in inventory.values() if found.is_live or not found.record]
    submissions = [(f.execution, s) for f in unfinished if (s := f.execution.submission())]
    if ask_schedulers:
        jobs = query_all(submissions)
    else:
        jobs = {e.key: JobStatus("queued", submission["id"]) for e, submission in submissions}
    for found in unfinished:
        inventory[found.execution.key] = _observe(found, jobs.get(found.execution.key))
    return inventory


def _parse(content: bytes) -> Any:
    try:
        return from_json(content)  # three times as fast, and its records share their strings
    except ValueError:
        return json.loads(content)  # which also takes file names that are not UTF-8


def _as_recorded(execution: Execution, record: Record | None) -> Stored:
    is_retired = execution.has("retired")
    if record is None:
        return Stored(execution, None, is_retired, "failed", "lost", "its record.json is torn")
    return Stored(
        execution, record, is_retired, record["state"], record["reason"], record["detail"]
    )


def _observe(found: Stored, job: JobStatus | None) -> Stored:
    execution = found.execution
    if job is not None and job.state != "ended":
        found.job, found.state, found.reason = job, job.state, None
        found.detail = job.detail or found.detail
        return found
    presence = "gone" if job else execution.presence(found.record)
    if presence == "silent":
        holder = execution.lease().holder().process
        found.state, found.reason = "unknown", None
        found.detail = f"no sign of life from {holder['host'] if holder else 'its host'}"
    elif presence == "alive":
        found.state, found.reason = found.state if found.record else "running", None
    else:
        found = _as_recorded(execution, execution.record())  # it may have finished just now
        if found.record and found.is_live:
            _foresee_verdict(found, found.record, job)
    return found


def _foresee_verdict(found: Stored, record: Record, job: JobStatus | None) -> None:
    found.job = job
    found.is_unsettled = job is not None or record["state"] == "running"
    outcome, found.detail = ending_of(found.execution, record, job)
    if outcome is None or outcome == "preempted":
        found.state = "waiting"
    elif outcome == "done":
        found.state, found.detail = "waiting", "it has ended; the next launch records its result"
    else:
        found.state, found.reason = "failed", outcome
