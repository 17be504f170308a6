"""Failures that are not the launch's last word on a unit."""

from __future__ import annotations

import time

from expgrid.backends.answers import JobStatus
from expgrid.backends.commands import one_line
from expgrid.backends.endings import record_lost_ending
from expgrid.control.agenda import Agenda
from expgrid.plan.unit import Unit
from expgrid.store.owners import is_copied

_RUNNER_LEAVES_SECONDS = 10


def is_only_followed(unit: Unit) -> bool:
    """It was live when the results were copied, and its command would write into the original."""
    return unit.is_live and is_copied(unit.execution)


def renew_if_it_had_failed(agenda: Agenda, unit: Unit) -> bool:
    """One that only seemed live when it was adopted runs again, like any earlier failure."""
    execution = unit.execution
    if not (unit.stored and (record := execution.record())):
        return False
    is_left = record["state"] == "queued" and not execution.submission()
    if not (unit.had_failed_unseen(record) or (is_left and is_only_followed(unit))):
        return False
    deadline = time.monotonic() + _RUNNER_LEAVES_SECONDS
    while execution.runner_presence() != "gone" and time.monotonic() < deadline:
        time.sleep(0.05)
    unit.stored.state, unit.stored.status = "failed", None
    agenda.preparer.prepare(unit, agenda.backend_of(unit))
    return True


def wants_another_job(unit: Unit, complaint: str | None) -> bool:
    """After a failed job that Snakemake has submitted: whether slices or retries are left."""
    if unit.is_live:
        return False
    before = unit.execution.record()
    if before and before["state"] == "queued" and before["handed_back"] is not None:
        before["handed_back"] = None
        unit.execution.save(before)
        return True
    ending = JobStatus("ended", detail=one_line(complaint or "the executor reports a failure"))
    record = record_lost_ending(unit.execution, ending)
    return record is not None and record["state"] == "queued"
