"""The processes of one attempt: start them, warn them, and see the last of them end."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from resource import struct_rusage

from expgrid.runner.shell import leader_script, start_script
from expgrid.runner.warning import Outermost, is_filter
from expgrid.store import processes
from expgrid.store.execution import Execution
from expgrid.store.record_schema import TaskFile

LEFTOVER_SECONDS = 2
"""For what a command leaves running when it ends unwarned."""


class NotStarted(Exception):
    """The command has certainly not run. The text is for the user."""

    def __init__(self, message: str, *, is_final: bool = True) -> None:
        """Unless it is final, the node has other places to try."""
        super().__init__(message)
        self.is_final = is_final


class Command:
    def __init__(
        self, leader: processes.Identity, child: subprocess.Popen[bytes] | None = None
    ) -> None:
        """Without `child`, takes over a command that an earlier runner started."""
        self.leader = leader
        self.is_adopted = child is None
        self.collected: struct_rusage | None = None
        """What the leader used, with all that was waited for under it, once it has ended."""
        self._child = child
        self._outermost: Outermost | None = None

    @classmethod
    def spawn(
        cls,
        execution: Execution,
        task: TaskFile,
        env: dict[str, str],
        keep: tuple[int, ...],
        script: str | None = None,
    ) -> Command:
        """Nothing runs until `proceed`. `keep` are descriptors for the command to hold open."""
        script = script or start_script(execution, task, "bash")
        with (
            open(execution.file("stdout.log"), "ab") as stdout,
            open(execution.file("stderr.log"), "ab") as stderr,
        ):
            logs = stdout.fileno(), stderr.fileno()
            return cls.lead(task["label"], script, execution.file("exit"), env, logs, keep)

    @classmethod
    def lead(
        cls,
        label: str,
        script: str,
        exit_file: str,
        env: dict[str, str],
        logs: tuple[int, int] = (1, 2),
        keep: tuple[int, ...] = (),
    ) -> Command:
        child = subprocess.Popen(
            ["bash", "-c", leader_script("bash"), label, script, exit_file],
            stdin=subprocess.PIPE,
            stdout=logs[0],
            stderr=logs[1],
            cwd=env["PWD"],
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
        if (child := self._child) is None:
            return processes.is_alive(self.leader)
        if child.returncode is None and child.pid == self.leader["pid"]:
            has_ended, status, usage = os.wait4(child.pid, os.WNOHANG)
            if has_ended:
                child.returncode, self.collected = os.waitstatus_to_exitcode(status), usage
            return not has_ended
        return child.poll() is None

    def has_survivors(self) -> bool:
        return self.is_running() or bool(processes.family(self.leader))

    def status(self) -> int | None:
        """The leader's own exit status, as a shell would report it, where it can be known."""
        code = self._child.returncode if self._child else None
        return 128 - code if code and code < 0 else code

    def warn(self, task: TaskFile) -> None:
        """Then call `keep_warning` until it has ended."""
        family = processes.family(self.leader)
        if task.get("signal_to", "all") == "all":
            due = [pid for pid, found in family.items() if not is_filter(pid, found.name)]
        else:
            self._outermost = Outermost(family, task["signal"])
            due = self._outermost.due()
        # Shells first: they must know of the warning before their commands can answer it.
        for pid in sorted(due, key=lambda pid: (pid != self.leader["pid"], family[pid].born, pid)):
            _signal(pid, task["signal"])

    def keep_warning(self, task: TaskFile) -> bool:
        """Returns whether any process is left."""
        for pid in self._outermost.due() if self._outermost else ():
            _signal(pid, task["signal"])
        return self.has_survivors()

    def strike(self) -> None:
        """Kill the processes of this moment."""
        family = processes.family(self.leader)
        for pid in sorted(family, key=lambda pid: (pid != self.leader["pid"], family[pid].born)):
            _signal(pid, "KILL")

    def kill(self, sleep: Callable[[float], None] = time.sleep) -> None:
        """Again and again, since its processes may be forking."""
        while self.has_survivors():
            self.strike()
            sleep(0.05)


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
