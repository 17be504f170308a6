"""An attempt inside a container that is already running on this machine.

The container's processes are this machine's too, so once its leader is found they are followed,
warned and adopted like any others. The `docker exec` client may die; that stops nothing.
"""

from __future__ import annotations

import os
import shlex
import subprocess
import time
from contextlib import suppress

from expgrid.runner.command import Command, NotStarted
from expgrid.runner.shell import CHOOSE_SHELL, RUN_START, leader_script, portable_start
from expgrid.store import processes
from expgrid.store.execution import Execution
from expgrid.store.record_schema import TaskFile

_PATIENCE_SECONDS = 60
_SETTLE_IN = (
    # Docker gives a user whom the image does not know the home folder /.
    '[ -w "$HOME" ] || export HOME=/tmp',
    'export USER="${USER:-user}"',
    CHOOSE_SHELL,
)


def exec_line(container: str, user: str | None, folder: str, *options: str) -> list[str]:
    who = ["--user", user or f"{os.getuid()}:{os.getgid()}"]
    return ["docker", "exec", *who, "--workdir", folder, *options, container, "sh", "-c"]


def enter_at_terminal(
    execution: Execution, task: TaskFile, variables: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    mode = "-it" if os.isatty(0) and os.isatty(1) else "-i"
    container, user = task["settings"]["exec"], task["settings"]["user"]
    line = exec_line(container, user, variables["PWD"], mode, "--env", "EXPGRID_START")
    script = "\n".join([*_SETTLE_IN, 'exec "$EXPGRID_SHELL" -c "$1" "$0"'])
    env = os.environ | {"EXPGRID_START": portable_start(execution, task, variables)}
    return [*line, script, task["label"], RUN_START], env


class ExecCommand(Command):
    @classmethod
    def enter(
        cls, execution: Execution, task: TaskFile, variables: dict[str, str], keep: tuple[int, ...]
    ) -> ExecCommand:
        container, user = task["settings"]["exec"], task["settings"]["user"]
        stdout, stderr = (shlex.quote(execution.file(f"std{s}.log")) for s in ("out", "err"))
        script = "\n".join(
            [
                f"exec >>{stdout} 2>>{stderr}",
                *_SETTLE_IN,
                leader_script('"$EXPGRID_SHELL"'),
            ]
        )
        name = f"expgrid-{os.urandom(8).hex()}"
        line = exec_line(container, user, variables["PWD"], "-i", "--env", "EXPGRID_START")
        with open(os.memfd_create("docker"), "w+", errors="replace") as complaints:
            client = subprocess.Popen(
                [*line, script, name, RUN_START, execution.file("exit")],
                stdin=subprocess.PIPE,
                stdout=complaints,
                stderr=complaints,
                env=os.environ | {"EXPGRID_START": portable_start(execution, task, variables)},
                start_new_session=True,
                pass_fds=keep,
            )
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while client.poll() is None and time.monotonic() < deadline:
                if pid := _find_leader(name):
                    return cls(processes.identify(pid), client)
                time.sleep(0.02)
            client.kill()  # a leader that we cannot see reads no word, and ends
            client.wait()
            complaints.seek(0)
            said = " ".join(complaints.read().split())
        problem = said or "its processes cannot be seen from here; is Docker on this machine?"
        raise NotStarted(f"cannot run in the container {container}: {problem}")

    def is_running(self) -> bool:
        return super().is_running() or processes.is_alive(self.leader)


def _find_leader(name: str) -> int | None:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
            words = file.read().split(b"\0")
            if words[:2] == [b"sh", b"-c"] and words[3:4] == [name.encode()]:
                found = processes.status(int(pid))
                if found and found.session == int(pid):
                    return int(pid)
    return None
