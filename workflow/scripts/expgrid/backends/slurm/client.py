"""Call Slurm's commands, and tell the errors that pass from those that do not.

The wordings are those of Slurm's own list, src/common/slurm_errno.c, and of the C library.
"""

from __future__ import annotations

import re
import subprocess

from expgrid.backends.answers import Unreachable
from expgrid.backends.commands import call, one_line
from expgrid.backends.slurm.environment import environment_for

# Every command says these as it reads an old slurm.conf, and then works.
_ABOUT_SLURM_CONF = r"(?m)^\w+: error: (Ignoring .*|.*\b(defunct|deprecated|obsolete)\b.*)\n?"
# After these, a request may have been taken all the same.
_PASSING = (
    # The way to the controller
    "Unable to contact",
    "Communication",
    "Message (send|receive) failure",
    "Unexpected (message|missing socket)",
    "Unable to process (incoming|outgoing)",
    "Header lengths are longer",
    "Insane message length",
    "Zero Bytes",
    "timed out",
    "Connection (refused|reset|rejected|forced closed)",
    "delayed socket error",
    "Transport endpoint",
    "Broken pipe",
    "No route to host",
    "Network is unreachable",
    "[Mm]unge",
    "[Aa]uthentication (error|credential)",
    # A controller that is busy, restarting or being maintained
    "standby mode",
    "shutting down",
    "Rate limit exceeded",
    "System submissions disabled",
    "presently disabled",
    "Unable to create job record",
    "MaxJobCount limit",
    "I/O error writing script",
    "Unable to connect to database",
    "temporarily unavailable",
    # Nodes that are out of service
    "Required (partition|node) not available",
    "Partition in DOWN state",
    "Requested nodes are busy",
    "reservation not usable now",
    "maintenance reservation",
)
# After these, it has not.
_NOT_YET = "MaxSubmit|GrpSubmit|configuration source"


def run(program: str, *words: str) -> subprocess.CompletedProcess[str]:
    """Its stderr comes as one line. Raises Unreachable if it gave no answer at all."""
    answer = call([program, *words], environment_for(program))
    answer.stderr = one_line(re.sub(_ABOUT_SLURM_CONF, "", answer.stderr))
    return answer


def ask(program: str, *words: str) -> str:
    """The answer to a question. Raises Unreachable if it may be incomplete."""
    answer = run(program, *words)
    # squeue exits 0 for a user whom it cannot look up, and lists none of their jobs.
    if answer.returncode or is_passing(answer.stderr) or "Invalid user" in answer.stderr:
        raise Unreachable(answer.stderr or f"{program} failed")
    return answer.stdout


def fields(description: str) -> dict[str, str]:
    """The KEY=VALUE pairs that `scontrol show` prints, each up to its first space."""
    aligned = re.sub(r" += ", "=", description)  # as in `show config`
    return dict(re.findall(r"(?<!\S)(\w+)=(\S*)", aligned))


def is_passing(message: str) -> bool:
    return bool(re.search("|".join(_PASSING), message))


def is_too_early(message: str) -> bool:
    return bool(re.search(_NOT_YET, message))
