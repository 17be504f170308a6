"""Joins Snakemake's cluster-generic executor to the dispatcher, for OAR and the pool.

That executor starts the status script once per job per poll, and aborts on any failure. So the
scripts here are small shell scripts that cannot fail, and the dispatcher talks to the scheduler
for all jobs at once. A marker file exists for as long as the dispatcher watches an execution.
"""

from __future__ import annotations

import os
import re
import shutil
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from expgrid.errors import UserError
from expgrid.store import files

if TYPE_CHECKING:
    from expgrid.launch.controller import Launch
    from expgrid.plan.jobs import Job

_RUNNER_LEAVES_SECONDS = 10


def backend_in(submit_command: str) -> str | None:
    """The back end that a profile's submit command names."""
    found = re.fullmatch(r'sh "\$EXPGRID_BRIDGE/submit.sh" (\w+)', submit_command)
    return found[1] if found else None


class Bridge:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._markers = f"{launch.project.store.private}/watched"
        self._news = threading.Event()
        self._has_markers = False
        self._renewed: set[Job] = set()
        os.environ["EXPGRID_BRIDGE"] = os.path.dirname(__file__)
        os.environ["EXPGRID_RESULTS"] = launch.project.store.results

    def hand_on(self, job: Job) -> None:
        if not self._has_markers:
            shutil.rmtree(self._markers, ignore_errors=True)  # those of a killed launch
            os.makedirs(self._markers)
            self._has_markers = True
        files.touch(marker := f"{self._markers}/{job.execution.id}")

        def on_end(is_done: bool) -> None:
            with suppress(OSError, UserError):
                if not is_done and self._renew_if_it_had_failed(job):
                    return self._launch.dispatcher.watch(job.execution, on_end)
            files.remove(marker)
            return self._news.set()

        self._launch.dispatcher.watch(job.execution, on_end)

    def take_news(self) -> bool:
        """Whether some job has ended since the last call."""
        if has_news := self._news.is_set():
            self._news.clear()
        return has_news

    def _renew_if_it_had_failed(self, job: Job) -> bool:
        execution = job.execution
        if job in self._renewed or not job.stored:
            return False
        if not ((record := execution.record()) and job.had_failed_unseen(record)):
            return False
        deadline = time.monotonic() + _RUNNER_LEAVES_SECONDS
        while execution.runner_presence() != "gone" and time.monotonic() < deadline:
            time.sleep(0.05)
        self._renewed.add(job)
        job.stored.state = "failed"  # so that it is prepared afresh
        self._launch.preparer.prepare(job, self._launch.backend_of(job))
        return True
