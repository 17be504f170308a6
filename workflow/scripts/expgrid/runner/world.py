"""What a command is told of its place among hosts and ranks, the same on every back end."""

from __future__ import annotations

import os
import random
import socket
from contextlib import suppress
from typing import NamedTuple

from expgrid import sbatch_options
from expgrid.runner.command import NotStarted
from expgrid.store.record_schema import TaskFile

# Below torch's defaults, and below the ports that the kernel hands out.
_PORTS = range(20_000, 29_400)
_MOST_TRIES = 200
# Lightning and others take these to mean that srun has already started their ranks.
_RANK_VARIABLES = (
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_PROCID",
    "SLURM_LOCALID",
)


class Port(NamedTuple):
    number: int
    claim: socket.socket

    def release(self) -> None:
        self.claim.close()


def claim_port() -> Port:
    """A free port, which no other task on this host is given until it is released."""
    for number in random.sample(_PORTS, _MOST_TRIES):
        # A trainer may take minutes to bind it. The kernel drops this name when we end.
        claim = socket.socket(socket.AF_UNIX)
        with suppress(OSError), socket.socket() as trial:
            claim.bind(f"\0expgrid-port-{number}")
            trial.bind(("", number))
            return Port(number, claim)
        claim.close()
    raise NotStarted(f"found no free port from {_PORTS[0]} to {_PORTS[-1]}")


def variables(
    run_id: str, port: int, *, nodes: int = 1, rank: int = 0, address: str = "127.0.0.1"
) -> dict[str, str]:
    """Ours, and the defaults of torch.distributed and torchrun (PET_)."""
    values = {
        "EXPGRID_RUN_ID": run_id,
        "EXPGRID_NODES": nodes,
        "EXPGRID_NODE_RANK": rank,
        "EXPGRID_MASTER_ADDR": address,
        **dict.fromkeys(("EXPGRID_PORT", "MASTER_PORT", "PET_MASTER_PORT"), port),
    }
    if nodes > 1:  # else they would mislead a script that spreads itself by srun
        values |= dict.fromkeys(("MASTER_ADDR", "PET_MASTER_ADDR"), address)
        values |= dict.fromkeys(("NODE_RANK", "PET_NODE_RANK"), rank) | {"PET_NNODES": nodes}
    return {name: str(value) for name, value in values.items()}


def inherited(task: TaskFile) -> dict[str, str]:
    """This process's environment, without the ranks of a job that did not ask for any."""
    options = dict(sbatch_options.pairs([*task["sbatch"], *task["settings"].get("extra", ())]))
    asks_for_ranks = not options.keys().isdisjoint(["--nodes", *sbatch_options.RANKS])
    # A job that 0.1 queued has no `nodes`, and must not change its world between two slices.
    keeps_them = "nodes" not in task or (asks_for_ranks and task["nodes"] == 1)
    hidden = () if keeps_them else _RANK_VARIABLES
    env = {"PYTHONUNBUFFERED": "1"}  # or a killed trainer's last lines are lost
    return env | {name: value for name, value in os.environ.items() if name not in hidden}
