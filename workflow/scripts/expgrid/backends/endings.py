"""Write the verdict for an execution whose runner or job has gone without one."""

from __future__ import annotations

from expgrid.backends.answers import JobStatus
from expgrid.runner.diagnosis import diagnose
from expgrid.runner.provenance import Provenance
from expgrid.store import files
from expgrid.store.execution import RUNNER_LOG, Execution
from expgrid.store.record_schema import Outcome, Record
from expgrid.store.verdict import close_attempt


def ending_of(
    execution: Execution, record: Record, job: JobStatus | None
) -> tuple[Outcome | None, str]:
    """The outcome and its detail. None if no attempt was lost and the task merely waits."""
    attempt = record["history"][-1] if record["state"] == "running" else None
    submission = execution.submission()
    said, detail = (job.outcome, job.detail) if job else (None, "")
    code = execution.exit_code() if attempt else None
    if code == 0:
        return "done", ""
    if execution.has("cancel"):
        return "cancelled", "cancelled by the user"
    if attempt and code is not None and said is None:
        return diagnose(execution, attempt, code)
    if attempt and attempt["outcome"] == "timeout" and said != "cancelled":
        return "timeout", ""
    if said == "timeout" and (task := execution.task_if_kept()) and task["on_timeout"] == "done":
        # Where the time limit decides the result, only the runner's own clock may end a slice.
        return "preempted", detail
    if attempt is None and submission:
        has_run = any(earlier["job"] == submission["token"] for earlier in record["history"])
        never_arrived = not (has_run or said or submission["id"] or (job and job.id))
        was_released = not has_run and submission["is_chained"] and said != "submit"
        is_between_attempts = record["handed_back"] == submission["token"] and said != "cancelled"
        was_interrupted = has_run and record["history"][-1]["outcome"] == "preempted" and not said
        if never_arrived or was_released or is_between_attempts or was_interrupted:
            return None, record["detail"]
    if attempt is None and job is None:
        return None, record["detail"]
    if said in (None, "lost"):
        detail = detail or "its runner and command were killed"
        detail = "; ".join([detail, *files.tail(execution.file(RUNNER_LOG), 1)])
    return said or "lost", detail


def record_lost_ending(execution: Execution, job: JobStatus | None = None) -> Record | None:
    """`job` is the word of a scheduler, or of the user, that the work has ended.

    Returns the record, or None if it is torn or somebody is at work after all.
    """
    lease = execution.lease()
    holder = lease.holder()
    if job is None and execution.presence(execution.record()) != "gone":
        return None
    if not lease.take_from(holder):
        return None
    try:
        record = execution.record()
        if record and record["state"] in ("queued", "running"):
            outcome, detail = ending_of(execution, record, job)
            ended = holder.beat
            if (code := execution.exit_code()) is not None and record["state"] == "running":
                record["history"][-1]["exit_code"] = code
                ended = execution.exit_time()
            if outcome is not None:
                _conclude(execution, record, outcome, detail, ended)
            files.remove(execution.file("exit"))
        if record:
            execution.save_submission(None)
        return record
    finally:
        lease.release()


def _conclude(
    execution: Execution, record: Record, outcome: Outcome, detail: str, ended: float
) -> None:
    if outcome == "done" or execution.task_if_kept():
        Provenance(execution, execution.task()).conclude(
            record, outcome, detail, ended, is_disk_full=execution.ended_on_a_full_disk()
        )
    else:  # no attempt can follow until a launch has written its files again
        close_attempt(record, outcome, ended)
        record["state"], record["detail"] = "failed", detail
        record["reason"] = "lost" if outcome == "preempted" else outcome
        execution.save(record)
