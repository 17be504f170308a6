"""What follows an attempt: done, another slice, a retry, or failure. The same on every back end."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence

from expgrid.errors import abridge
from expgrid.quantities import format_duration, format_memory
from expgrid.store import outputs, team
from expgrid.store.execution import RUNNER_LOG, Execution
from expgrid.store.record_schema import Outcome, Reason, Record, TaskFile, TeamPart

_RETRIED = ("exit", "oom", "gpu-oom", "lost")
_REMADE = "made again after its files were lost"


def conclude(
    execution: Execution,
    record: Record,
    task: TaskFile,
    outcome: Outcome,
    detail: str = "",
    ended: float | None = None,
    remarks: Sequence[str] = (),
) -> None:
    """Update and save the record. The outcome "done" means exit 0; outputs are checked here."""
    is_last_slice = record["slices_used"] + 1 >= task["slices"]
    has_run = record["state"] == "running"
    ended_by_itself = outcome == "done"
    caveat = "; ".join(filter(None, [detail if ended_by_itself else "", *remarks]))
    if task["team"] and (cue := team.cue(execution)) and cue.outcome == outcome:
        detail = cue.detail
    if outcome == "timeout":
        if task["time"]:
            detail = detail or f"reached its time limit of {format_duration(task['time'])}"
        else:
            detail = detail or "reached the scheduler's time limit, having no time of its own"
        if task["on_timeout"] == "done" and is_last_slice and has_run:
            outcome = "done"
    if outcome == "done" and (missing := outputs.unmatched(execution, task["outputs"])):
        outcome, detail = "missing-output", f"ended without writing {abridge(missing)}"
    if has_run and ended_by_itself and outcome == "done":
        record["history"][-1].pop("saved_nothing", None)  # it had nothing left to do
    close_attempt(record, outcome, ended)
    record.pop("outputs", None)  # a worker's, from an earlier round
    if outcome == "done":
        outputs.note(execution, record, task["outputs"])
    if task["team"] and _conclude_member(execution, record, task["team"], outcome, detail):
        return

    record["state"], record["reason"] = "queued", None
    if outcome == "done":
        record["state"] = "done"
        detail = "; ".join(filter(None, [_REMADE if record.get("remade") else "", caveat]))
    elif outcome in ("timeout", "missing-output"):
        record["slices_used"] += 1
        record["slice_seconds"] = 0
        if task["slices"] > 1:
            detail += f" in slice {record['slices_used']} of {task['slices']}"
        detail = "; ".join([detail, *remarks])
        if is_last_slice:
            record["state"], record["reason"] = "failed", outcome
            detail += "; no slices are left" if task["slices"] > 1 else ""
    elif outcome in _RETRIED and record["retries_used"] < task["retries"]:
        record["retries_used"] += 1
        detail += f"; retry {record['retries_used']} of {task['retries']}"
        if outcome == "oom" and record["mem"]:
            record["mem"] *= 2
            detail += f" with {format_memory(record['mem'])}"
    elif outcome != "preempted":
        record["state"], record["reason"] = "failed", outcome
    record["detail"] = detail
    if detail:
        execution.note(detail)
    execution.save(record)


def _conclude_member(
    execution: Execution, record: Record, part: TeamPart, outcome: Outcome, detail: str
) -> bool:
    if part["trainers"]:  # a worker's verdict waits for its trainers': see Team.wind_up
        record["state"], record["detail"] = "queued", detail
        record["reason"] = None if outcome == "done" or outcome == "preempted" else outcome
    elif outcome == "done" and not execution.has(team.WORKERS_STARTED):
        record["state"], record["reason"] = "failed", "missing-output"
        record["detail"] = "its workers never started; it must write their ready file and go on"
    else:
        return False
    execution.save(record)
    return True


def close_attempt(record: Record, outcome: Outcome, ended: float | None) -> None:
    if record["state"] == "running":
        attempt = record["history"][-1]
        attempt["ended"] = end = max(ended or time.time(), attempt["started"])
        attempt["outcome"], attempt["process"] = outcome, None
        record["slice_seconds"] += end - attempt["started"]


def renew(record: Record, task: TaskFile) -> None:
    """Give an unfinished task the full allowance of a new launch."""
    # A trainer that is meant to run out of time must not gain time by being interrupted.
    if task["on_timeout"] != "done" or record["slices_used"] >= task["slices"]:
        record["slices_used"], record["slice_seconds"] = 0, 0
    record["retries_used"], record["mem"], record["handed_back"] = 0, task["mem"], None
    record["state"], record["reason"], record["detail"] = "queued", None, ""
    record.pop("shortage", None)
    record.pop("refused_by", None)


def needs_more_memory(record: Record) -> bool:
    """A job that a scheduler starts again keeps its request, so this takes a new one."""
    return bool(record["history"]) and record["mem"] != record["history"][-1]["mem"]


def failure_line(execution: Execution, label: str, reason: Reason | None, detail: str) -> str:
    line = f"{label} failed ({reason}): {detail}"
    # The command may never have started, or the disk may have been full.
    logs = map(execution.file, ("stderr.log", "stdout.log", RUNNER_LOG))
    log = next(filter(os.path.exists, logs), None)
    return f"{line}\n    log: {os.path.relpath(log)}" if log else line
