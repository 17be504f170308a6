"""What another host wrote in an execution's folder may not show here yet."""

from __future__ import annotations

import os
from contextlib import suppress

from expgrid.errors import UserError
from expgrid.store.execution import STAMP, Execution
from expgrid.store.files import NO_ROOM, PASSING_FAULTS
from expgrid.store.patience import FILE_DELAY_SECONDS, OUTAGE_SECONDS, once_it_shows
from expgrid.store.record_schema import Record, Submission


def file_delay(execution: Execution) -> float:
    """That of the site which launched it."""
    with suppress(OSError, UserError):
        return execution.task().get("file_delay", FILE_DELAY_SECONDS)
    return FILE_DELAY_SECONDS


def seconds_to_recover(execution: Execution, error: Exception) -> float:
    """How long to bear with a fault in its folder. One that was deleted will not come back."""
    is_passing = isinstance(error, OSError) and error.errno in (*NO_ROOM, *PASSING_FAULTS)
    if is_passing or not os.path.isdir(f"{execution.results}/store"):
        return OUTAGE_SECONDS
    return file_delay(execution) if os.path.isdir(execution.path) else 0


def await_task_file(execution: Execution) -> None:
    once_it_shows(lambda: os.path.exists(execution.file("task.json")), FILE_DELAY_SECONDS)


def submission_seen_by(execution: Execution, token: str | None) -> Submission | None:
    """A job may start before its own submission has replaced the last one on its node."""
    found = None

    def is_settled() -> bool:
        nonlocal found
        found = execution.submission()
        is_ours = token is None or (found is not None and found["token"] == token)
        return is_ours or execution.is_cancelled() or execution.has(STAMP)

    if not is_settled():
        once_it_shows(is_settled, file_delay(execution))
    return found


def record_seen_by(execution: Execution, token: str | None) -> Record:
    """Likewise, before the record of an earlier failure has been replaced."""

    def current() -> Record | None:
        record = execution.record()
        return None if token and record and record["state"] == "failed" else record

    found = current() or once_it_shows(current, file_delay(execution) if token else 0)
    return found or execution.required_record()
