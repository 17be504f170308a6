"""The processes of one attempt: start them, warn them, and see the last of them end."""

from __future__ import annotations

import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress

from expgrid.runner.signals import STOP_SIGNALS
from expgrid.store import processes
from expgrid.store.execution import Execution
from expgrid.store.formats import TaskFile

# With this trap the shell lets the current line save, and then runs no further line.
STRICT_SHELL = f"""set -e
command set -o pipefail 2>/dev/null || true
shopt -s inherit_errexit 2>/dev/null || true
trap 'exit 143' {" ".join(STOP_SIGNALS)}
"""


FILTERS = ("tee", "cat", "grep", "egrep", "sed", "awk", "gawk", "mawk", "ts", "tr", "cut", "gzip")

# In a container: bash if the image has it. The script comes in a variable, as it may hold secrets.
CHOOSE_SHELL = 'export EXPGRID_SHELL="$(command -v bash || echo sh)"'
RUN_START = 'eval "unset EXPGRID_START; $EXPGRID_START"'
_NO_PIPEFAIL = "[expgrid] this image has no bash, and its sh overlooks failures inside a pipe"


class NotStarted(Exception):
    """The command has certainly not run. The text is for the user."""

    def __init__(self, message: str, *, is_final: bool = True) -> None:
        """Unless it is final, the node has other places to try."""
        super().__init__(message)
        self.is_final = is_final


def leader_script(shell: str) -> str:
    """The leader waits for the runner's word, so no command runs unrecorded.

    It writes down an exit status that came before any warning, so the result counts even if the
    runner has been killed.
    """
    return f"""
trap 'warned=1' {" ".join(STOP_SIGNALS)}
warned=
read -r EXPGRID_FAMILY || exit 1
export EXPGRID_FAMILY
{shell} -c "$1" </dev/null
status=$?
[ -z "$warned" ] || exit 143
echo "$status" >"$2"
exit "$status"
"""


def start_script(execution: Execution, task: TaskFile, shell: str) -> str:
    """The site's setup, and then the command inside the site's wrapper."""
    script, wrapper = shlex.quote(execution.file("command.sh")), task["wrapper"].strip()
    last_line = f"{wrapper} {shell} {script}" if wrapper else f". {script}"
    return f"{STRICT_SHELL}{task['setup']}\n{last_line}"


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


class Command:
    def __init__(
        self, leader: processes.Identity, child: subprocess.Popen[bytes] | None = None
    ) -> None:
        """Without `child`, takes over a command that an earlier runner started."""
        self.leader = leader
        self._child = child

    @classmethod
    def spawn(
        cls, execution: Execution, task: TaskFile, env: dict[str, str], keep: tuple[int, ...]
    ) -> Command:
        """Nothing runs until `proceed`. `keep` are descriptors for the command to hold open."""
        leader, start = leader_script("bash"), start_script(execution, task, "bash")
        with (
            open(execution.file("stdout.log"), "ab") as stdout,
            open(execution.file("stderr.log"), "ab") as stderr,
        ):
            child = subprocess.Popen(
                ["bash", "-c", leader, task["label"], start, execution.file("exit")],
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                cwd=task["project"],
                env=env,
                start_new_session=True,
                pass_fds=keep,
            )
        return cls(processes.identify(child.pid), child)

    def proceed(self) -> None:
        assert self._child
        assert self._child.stdin
        with suppress(BrokenPipeError), self._child.stdin as gate:
            gate.write(f"{processes.family_marker(self.leader)}\n".encode())

    def is_running(self) -> bool:
        if self._child:
            return self._child.poll() is None
        return processes.is_alive(self.leader)

    def has_survivors(self) -> bool:
        return self.is_running() or bool(processes.family(self.leader))

    def status(self) -> int | None:
        """The leader's own exit status, as a shell would report it, where it can be known."""
        code = self._child.returncode if self._child else None
        return 128 - code if code and code < 0 else code

    def send(self, name: str) -> None:
        family = processes.family(self.leader)
        # The leader first: it must know of the warning before the command can answer it.
        for pid in sorted(family, key=lambda pid: (pid != self.leader["pid"], family[pid].born)):
            if name == "KILL" or not _is_filter(pid, family[pid].name):
                _signal(pid, name)


def _is_filter(pid: int, name: str) -> bool:
    """Without its filter, a trainer would die at its next print, before it has saved."""
    if name not in FILTERS:
        return False
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/fd/0").startswith("pipe:")
    return True


def _signal(pid: int, name: str) -> None:
    try:
        os.kill(pid, signal.Signals[f"SIG{name}"])
    except ProcessLookupError:
        pass
    except PermissionError:
        with suppress(OSError, subprocess.TimeoutExpired):
            _signal_in_container(pid, name)


def _signal_in_container(pid: int, name: str) -> None:
    """For a command that `docker exec` runs as the container's own user."""
    with open(f"/proc/{pid}/status") as status, open(f"/proc/{pid}/cgroup") as cgroup:
        facts, containers = status.read(), re.findall(r"[0-9a-f]{64}", cgroup.read())
    inner = re.search(r"^NSpid:\s\d+\s(\d+)$", facts, re.MULTILINE)
    owner = re.search(r"^Uid:\s(\d+)", facts, re.MULTILINE)
    if containers and inner and owner:
        line = ["docker", "exec", "--user", owner[1], containers[-1], "sh", "-c"]
        subprocess.run([*line, f"kill -s {name} {inner[1]}"], capture_output=True, timeout=60)
