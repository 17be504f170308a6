"""Grid Engine, through the custom back end. It has one host, with two stand-in GPUs."""

import json

from chaos import packs
from chaos.faults import outage
from chaos.spells import late_at_login, late_on_nodes
from clusters.gridengine.lab import gridengine, lab


def set_up(project):
    """A job can have only one GPU there, and has no parallel environment to ask for cores."""
    if "pack" in project.backend.site:
        project.site(pack={"gpus": 1}, custom={"requests": {"cpus": " "}})


def _doomed_job(round_):
    if round_.is_packed:
        return (attempt := packs.doom(round_)), attempt.pack.job
    attempt, _ = round_.victim()
    submission = round_.root / "results" / attempt.task / "submission.json"
    job_id = round_.wait(lambda: json.loads(submission.read_text())["id"], "the job's id")
    round_.hurt.add(attempt.id)
    return attempt, job_id


def preempt(round_):
    """Grid Engine kills the job, and starts it again under the same id.

    It counts the GPU as free before it has killed the job, so the queues are closed until then.
    """
    attempt, job_id = _doomed_job(round_)
    gridengine("qmod", "-d", "gpu*")
    try:
        gridengine("qmod", "-f", "-rj", job_id)
        round_.wait_for_end_of(attempt)
    finally:
        gridengine("qmod", "-e", "gpu*")


def delete_job(round_):
    attempt, job_id = _doomed_job(round_)
    gridengine("qdel", job_id)
    round_.wait_for_end_of(attempt)


def stop_scheduler(round_):
    round_.victim()
    lab("halt")
    try:
        outage(round_)
    finally:
        lab("resume")


FAULTS = (preempt, delete_job, stop_scheduler)
PACK_FAULTS = ()
SPELLS = (late_at_login, late_on_nodes)
