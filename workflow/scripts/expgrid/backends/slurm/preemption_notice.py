"""Hear of a preemption when its GraceTime begins.

Slurm then signals only a job's steps. The batch script is told when that time is over, perhaps
together with a trainer's workers. So an idle step listens, on clusters that may have a GraceTime.
"""

from __future__ import annotations

import os
import select
import signal
import subprocess
from contextlib import suppress

# In a shell of its own, since the commands may hang. Short tasks end before it asks anything.
_LISTEN = """
sleep 2
{ scontrol show partition "$SLURM_JOB_PARTITION"; scontrol show config; } |
    grep -Eq 'GraceTime=[1-9]|^PreemptType.*qos' || exit
exec srun --job-name=expgrid-notice --overlap --nodes=1 --ntasks=1 --gres=none --mem=0 --mpi=none \
    sh -c 'trap "echo preempted; exit" TERM; read _'
"""


class PreemptionNotice:
    def __init__(self) -> None:
        self._has_come = False
        self._listener = subprocess.Popen(
            ["sh", "-c", _LISTEN],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def has_come(self) -> bool:
        words = self._listener.stdout
        if words and not words.closed and select.select([words], [], [], 0)[0]:
            self._has_come |= b"preempted" in os.read(words.fileno(), 4096)
        return self._has_come

    def close(self) -> None:
        if self._listener.returncode is None:
            with self._listener, suppress(ProcessLookupError):
                os.killpg(self._listener.pid, signal.SIGKILL)
