"""Grid Engine, through the custom back end. It has one host, with two stand-in GPUs."""

import json

from chaos.faults import outage
from clusters.gridengine.lab import gridengine, lab


def set_up(project):
    """The back end's own settings serve."""


def _strike_job(round_, *command):
    attempt, _ = round_.victim()
    submission = round_.root / "results" / attempt.task / "submission.json"
    job_id = round_.wait(lambda: json.loads(submission.read_text())["id"], "the job's id")
    round_.hurt.add(attempt.id)
    gridengine(*command, job_id)
    round_.wait_for_end_of(attempt)


def preempt(round_):
    """Grid Engine kills the job, and starts it again under the same id."""
    _strike_job(round_, "qmod", "-f", "-rj")


def delete_job(round_):
    _strike_job(round_, "qdel")


def stop_scheduler(round_):
    round_.victim()
    lab("halt")
    try:
        outage(round_)
    finally:
        lab("resume")


FAULTS = (preempt, delete_job, stop_scheduler)
