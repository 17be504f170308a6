"""The launch's end of workflow/scripts/submit.sh and status.sh, which describe these files."""

from __future__ import annotations

import os
import shutil

from expgrid import bundled
from expgrid.store import files
from expgrid.store.folder import Store


class Spool:
    def __init__(self, store: Store) -> None:
        self._folder = f"{store.private}/spool"
        self._running: set[str] = set()
        self.close()  # that of a killed launch
        for state in ("submitted", "running", "success", "failed"):
            os.makedirs(f"{self._folder}/{state}", exist_ok=True)
        os.environ["EXPGRID_BRIDGE"] = bundled("workflow/scripts")
        os.environ["EXPGRID_SPOOL"] = self._folder

    def collect(self) -> list[str]:
        """The ids of the executions that have been submitted since the last call."""
        submitted = files.entries(f"{self._folder}/submitted")
        for execution_id in submitted:
            self._move(execution_id, "submitted", "running")
        self._running.update(submitted)
        return submitted

    def is_running(self, execution_id: str) -> bool:
        return execution_id in self._running

    def report(self, execution_id: str, is_done: bool) -> None:
        self._move(execution_id, "running", "success" if is_done else "failed")
        self._running.discard(execution_id)

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _move(self, name: str, old: str, new: str) -> None:
        try:
            os.rename(f"{self._folder}/{old}/{name}", f"{self._folder}/{new}/{name}")
        except OSError:  # on a full disk, or once the launch has ended
            files.remove(f"{self._folder}/{old}/{name}")
