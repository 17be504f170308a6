"""Stop live executions, wherever they run, and see that they have stopped."""

from __future__ import annotations

import time
from collections.abc import Sequence

from expgrid.backends.answers import JobStatus, Unreachable
from expgrid.backends.endings import record_lost_ending
from expgrid.backends.last_words import LastWords
from expgrid.backends.packed import take_back
from expgrid.backends.queries import by_scheduler, query_all
from expgrid.runner.command import Command
from expgrid.store.execution import Execution
from expgrid.store.lease import Lease
from expgrid.store.team import Team

_BY_THE_USER = JobStatus("ended", outcome="cancelled")


def cancel(executions: Sequence[Execution], *, at_once: bool = False) -> list[str]:
    """Commands get their warning and their grace, unless `at_once`. Returns warnings."""
    teams = {team.folder: team for execution in executions if (team := Team.of(execution))}
    everyone = [*executions, *(member for team in teams.values() for member in team.executions)]
    executions = list({execution.key: execution for execution in everyone}.values())
    for execution in executions:
        execution.request_cancel()
        if at_once:
            execution.request_cancel(at_once=True)
    submitted = [(e, submission) for e in executions if (submission := e.submission())]
    unstarted = set(take_back(submitted))
    statuses = query_all(submitted := [pair for pair in submitted if pair[0] not in unstarted])
    warnings = []
    for scheduler, group in by_scheduler(submitted).items():
        jobs = [(e, statuses[e.key]) for e, _ in group if statuses[e.key].state != "ended"]
        try:
            scheduler.cancel(jobs)
        except Unreachable as error:
            warnings.append(str(error))
    LastWords().wait_for(
        [(e, own, job) for e, own in submitted if (job := statuses[e.key]).state == "ended"]
    )
    for team in teams.values():
        while Lease(team.folder).holder().is_beating():
            time.sleep(0.05)
    for execution in executions:
        _await_runner(execution)
        record_lost_ending(execution, _BY_THE_USER)
    for team in teams.values():
        team.wind_up()
    return warnings


def _await_runner(execution: Execution) -> None:
    # One that is only silent will find its lease taken when it wakes, and kill its command.
    while execution.lease().holder().is_beating():
        time.sleep(0.05)
    record = execution.record()
    leader = record["history"][-1]["process"] if record and record["history"] else None
    if leader is None or not (orphan := Command(leader)).has_survivors():
        return
    task = execution.task()  # its runner is dead, so the warning falls to us
    orphan.warn(task)
    deadline = time.monotonic() + (0 if execution.has("cancel-now") else task["grace"])
    while orphan.keep_warning(task) and time.monotonic() < deadline:
        time.sleep(0.05)
    orphan.kill()
