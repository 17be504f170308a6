"""The state of the user's files at the moment when an attempt starts."""

from __future__ import annotations

import os
from contextlib import suppress

from expgrid.store.execution import Execution
from expgrid.store.formats import TaskFile
from expgrid.store.inputs import InputHasher, MissingInput, file_digest


def changed_inputs(execution: Execution, task: TaskFile) -> list[str]:
    hasher = InputHasher(task["project"], execution.results)

    def is_unchanged(pattern: str) -> bool:
        try:
            return hasher.identify(pattern)[1] == task["inputs"][pattern]
        except MissingInput:
            return False

    return [pattern for pattern in task["inputs"] if not is_unchanged(pattern)]


def script_digests(task: TaskFile) -> dict[str, str]:
    digests = {}
    for path in task["scripts"]:
        with suppress(OSError):
            digests[path] = file_digest(os.path.join(task["project"], path))
    return digests
