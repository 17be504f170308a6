"""One start of a command at the user's terminal, with no log, no time limit and no record."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from expgrid.gpus.forecast import Shortage
from expgrid.runner import world
from expgrid.runner.node import Node, node_for
from expgrid.runner.spawning import attempt_variables, on_one_host
from expgrid.store import processes
from expgrid.store.execution import Execution
from expgrid.store.lease import BEAT_SECONDS

_KEYS = (signal.SIGINT, signal.SIGQUIT)
_KILLS = (signal.SIGTERM, signal.SIGHUP)


class Foreground:
    def __init__(self, scratch: Execution, say: Callable[[str], None]) -> None:
        self._scratch, self._task, self._say = scratch, scratch.task(), say
        self._lease = scratch.lease()  # tells `gc` that the folder is in use
        self._leader = processes.identify(os.getpid())
        self._is_waiting = False

    def run(self) -> int:
        """Returns the exit status, as a shell would report it. May raise NotStarted."""
        node = node_for(self._scratch, self._task)
        with ExitStack() as cleanup:
            self._lease.take_from(self._lease.holder())
            cleanup.callback(self._lease.release)
            cleanup.callback(node.release)
            gpus = self._reserve(node)
            port = world.claim_port()
            cleanup.callback(port.release)
            line, env = node.foreground(self._variables(node, gpus, port.number))
            node.started(self._leader)
            with self._leaving_signals_to_the_command():
                cleanup.callback(self._end_leftovers)
                folder, held = self._task["project"], node.descriptors()
                return self._wait(subprocess.Popen(line, cwd=folder, env=env, pass_fds=held))

    def _reserve(self, node: Node) -> list[str]:
        wanted = self._task["gpus"]
        gpus = (node.reserve(self._wait_because) or [])[:wanted]
        if len(gpus) < wanted:
            problem = f"this job names {len(gpus)} of the task's {wanted} GPUs on this host"
            self._say(f"warning: {problem}; ask for them, and run it on the job's node")
        return gpus

    def _variables(self, node: Node, gpus: list[str], port: int) -> dict[str, str]:
        return {
            **on_one_host(node, gpus, port),
            **attempt_variables(self._scratch, self._task["project"], 1, self._task["mem"]),
            "EXPGRID_FAMILY": processes.family_marker(self._leader),
        }

    def _wait_because(self, why: Shortage | str, seconds: float) -> bool:
        if not self._is_waiting:
            self._say(f"Waiting for {why.text}" if isinstance(why, Shortage) else why)
        self._is_waiting = True
        self._lease.beat()
        time.sleep(seconds)
        return True

    def _wait(self, command: subprocess.Popen[bytes]) -> int:
        while True:
            with suppress(subprocess.TimeoutExpired):
                code = command.wait(BEAT_SECONDS)
                return 128 - code if code < 0 else code
            with suppress(OSError):
                self._lease.beat()

    @contextmanager
    def _leaving_signals_to_the_command(self) -> Iterator[None]:
        """The terminal sends its own to the command too. A `kill` reaches only us."""
        before = {number: signal.signal(number, self._on_signal) for number in _KEYS + _KILLS}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _on_signal(self, number: int, _: object) -> None:
        if number in _KILLS:
            self._send(number)

    def _family(self) -> set[int]:
        return processes.family(self._leader).keys() - {self._leader["pid"]}

    def _send(self, number: int) -> None:
        for pid in self._family():
            with suppress(OSError):
                os.kill(pid, number)

    def _end_leftovers(self) -> None:
        """They would keep the GPUs that are about to be given back."""
        for _ in range(10):  # loaders and the like end by themselves, a moment later
            if not self._family():
                return
            time.sleep(0.1)
        self._say("Killing the processes that it left running.")
        self._send(signal.SIGKILL)
