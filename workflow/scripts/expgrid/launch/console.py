"""What a launch shows while it runs: a bar in a terminal, and a line per event elsewhere."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from expgrid.launch.progress import Progress
from expgrid.launch.progress_log import Sorter
from expgrid.plan.jobs import Job
from expgrid.report.overview.forecast import recorded_cost
from expgrid.report.text import printable
from expgrid.store.formats import Record
from expgrid.store.verdict import failure_line
from expgrid.units import format_duration

if TYPE_CHECKING:
    from expgrid.launch.controller import Launch

_TICK_SECONDS = 0.5
_TICK_SECONDS_PER_JOB = 0.002
_ERASE_LINE = "\r\x1b[K"


class _StandardError:
    """Lines, above a foot that is drawn again and again. Standard output belongs to --dag."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._has_foot = False

    def say(self, message: str) -> None:
        with self._lock, suppress(OSError):  # the terminal may have hung up
            self.set_foot("")
            print(f"{message}\n", end="", file=sys.stderr, flush=True)

    def set_foot(self, line: str) -> None:
        with self._lock, suppress(OSError):
            if line or self._has_foot:
                print(f"\r{line}" if line else _ERASE_LINE, end="", file=sys.stderr, flush=True)
            self._has_foot = bool(line)


_standard_error = _StandardError()
say = _standard_error.say


@contextmanager
def showing(launch: Launch) -> Iterator[None]:
    """Show progress in place of Snakemake's page per task, unless -p or --verbose is given.

    Only Snakemake's handler for the terminal is filtered: its log file and plugins get everything.
    """
    logger = logging.getLogger("snakemake.logging")
    handler = next((h for h in logger.handlers if h.name == "DefaultStreamHandler"), None)
    wants_detail = launch.invocation.prints_commands or logger.isEnabledFor(logging.DEBUG)
    with ExitStack() as stack:
        logger.addFilter(_is_not_about_runner)
        stack.callback(logger.removeFilter, _is_not_about_runner)
        if handler and not wants_detail:
            display = _Display(launch, handler)
            stack.callback(display.close)
            handler.addFilter(display.is_shown)
            stack.callback(handler.removeFilter, display.is_shown)
        yield


def _is_not_about_runner(record: logging.LogRecord) -> bool:
    """Snakemake's account of a failed runner hides the task's own reason."""
    return record.levelno < logging.ERROR or "expgrid.runner" not in str(record.msg)


def _is_quiet(handler: logging.Handler) -> bool:
    probes = (logging.makeLogRecord({"event": event}) for event in ("job_info", "progress"))
    return not all(map(handler.filter, probes))


class _Display:
    def __init__(self, launch: Launch, handler: logging.Handler) -> None:
        self._launch, self._is_quiet = launch, _is_quiet(handler)
        self._has_colour = not getattr(handler, "nocolor", False)
        self._sorter = Sorter(frozenset(launch.project.grid.stages))
        self._has_bar = sys.stderr.isatty() and os.environ.get("TERM", "dumb") != "dumb"
        self._progress: Progress | None = None
        self._explained: set[str] = set()
        self._is_closed = threading.Event()
        self._ticker = threading.Thread(target=self._tick, name="progress", daemon=True)

    def is_shown(self, record: logging.LogRecord) -> bool:
        kind, execution = self._sorter.sort(record)
        if self._is_quiet:
            return kind in ("other", "error")
        if kind == "other":
            _standard_error.set_foot("")
        elif execution and (job := (progress := self._begin()).jobs.get(execution)):
            if kind == "start":
                progress.follow(job)
            else:
                progress.look(job)
            if kind == "error" and progress.state(job) != "failed":
                self._explain(job, vars(record).get("rule_msg"))
        return kind == "other"

    def close(self) -> None:
        self._is_closed.set()
        if self._ticker.is_alive():
            self._ticker.join()
        if self._progress:
            self._progress.look_at_all()
        _standard_error.set_foot("")

    def _begin(self) -> Progress:
        if self._progress is None:
            self._progress = Progress(self._launch.plan, self._launch.to_run, self._on_change)
            self._ticker.start()
        return self._progress

    def _explain(self, job: Job, message: str | None) -> None:
        """The executor has given up on a job whose record does not say why."""
        if message and (line := f"{job}: {message.strip()}") not in self._explained:
            self._explained.add(line)
            say(line)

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
                _standard_error.set_foot(bar.line(width))
            live = progress.counts["queued"] + progress.counts["running"]
            pause = _TICK_SECONDS + _TICK_SECONDS_PER_JOB * live

    def _on_change(self, job: Job, record: Record) -> None:
        assert self._progress
        if not self._has_bar and (news := _news(record)):
            total = self._progress.total
            position = f"{self._progress.ended:>{len(str(total))}}/{total}"
            say(f"[{time.strftime('%H:%M:%S')} {position}] {job} {printable(news)}")
        elif record["state"] == "failed" and self._launch.backend_of(job).name != "local":
            say(failure_line(job.execution, record, str(job)))  # a local runner says so itself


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
