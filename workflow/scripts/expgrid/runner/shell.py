"""The shell text around a command, the same on a node and in a container."""

from __future__ import annotations

import shlex

from expgrid.runner.signals import STOP_SIGNALS
from expgrid.store.execution import Execution
from expgrid.store.patience import OUTAGE_SECONDS
from expgrid.store.record_schema import TaskFile

# Notes in the command's log, which `runner.aftermath` reads: it is all that comes back from
# every container and node.
ENDED_AFTER_WARNING = "after the warning, the command ended with status"
KILLING = "killing the processes that are still running"

# With this trap the shell lets the current line save, and then runs no further line.
_STRICT = f"""set -e
command set -o pipefail 2>/dev/null || true
shopt -s inherit_errexit 2>/dev/null || true
trap 'status=$?; %s; exit 143' {" ".join(STOP_SIGNALS)}
"""
_TELL = f'echo "[expgrid] {ENDED_AFTER_WARNING} $status" >&2 || :'
# Shells further out speak where `exec` has replaced that of command.sh.
_TELL_IF_UNTOLD = f'[ "$status" = 143 ] || {_TELL}'
STRICT_SHELL = _STRICT % _TELL

# At a signal these kill what they run, at once or within seconds, or signal a trainer's workers.
LAUNCHERS = ("srun", "timeout", "mamba", "micromamba")
SHELLS = ("sh", "bash", "dash", "ash", "zsh", "ksh")
FILTERS = ("tee", "cat", "grep", "egrep", "sed", "awk", "gawk", "mawk", "ts", "tr", "cut", "gzip")

# In a container: bash if the image has it. The script comes in a variable, as it may hold secrets.
CHOOSE_SHELL = 'export EXPGRID_SHELL="$(command -v bash || echo sh)"'
RUN_START = 'eval "unset EXPGRID_START; $EXPGRID_START"'
_NO_PIPEFAIL = "[expgrid] this image has no bash, and its sh overlooks failures inside a pipe"


def leader_script(shell: str) -> str:
    """The leader waits for the runner's word, so no command runs unrecorded.

    It writes down an exit status that came before any warning, so the result counts even if the
    runner has been killed. Nobody else knows the status then, so it outlasts an outage for that.
    """
    return f"""
trap 'warned=1' {" ".join(STOP_SIGNALS)}
warned=
read -r EXPGRID_FAMILY || exit 1
export EXPGRID_FAMILY
{shell} -c "$1" </dev/null
status=$?
[ -z "$warned" ] || {{ {_TELL_IF_UNTOLD}; exit 143; }}
tries={OUTAGE_SECONDS}
until echo "$status" >"$2"; do
    exec 2>/dev/null
    if kill -0 "$PPID" || [ $((tries -= 1)) = 0 ]; then break; fi
    sleep 1
done
exit "$status"
"""


def start_script(execution: Execution, task: TaskFile, shell: str) -> str:
    """The site's setup, and then the command inside the site's wrapper."""
    script, wrapper = shlex.quote(execution.file("command.sh")), task["wrapper"].strip()
    last_line = f"{wrapper} {shell} {script}" if wrapper else f". {script}"
    return f"{_STRICT % _TELL_IF_UNTOLD}{task['setup']}\n{last_line}"


def portable_start(execution: Execution, task: TaskFile, variables: dict[str, str]) -> str:
    """The value of EXPGRID_START for a container, which inherits no environment from us."""
    exports = (f"export {name}={shlex.quote(value)}" for name, value in variables.items())
    return "\n".join(
        [
            'export PYTHONUNBUFFERED="${PYTHONUNBUFFERED-1}"',
            *exports,
            f"(set -o pipefail) 2>/dev/null || echo {shlex.quote(_NO_PIPEFAIL)} >&2",
            start_script(execution, task, '"$EXPGRID_SHELL"'),
        ]
    )
