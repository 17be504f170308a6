"""results/STAGE/NAME: links from task names to the executions that the grid now asks for."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from functools import cache

from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.folder import Store
from expgrid.store.record_schema import FIELDS_OF_EVERY_RECORD

_COPIES = ".copies"


class Links:
    def __init__(self, store: Store) -> None:
        self._store = store

    def point(self, stage: str, name: str, execution: Execution | None) -> None:
        """Make the link lead to `execution`, or remove it."""
        path = f"{self._store.results}/{stage}/{name}"
        old = self._target(path, stage)
        if old is None:
            self._move_stale_copy(path, execution)
        if (old and old.path) == (execution and execution.path):
            return
        if old and old.is_done():
            self._move_stale_copy(previous := self._previous_path(stage, name), None)
            _replace(previous, f"../../../store/{old.key}")
        if execution is None:
            os.unlink(path)
        elif old:
            _replace(path, f"../store/{execution.key}")
        else:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with suppress(FileExistsError):  # anything else there is the user's own
                os.symlink(f"../store/{execution.key}", path)

    def rebuild(self, wanted: dict[str, dict[str, Execution]]) -> None:
        for stage in {*self._store.stages(), *wanted}:
            folder, current = f"{self._store.results}/{stage}", wanted.get(stage, {})
            for name in {*files.entries(folder), *current}:
                self.point(stage, name, current.get(name))
            if not current:
                with suppress(OSError):
                    os.rmdir(folder)

    def drop_dangling(self) -> None:
        for stage in self._store.stages():
            for name in files.entries(folder := f"{self._store.results}/{stage}"):
                if (old := self._target(f"{folder}/{name}", stage)) and not files.exists(old.path):
                    os.unlink(f"{folder}/{name}")

    def last_done(self, stage: str, name: str) -> Execution | None:
        """The result that this name led to most recently, whatever its version."""
        for path in (f"{self._store.results}/{stage}/{name}", self._previous_path(stage, name)):
            if (execution := self._target(path, stage)) and execution.is_done():
                return execution
        return None

    def _move_stale_copy(self, path: str, execution: Execution | None) -> None:
        """`cp -L` turns a link into a folder, which would go on showing the result of that day."""
        if os.path.islink(path) or not os.path.isdir(path):
            return
        copied = files.read_json(f"{path}/record.json")
        is_record = isinstance(copied, dict) and copied.keys() >= FIELDS_OF_EVERY_RECORD
        if is_record and copied != (execution and execution.record()):
            aside = f"{self._store.results}/{_COPIES}"
            stage, name = path.split("/")[-2:]
            os.makedirs(f"{aside}/{stage}", exist_ok=True)
            os.rename(path, f"{aside}/{stage}/{name}-{os.urandom(4).hex()}")
            _warn_of_copies(aside)

    def _previous_path(self, stage: str, name: str) -> str:
        return f"{self._store.private}/previous/{stage}/{name}"

    def _target(self, path: str, stage: str) -> Execution | None:
        try:
            folder, _, execution_id = os.readlink(path).rpartition("/")
        except OSError:
            return None
        is_ours = folder.endswith(f"../store/{stage}")
        return self._store.execution(stage, execution_id) if is_ours else None


@cache
def _warn_of_copies(aside: str) -> None:
    problem = "copies of older results stood where links belong, as after `cp -L`"
    print(f"warning: {problem}; they are now in {os.path.relpath(aside)}", file=sys.stderr)


def _replace(path: str, target: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    scratch = files.scratch_name(path)
    os.symlink(target, scratch)
    os.replace(scratch, path)
