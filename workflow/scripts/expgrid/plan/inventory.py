"""Every execution in the results folder, and what it is doing now."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from expgrid.backends.answers import JobStatus
from expgrid.backends.endings import ending_of
from expgrid.backends.queries import query_all
from expgrid.plan.summary import AttemptSummary, Summary, read_summary
from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.folder import Store
from expgrid.store.record_schema import Reason, Record

State = Literal["waiting", "queued", "running", "done", "failed", "blocked", "unknown"]
LIVE_STATES = ("queued", "running", "unknown")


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
        return _observe(_as_recorded(self.execution), None)

    def read(self) -> tuple[str, ...] | None:
        """The executions that it needs, if that can still be told."""
        if self.summary:
            return self.summary.read
        task = files.read_json(self.execution.file("task.json"))
        return tuple(task["read"]) if isinstance(task, dict) and "read" in task else None


def take_inventory(store: Store, *, ask_schedulers: bool = True) -> dict[str, ExecutionState]:
    """By execution key. Reads only, and asks each scheduler at most once."""
    inventory = {execution.key: _as_recorded(execution) for execution in store.executions()}
    unfinished = [found for found in inventory.values() if found.is_live or not found.summary]
    submissions = [(f.execution, s) for f in unfinished if (s := f.execution.submission())]
    if ask_schedulers:
        jobs = query_all(submissions)
    else:
        jobs = {e.key: JobStatus("queued", submission["id"]) for e, submission in submissions}
    for found in unfinished:
        inventory[found.execution.key] = _observe(found, jobs.get(found.execution.key))
    return inventory


def _as_recorded(execution: Execution) -> ExecutionState:
    summary, is_retired = read_summary(execution), execution.is_retired()
    if summary is None:
        return ExecutionState(
            execution, None, is_retired, "failed", "lost", "its record.json is torn"
        )
    return ExecutionState(
        execution, summary, is_retired, summary.state, summary.reason, summary.detail
    )


def _observe(found: ExecutionState, job: JobStatus | None) -> ExecutionState:
    execution = found.execution
    if job is not None and job.state != "ended":
        found.status, found.state, found.reason = job, job.state, None
        found.detail = job.detail or found.detail
        return found
    presence = "gone" if job else execution.presence(execution.record())
    if presence == "silent":
        holder = execution.lease().holder().process
        found.state, found.reason = "unknown", None
        found.detail = f"no sign of life from {holder['host'] if holder else 'its host'}"
    elif presence == "alive":
        found.state, found.reason = found.state if found.summary else "running", None
    else:
        found = _as_recorded(execution)  # it may have finished just now
        if found.is_live and (record := execution.record()):
            _foresee_verdict(found, record, job)
    return found


def _foresee_verdict(found: ExecutionState, record: Record, job: JobStatus | None) -> None:
    found.status = job
    found.lacks_verdict = job is not None or record["state"] == "running"
    outcome, found.detail = ending_of(found.execution, record, job)
    if outcome is None or outcome == "preempted":
        found.state = "waiting"
    elif outcome == "done":
        found.state, found.detail = "waiting", "it has ended; the next launch records its result"
    else:
        found.state, found.reason = "failed", outcome
