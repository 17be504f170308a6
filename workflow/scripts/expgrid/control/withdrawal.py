"""Take tasks out of a queue, and leave them as if they had never been submitted."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from expgrid.backends.queries import query_all
from expgrid.control.local_tasks import runs_here
from expgrid.errors import UserError
from expgrid.store.execution import Execution
from expgrid.store.team import Team

HELD_BACK = "held back by stop_after; the next launch tries again"


def still_waiting(executions: Sequence[Execution]) -> list[Execution]:
    """Those that have nothing to lose by being cancelled. Records may be late, so it asks too."""
    waiting = [execution for execution in executions if _waits(execution)]
    jobs = query_all([(e, submission) for e in waiting if (submission := e.submission())])
    return [e for e in waiting if e.key not in jobs or jobs[e.key].state == "queued"]


def erase_cancellation(execution: Execution) -> list[Execution]:
    """Once nobody follows it. Returns it and its workers, or nothing after a verdict of its own."""
    members = team.executions if (team := Team.of(execution)) else [execution]
    is_cancelled = all(member.required_record()["reason"] == "cancelled" for member in members)
    return members if is_cancelled and all(map(_put_back, members)) else []


def _put_back(execution: Execution) -> bool:
    lease = execution.lease()
    if not lease.take_from(lease.holder()):
        return False
    try:
        record = execution.required_record()
        record["state"], record["reason"], record["detail"] = "queued", None, HELD_BACK
        execution.save(record)
        execution.clear_cancel()
        execution.note(f"that cancellation was the launch's own: {HELD_BACK}")
    finally:
        lease.release()
    return True


def _waits(execution: Execution) -> bool:
    with suppress(OSError, UserError):
        record = execution.required_record()
        was_preempted = any(last["outcome"] == "preempted" for last in record["history"][-1:])
        if record["state"] != "queued" or record["slices_used"] or was_preempted:
            return False
        if record["attempts"] and Team.of(execution):  # its workers would be taken for done
            return False
        # On this machine a task starts at once, unless it waits for GPUs or cores.
        return bool(record.get("shortage")) or not runs_here(execution)
    return False
