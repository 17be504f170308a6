"""Runs the command on one of an attempt's hosts, for as long as the relay is listening."""

from __future__ import annotations

import json
import math
import os
import select
import sys
import time
from contextlib import suppress

from expgrid.gpus import visibility
from expgrid.runner import diagnosis, world
from expgrid.runner.command import LEFTOVER_SECONDS, Command
from expgrid.runner.meter import Meter
from expgrid.runner.orphan_killer import OrphanKiller
from expgrid.runner.shell import KILLING, start_script
from expgrid.runner.signals import Signals
from expgrid.runner.spread import usage
from expgrid.runner.spread.protocol import STOPPED, answer
from expgrid.store.execution import Execution

_TICK_SECONDS = 0.2
_STOP_FOLLOWS_SECONDS = 1


class Agent:
    def __init__(self, execution: Execution) -> None:
        self._signals, self._task = Signals(), execution.task()
        with open(0, "rb", buffering=0, closefd=False) as orders:
            env = world.inherited(self._task) | json.loads(orders.readline())
        if "EXPGRID_GPU_IDS" not in env:  # only this host knows what it was granted
            gpus = visibility.granted(env)
            env |= visibility.pinned_to(gpus, env) if gpus else {}
            env["EXPGRID_GPU_IDS"] = ",".join(gpus)
        script = start_script(execution, self._task, "bash")
        self._command = Command.lead(self._task["label"], script, os.devnull, env)
        self._execution, self._env = execution, env
        self._is_warned = False

    def run(self) -> None:
        command, kills_before = self._command, diagnosis.oom_kills()
        orphan_killer = OrphanKiller(command)
        command.proceed()
        meter = Meter(command, [gpu for gpu in self._env["EXPGRID_GPU_IDS"].split(",") if gpu])
        with suppress(EOFError, BrokenPipeError):
            while command.is_running():
                self._tick()
            if (status := command.status() or 0) > 128 and not self._is_warned:
                # If that was the scheduler, our own signal is on its way.
                self._signals.sleep(0)
                self._signals.sleep(0 if self._signals.is_stopping else _STOP_FOLLOWS_SECONDS)
                self._tick()
            if status and diagnosis.oom_kills() > kills_before:
                _note(diagnosis.KERNEL_KILLED)
            os.write(1, answer(status))
            last = math.inf if self._is_warned else time.monotonic() + LEFTOVER_SECONDS
            while command.keep_warning(self._task) and time.monotonic() < last:
                self._tick()
            if command.has_survivors():
                _note(KILLING)
        command.kill()
        orphan_killer.dismiss()
        attempt, rank = (int(self._env[f"EXPGRID_{name}"]) for name in ("ATTEMPT", "NODE_RANK"))
        usage.leave(self._execution, attempt, rank, meter.stop())

    def _tick(self) -> None:
        is_told = bool(select.select([0], [], [], _TICK_SECONDS)[0])
        if is_told and not os.read(0, 1):
            raise EOFError
        if self._is_warned:
            self._command.keep_warning(self._task)
        elif is_told or self._signals.is_stopping:
            self._is_warned = True
            self._command.warn(self._task)
            if not is_told:
                os.write(1, answer(STOPPED))


def _note(message: str) -> None:
    os.write(2, f"[expgrid] {message}\n".encode())


if __name__ == "__main__":
    Agent(Execution(sys.argv[1])).run()
