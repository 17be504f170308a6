"""The state of the user's files when an attempt starts and ends."""

from __future__ import annotations

import os
from contextlib import suppress

from expgrid.errors import abridge
from expgrid.store.execution import Execution
from expgrid.store.inputs import InputHasher, file_digest
from expgrid.store.record_schema import TaskFile


def changed_inputs(execution: Execution, task: TaskFile) -> list[str]:
    return InputHasher(task["project"], execution.results).changed(task["inputs"])


def caveat(execution: Execution, task: TaskFile) -> str:
    """What to note beside the result of an attempt that has ended well."""
    changed = changed_inputs(execution, task)
    return f"{abridge(changed)} changed while it ran" if changed else ""


def script_digests(task: TaskFile) -> dict[str, str]:
    digests = {}
    for path in task["scripts"]:
        with suppress(OSError):
            digests[path] = file_digest(os.path.join(task["project"], path))
    return digests
