"""Slurm, in a partition whose jobs can be preempted."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

from chaos import packs, witness
from chaos.faults import outage
from chaos.spells import break_node, late_at_login, late_on_nodes
from clusters.slurm.lab import FOLDER, USER, lab, slurm


def set_up(project):
    project.site(slurm={"partition": "preempt"})


def preempt(round_):
    attempt, _ = round_.victim()
    whole_node = ["--partition=gpu", f"--nodelist={attempt.host}", "--cpus-per-task=40"]
    with round_.hurting(attempt.host):
        job = ["--parsable", "--output=/dev/null", "--wrap=sleep 600"]
        urgent = slurm("sbatch", *whole_node, *job, user=USER)
        try:
            round_.wait(
                lambda: slurm("squeue", "-hj", urgent, "-o%T") == "RUNNING",
                "the urgent job to start",
                relaunching=False,
            )
        finally:
            slurm("scancel", urgent)


def stop_scheduler(round_):
    round_.victim()
    lab("halt", "slurmctld")
    try:
        outage(round_)
    finally:
        lab("up")


def _kill_step_daemons(node):
    """Or Slurm would find a job on the node twice, and drain it. They hold the node's log open."""
    log = (FOLDER / f"log/{node}.log").resolve()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_daemon = (process / "comm").read_text() == "slurmstepd\n"
            if is_daemon and log in map(Path.readlink, (process / "fd").iterdir()):
                os.kill(int(process.name), signal.SIGKILL)


def stop_host(round_):
    node = round_.victim()[0].host
    with round_.hurting(node):
        try:
            # Else a late reply returns it to service while it is off; see docs/reliability.md.
            slurm("scontrol", "update", f"NodeName={node}", "State=DRAIN", "Reason=chaos")
            lab("halt", node)
            slurm("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=chaos")
            _kill_step_daemons(node)
            mark = f"SLURMD_NODENAME={node}"
            while on_it := [p for p in witness.processes(round_.root) if mark in p.env]:
                for process in on_it:
                    process.signal()
            round_.pause(3)
        finally:
            for state in ("DOWN", "RESUME"):  # it takes no job until it has answered
                slurm("scontrol", "update", f"NodeName={node}", f"State={state}", "Reason=chaos")
            lab("up")
        # Slurm's orders to end the node's jobs arrive only now, and can hit their next attempts.
        round_.wait(
            lambda: re.search(r"Agent count: +0\b", slurm("sdiag")),
            "Slurm to deliver its orders",
            relaunching=False,
        )


def delete_job(round_):
    slurm("scancel", (attempt := packs.doom(round_)).pack.job)
    round_.wait_for_end_of(attempt)


def requeue_job(round_):
    slurm("scontrol", "requeue", (attempt := packs.doom(round_)).pack.job)
    round_.wait_for_end_of(attempt)


FAULTS = (preempt, stop_scheduler, stop_host)
PACK_FAULTS = (delete_job, requeue_job)
SPELLS = (late_at_login, late_on_nodes, break_node)
