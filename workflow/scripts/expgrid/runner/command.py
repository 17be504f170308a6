"""The processes of one attempt: start them, warn them, and see the last of them end."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
from contextlib import suppress

from expgrid.runner.signals import STOP_SIGNALS
from expgrid.store import processes
from expgrid.store.execution import Execution
from expgrid.store.formats import TaskFile

# The leader waits for the runner's word, so no command runs unrecorded. It writes down an exit
# status that came before any warning, so the result counts even if the runner has been killed.
_LEADER = f"""
trap 'warned=1' {" ".join(STOP_SIGNALS)}
warned=
read -r EXPGRID_FAMILY || exit 1
export EXPGRID_FAMILY
bash -c "$1" </dev/null
status=$?
[ -z "$warned" ] || exit 143
echo "$status" >"$2"
exit "$status"
"""

# With this trap the shell lets the current line save, and then runs no further line.
STRICT_SHELL = f"""set -e
(set -o pipefail) 2>/dev/null && set -o pipefail
shopt -s inherit_errexit 2>/dev/null || true
trap 'exit 143' {" ".join(STOP_SIGNALS)}
"""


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
        script = shlex.quote(execution.file("command.sh"))
        last_line = f"{task['wrapper'].strip()} bash {script}" if task["wrapper"] else f". {script}"
        start = f"{STRICT_SHELL}{task['setup']}\n{last_line}"
        with (
            open(execution.file("stdout.log"), "ab") as stdout,
            open(execution.file("stderr.log"), "ab") as stderr,
        ):
            child = subprocess.Popen(
                ["bash", "-c", _LEADER, task["label"], start, execution.file("exit")],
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
            # Without its tee, a trainer would die at its next print, before it has saved.
            if name == "KILL" or family[pid].name != "tee":
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.Signals[f"SIG{name}"])
