"""--immediate-submit: give the scheduler every unit, each behind those that it needs, and leave."""

from __future__ import annotations

import queue
import time

from expgrid.control.launch import Launch
from expgrid.plan.unit import Unit


def submit_chained(launch: Launch, unit: Unit) -> bool:
    """Submit a prepared unit whose needs have been submitted. False if it or one has failed."""
    execution, task = unit.execution, unit.execution.task()
    if task["backend"] != launch.invocation.backend:
        return _see_through(launch, unit)
    while True:
        states = {need: need.execution.state() for need in (unit, *unit.needs)}
        if "failed" in states.values():
            return False
        if states[unit] == "done" or _job_id(unit):
            return True
        if execution.submission():  # the scheduler may or may not have it
            launch.dispatcher.ask_about([execution])
            is_answered = not execution.submission() or _job_id(unit) is not None
        else:
            after = [_job_id(need) for need in unit.needs if states[need] != "done"]
            is_answered = launch.dispatcher.submit(execution, task, list(filter(None, after)))
        if not is_answered:
            time.sleep(launch.project.site.site.poll)


def _see_through(launch: Launch, unit: Unit) -> bool:
    """A scheduler cannot wait for work that is not its own, so we do."""
    verdict: queue.SimpleQueue[bool] = queue.SimpleQueue()
    launch.start(unit, {}, verdict.put)
    return verdict.get()


def _job_id(unit: Unit) -> str | None:
    submission = unit.execution.submission()
    return submission["id"] if submission else None
