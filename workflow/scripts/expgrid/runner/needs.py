"""Before an attempt: whether the results that it reads still have their files."""

from __future__ import annotations

import time
from collections.abc import Callable

from expgrid.errors import abridge
from expgrid.store import outputs, processes
from expgrid.store.execution import Execution
from expgrid.store.lateness import file_delay
from expgrid.store.record_schema import TaskFile


def what_is_gone(execution: Execution, task: TaskFile, sleep: Callable[[], None]) -> str:
    """Empty if nothing is. A purge may have come while the job was queued."""
    for key, patterns in task.get("needed_outputs", {}).items():
        if not (lost := outputs.lost(need := execution.sibling(key), patterns)):
            continue
        record = need.record()
        hosts = {attempt["host"] for attempt in record["history"]} if record else set()
        # What another host has just written may not show here yet.
        delay = file_delay(execution) if hosts - {processes.hostname()} else 0
        deadline = time.monotonic() + delay
        while lost and time.monotonic() < deadline:
            sleep()
            lost = outputs.lost(need, patterns)
        if lost:
            label = f"{record['stage']}/{record['name']}" if record else key
            return f"{label} has lost {abridge(lost)}; run `expgrid remake`, and launch again"
    return ""
