"""Measure what a command uses, from threads: neither /proc nor nvidia-smi can delay its warning."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from expgrid.gpus import probe
from expgrid.gpus.usage import GpuTally
from expgrid.runner.command import Command
from expgrid.runner.process_usage import ProcessTally
from expgrid.store import processes
from expgrid.store.record_schema import Usage

_MOST_OF_A_CORE = 0.01
_FAILURES_IN_A_ROW = 3  # each call that hangs in the driver may stay for good


class Pace(NamedTuple):
    """Seconds between samples. They grow with the command's age, so a short one pays for none."""

    shortest: float
    longest: float

    def pause(self, age: float) -> float:
        return min(max(age / 10, self.shortest), self.longest)


_PROCESS_PACE, _GPU_PACE = Pace(2, 10), Pace(5, 30)


class Meter:
    def __init__(
        self,
        command: Command,
        gpus: list[str],
        process_pace: Pace = _PROCESS_PACE,
        gpu_pace: Pace = _GPU_PACE,
    ) -> None:
        self._command = command
        self._processes, self._gpus = ProcessTally(command.leader), GpuTally(gpus)
        self._gpu_failures = 0
        self._began = self._gpus_sampled = time.monotonic()
        self._has_ended = threading.Event()
        self._repeat(self._processes.sample, process_pace)
        if gpus:
            self._repeat(self._sample_gpus, gpu_pace)

    def stop(self) -> Usage:
        """Does not wait for a sample that is under way."""
        self._has_ended.set()
        used = self._processes.figures(self._command.collected)
        if self._gpu_failures < _FAILURES_IN_A_ROW:
            used |= self._gpus.figures()
        if used and self._command.is_adopted:
            used["is_partial"] = True
        return used

    def _repeat(self, sample: Callable[[], None], pace: Pace) -> None:
        def loop() -> None:
            pause = pace.shortest
            while not self._has_ended.wait(pause):
                before = time.thread_time()
                with suppress(OSError):
                    sample()
                cost = time.thread_time() - before  # it grows with the memory that is looked at
                pause = max(pace.pause(time.monotonic() - self._began), cost / _MOST_OF_A_CORE)

        with suppress(RuntimeError):  # the user may have no more threads
            threading.Thread(target=loop, daemon=True).start()

    def _sample_gpus(self) -> None:
        if self._gpu_failures >= _FAILURES_IN_A_ROW:
            return
        try:
            gpus, self._gpu_failures = probe.sample(), 0
        except probe.ProbeError:
            gpus, self._gpu_failures = [], self._gpu_failures + 1
        listed = {process.pid for gpu in gpus for process in gpu.processes if process.pid}
        own = {pid for pid in listed if self._is_own(pid)}
        last, self._gpus_sampled = self._gpus_sampled, time.monotonic()
        self._gpus.add(gpus, own, self._gpus_sampled - last)

    def _is_own(self, pid: int) -> bool:
        found = processes.status(pid)
        return found is not None and processes.belongs(pid, found, self._command.leader)
