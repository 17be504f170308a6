"""Two hosts with two stand-in GPUs each."""

import os

from chaos.faults import outage
from chaos.spells import break_node
from clusters.pool.lab import HOSTS, away, containers, docker, lab


def set_up(project):
    if os.path.ismount(project.root):  # a host sees only the disks that were there when it started
        for host in HOSTS:
            lab("reboot", host)


def preempt(round_):
    """By an administrator's `docker stop`."""
    attempt, _ = round_.victim()
    round_.hurt.add(attempt.id)
    name = round_.project.record(attempt.task)["history"][-1]["job_id"]
    assert attempt.task in containers(round_.project, attempt.host)
    docker(attempt.host, "stop", name)


def cut_off_host(round_):
    """Its sshd refuses or hangs. Containers go on, so nothing may start again."""
    with away(round_.victim()[0].host, round_.dice.choice(["unplug", "freeze"])):
        outage(round_)


def stop_host(round_):
    host = round_.victim()[0].host
    with round_.hurting(host):
        lab("reboot", host)


FAULTS = (preempt, cut_off_host, stop_host)
SPELLS = (break_node,)
