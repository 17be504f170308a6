"""The faults of a round whose tasks run in packs."""

import os
import signal

from chaos import witness


def doom(round_):
    """A trainer whose whole pack is about to be struck. Those in other packs get no excuse."""
    attempt, _ = round_.victim()
    round_.note(f"  {attempt.task} in job {attempt.pack.job}")
    round_.struck_packs.add(attempt.pack)
    return attempt


def kill_pack_leader(round_):
    os.kill((attempt := doom(round_)).pack.leader, signal.SIGKILL)
    round_.wait_for_end_of(attempt)


def kill_pack_supervisor(round_):
    os.kill((attempt := doom(round_)).pack.supervisor, signal.SIGKILL)
    round_.wait_for_end_of(attempt)


def purge_tickets(round_):
    """One, or all: those that wait and those of running tasks. It excuses nothing."""
    round_.victim()
    tickets = round_.wait(lambda: witness.tickets(round_.root), "a ticket")
    for path in round_.dice.choice([tickets, [round_.dice.choice(tickets)]]):
        path.unlink(missing_ok=True)


def purge_a_file_of_a_pack(round_):
    """While it runs a trainer. It excuses nothing."""
    folder = round_.root / "results/store/.packs" / round_.victim()[0].pack.name
    path = folder / round_.dice.choice(["record.json", "task.json", "submission.json"])
    round_.note(f"  {folder.name} {path.name}")
    path.unlink(missing_ok=True)
    if path.name == "submission.json":  # a job that nobody knows of waits out Slurm's requeue delay
        round_.seconds_to_clear = 180


FAULTS = (kill_pack_leader, kill_pack_supervisor, purge_tickets, purge_a_file_of_a_pack)
