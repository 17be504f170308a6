"""Time a command and count the CPU of everything that it starts, detached processes included."""

from __future__ import annotations

import ctypes
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_PATIENCE_SECONDS = 3600


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float
    """Of the command's own process."""
    read_mb: float


class Run:
    def __init__(self, command: Sequence[str | Path], folder: Path) -> None:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans stay our children
        self._log = folder / "benchmark.log"
        self._cpu_before, self._began, self._peak_mb = _cpu_of_descendants(), time.monotonic(), 0.0
        self._read_before = _bytes_read()
        with self._log.open("w") as log:
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def __enter__(self) -> Run:
        return self

    def __exit__(self, *_: object) -> None:
        self._kill_all()

    def until(self, condition: Callable[[], bool]) -> Cost:
        while not condition():
            if self._process.poll() is not None and not condition():
                raise SystemExit(
                    f"{self._process.args} ended early:\n{self._log.read_text()[-2000:]}"
                )
            if time.monotonic() - self._began > _PATIENCE_SECONDS:
                raise SystemExit(f"{self._process.args} takes over an hour")
            time.sleep(0.01)
        with suppress(OSError, StopIteration):
            status = Path(f"/proc/{self._process.pid}/status").read_text().splitlines()
            self._peak_mb = int(next(s for s in status if s.startswith("VmHWM")).split()[1]) / 1024
        return self._cost()

    def finish(self) -> Cost:
        _, status, usage = os.wait4(self._process.pid, 0)
        self._process.returncode, self._peak_mb = status, usage.ru_maxrss / 1024
        if status:
            raise SystemExit(f"{self._process.args} failed:\n{self._log.read_text()[-2000:]}")
        cost = self._cost()
        self._kill_all()  # the bytes that an orphan has read count once it is collected
        return cost._replace(read_mb=self._cost().read_mb)

    def _kill_all(self) -> None:
        while descendants := psutil.Process().children(recursive=True):
            for process in descendants:
                with suppress(psutil.Error):
                    process.kill()
            psutil.wait_procs(descendants, timeout=1)

    def _cost(self) -> Cost:
        wall = time.monotonic() - self._began
        cpu, read = _cpu_of_descendants() - self._cpu_before, _bytes_read() - self._read_before
        return Cost(wall, cpu, self._peak_mb, read / 1e6)


def _bytes_read() -> int:
    """By this process and those that it has collected."""
    return int(psutil.Process().io_counters().read_chars)


def _cpu_of_descendants() -> float:
    own = os.times()
    total = own.children_user + own.children_system
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total
