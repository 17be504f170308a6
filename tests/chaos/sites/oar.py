"""OAR, with best-effort jobs, which can be evicted."""

from chaos import packs
from chaos.faults import outage
from chaos.spells import break_node, late_at_login, late_on_nodes
from clusters.oar.lab import lab, oar, submit_other


def set_up(project):
    project.site(oar={"besteffort": "always"})


def _state_of(job_id):
    return oar("oarstat", "--state", "--job", job_id).rpartition(" ")[2]


def preempt(round_):
    attempt, _ = round_.victim()
    with round_.hurting(attempt.host):
        urgent = submit_other("-l", "/host=1", "-p", f"host = '{attempt.host}'")
        try:
            round_.wait(lambda: _state_of(urgent) == "Running", "the eviction", relaunching=False)
        finally:
            oar("oardel", urgent)


def stop_scheduler(round_):
    round_.victim()
    lab("halt")
    try:
        outage(round_)
    finally:
        lab("resume")


def stop_host(round_):
    attempt, _ = round_.victim()
    with round_.hurting(attempt.host):
        oar("oarnodesetting", "--no-wait", "-h", attempt.host, "-s", "Absent")
        try:
            round_.wait_for_end_of(attempt)
            round_.pause(3)
        finally:
            oar("oarnodesetting", "--no-wait", "-h", attempt.host, "-s", "Alive")


def delete_job(round_):
    oar("oardel", (attempt := packs.doom(round_)).pack.job)
    round_.wait_for_end_of(attempt)


FAULTS = (preempt, stop_scheduler, stop_host)
PACK_FAULTS = (delete_job,)
SPELLS = (late_at_login, late_on_nodes, break_node)
