"""What a launch shows while it runs: a bar in a terminal, and a line per event elsewhere."""

from __future__ import annotations

import os
import sys
import threading
import time
from contextlib import suppress

from expgrid.launch.console import say, set_foot
from expgrid.launch.controller import Launch
from expgrid.launch.progress import Progress
from expgrid.plan.jobs import Job
from expgrid.report.overview.forecast import recorded_cost
from expgrid.report.text import printable
from expgrid.store.formats import Record
from expgrid.store.verdict import failure_line
from expgrid.units import format_duration

_TICK_SECONDS = 0.5
_TICK_SECONDS_PER_JOB = 0.002


class Display:
    def __init__(self, launch: Launch, *, has_colour: bool) -> None:
        self._launch, self._has_colour = launch, has_colour
        self._has_bar = sys.stderr.isatty() and os.environ.get("TERM", "dumb") != "dumb"
        self._progress: Progress | None = None
        self._explained: set[str] = set()
        self._is_closed = threading.Event()
        self._ticker = threading.Thread(target=self._tick, name="progress", daemon=True)

    def started(self, execution_id: str) -> None:
        if job := (progress := self._begin()).jobs.get(execution_id):
            progress.follow(job)

    def ended(self, execution_id: str, complaint: str | None = None) -> None:
        """An executor's complaint is shown if the record does not say why it gave up."""
        if job := (progress := self._begin()).jobs.get(execution_id):
            progress.look(job)
            line = f"{job}: {(complaint or '').strip()}"
            if complaint and progress.state(job) != "failed" and line not in self._explained:
                self._explained.add(line)
                say(line)

    def close(self) -> None:
        self._is_closed.set()
        if self._ticker.is_alive():
            self._ticker.join()
        if self._progress:
            self._progress.look_at_all()
        self._progress = None  # it refers to us, and so would stay while the tables are made
        set_foot("")

    def _begin(self) -> Progress:
        if self._progress is None:
            self._progress = Progress(self._launch.plan, self._launch.to_run, self._on_change)
            self._ticker.start()
        return self._progress

    def _tick(self) -> None:
        progress, bar = self._progress, None
        assert progress
        if self._has_bar:
            from expgrid.launch.progress_bar import ProgressBar  # Rich takes a while to import

            bar = ProgressBar(progress, has_colour=self._has_colour)
        pause = 0.0
        while not self._is_closed.wait(pause):
            progress.look_at_all()
            if bar and (width := _foreground_width()):
                set_foot(bar.line(width))
            live = progress.counts["queued"] + progress.counts["running"]
            pause = _TICK_SECONDS + _TICK_SECONDS_PER_JOB * live

    def _on_change(self, job: Job, record: Record) -> None:
        assert self._progress
        if not self._has_bar and (news := _news(record)):
            total = self._progress.total
            position = f"{self._progress.ended:>{len(str(total))}}/{total}"
            say(f"[{time.strftime('%H:%M:%S')} {position}] {job} {printable(news)}")
        elif record["state"] == "failed" and self._launch.backend_of(job).name != "local":
            # A local task's follower says so itself.
            say(failure_line(job.execution, str(job), record["reason"], record["detail"]))


def _news(record: Record) -> str | None:
    if record["state"] == "done":
        return f"done in {format_duration(recorded_cost(record).seconds)}"
    if record["state"] == "failed":
        return f"failed ({record['reason']}): {record['detail']}"
    if record["state"] == "running":
        attempt = record["history"][-1]
        gpus = f", GPU {','.join(attempt['gpus'])}" if attempt["gpus"] else ""
        return f"running on {attempt['host']}{gpus}"
    return None


def _foreground_width() -> int | None:
    """None after `snakemake &`, when a bar would overwrite the user's prompt."""
    with suppress(OSError):
        if os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp():
            return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    return None
