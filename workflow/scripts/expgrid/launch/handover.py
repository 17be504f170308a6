"""--immediate-submit: give the scheduler every job, each behind those that it needs, and leave."""

from __future__ import annotations

import queue
import time

from expgrid.launch.controller import Launch
from expgrid.plan.jobs import Job


def hand_over(launch: Launch, job: Job) -> bool:
    """Submit a prepared job whose needs have been handed over. False if it or one has failed."""
    execution, task = job.execution, job.execution.task()
    if task["backend"] != launch.invocation.backend:
        return _see_through(launch, job)
    while True:
        states = {need: need.execution.state() for need in (job, *job.needs)}
        if "failed" in states.values():
            return False
        if states[job] == "done" or _job_id(job):
            return True
        if execution.submission():  # the scheduler may or may not have it
            launch.dispatcher.ask_about([execution])
            is_answered = not execution.submission() or _job_id(job) is not None
        else:
            after = [_job_id(need) for need in job.needs if states[need] != "done"]
            is_answered = launch.dispatcher.submit(execution, task, list(filter(None, after)))
        if not is_answered:
            time.sleep(launch.project.site.site.poll)


def _see_through(launch: Launch, job: Job) -> bool:
    """Slurm cannot wait for work that is not its own, so we do."""
    verdict: queue.SimpleQueue[bool] = queue.SimpleQueue()
    launch.dispatcher.watch(job.execution, verdict.put)
    return verdict.get()


def _job_id(job: Job) -> str | None:
    submission = job.execution.submission()
    return submission["id"] if submission else None
