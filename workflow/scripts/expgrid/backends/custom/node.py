"""Inside a job of the site's own scheduler. Each attempt gets a job of its own, from a launch."""

from __future__ import annotations

import math
import os
import re
import time
from contextlib import suppress

from expgrid.gpus.probe import BY_BUS, ProbeError, probe
from expgrid.runner.command import NotStarted
from expgrid.runner.node import Node, Wait
from expgrid.store import files
from expgrid.store.execution import ENVIRONMENT_FILE, Execution
from expgrid.store.record_schema import TaskFile

# Leaves a very short task the time to start.
_SHORTEST_WALLTIME_SECONDS = 120
# The scheduler's clock starts before ours, and its kill may be a SIGKILL.
_MARGIN_SECONDS = 30


def walltime(task: TaskFile) -> int | None:
    return max(math.ceil(task["time"]), _SHORTEST_WALLTIME_SECONDS) if task["time"] else None


class CustomNode(Node):
    def __init__(self, execution: Execution, task: TaskFile) -> None:
        super().__init__(execution, task)
        self._deadline = time.monotonic() + (walltime(task) or math.inf) - _MARGIN_SECONDS

    def job_id(self) -> str | None:
        submission = self.execution.submission()
        return submission["id"] if submission else None

    def reserve(self, wait: Wait) -> list[str] | None:
        wanted, variables = self.task["gpus"], self.task["settings"]["gpu_variables"]
        if not (wanted and variables):
            return []
        devices = _named_in(variables) or _all_if_just(wanted)
        if len(devices) < wanted:
            raise NotStarted(
                f"the job has {len(devices)} of {wanted} GPUs according to "
                f"{' and '.join(variables)}; check requests and gpu_variables in the site file"
            )
        return devices[:wanted]

    def environment(self, gpus: list[str]) -> dict[str, str]:
        return super().environment(gpus) | BY_BUS

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def release(self) -> None:
        with suppress(OSError):  # it may hold secrets, and the next job gets a new one
            if self.execution.state() != "queued":
                files.remove(self.execution.file(ENVIRONMENT_FILE))


def _named_in(variables: list[str]) -> list[str]:
    """Grid Engine's lists look like `0 1` or `gpu0 gpu1`."""
    listed = next(filter(None, map(os.environ.get, variables)), "")
    return [re.sub(r"^gpu(?=\d+$)", "", device) for device in listed.replace(",", " ").split()]


def _all_if_just(count: int) -> list[str]:
    """A job that sees only as many GPUs as it asked for is isolated, or has the whole node."""
    with suppress(ProbeError):
        if len(probe()) == count:
            return [str(index) for index in range(count)]
    return []


NODE = CustomNode
