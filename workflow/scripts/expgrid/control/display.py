"""What a launch shows while it runs: a bar in a terminal, and a line per event elsewhere."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from expgrid.control.console import say, set_foot
from expgrid.control.local_tasks import runs_here
from expgrid.control.progress import Progress
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.quantities import format_duration
from expgrid.report.endings import SAVED_NOTHING
from expgrid.report.overview.forecast import recorded_cost
from expgrid.report.text import printable
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Record
from expgrid.store.verdict import failure_line

_TICK_SECONDS = 0.5
_TICK_SECONDS_PER_UNIT = 0.002


class Display:
    def __init__(self, *, is_shown: bool, has_colour: bool) -> None:
        self._is_shown, self._has_colour = is_shown, has_colour
        self._has_bar = sys.stderr.isatty() and os.environ.get("TERM", "dumb") != "dumb"
        self._progress: Progress | None = None
        self.refusals: set[str] = set()
        """Those that it has shown. Many tasks may share one."""
        self._is_closed = threading.Event()
        self._ticker = threading.Thread(target=self._tick, name="progress", daemon=True)

    def show(self, plan: Plan, to_run: Sequence[Unit], started: Collection[str] = ()) -> None:
        """Called again with each later plan, and the ids of what has `started` by then."""
        if self._progress:
            self._progress.expect(plan, to_run, started)
        elif self._is_shown and to_run:
            self._progress = Progress(plan, to_run, self._on_change, _on_stall)
            self._ticker.start()

    def started(self, unit: Unit) -> None:
        if progress := self._progress:
            progress.follow(unit)

    def changed(self, execution: Execution, record: Record) -> None:
        if progress := self._progress:
            progress.report(execution.id, record)

    def ended(self, unit: Unit) -> None:
        if progress := self._progress:
            progress.look(unit.execution.id)

    def reopened(self, unit: Unit) -> None:
        if progress := self._progress:
            progress.reopen(unit)

    def held_back(self, units: Sequence[Unit]) -> None:
        if progress := self._progress:
            progress.hold_back(units)

    def close(self) -> None:
        self._is_closed.set()
        if self._ticker.is_alive():
            self._ticker.join()
        if self._progress:
            self._progress.look_at_all()
        self._progress = None  # it refers to us, and so would stay while the tables are made
        set_foot("")

    def _tick(self) -> None:
        progress, bar = self._progress, None
        assert progress
        if self._has_bar:
            from expgrid.control.progress_bar import ProgressBar  # Rich takes a while to import

            bar = ProgressBar(progress, has_colour=self._has_colour)
        pause = 0.0
        while not self._is_closed.wait(pause):
            progress.look_at_some()
            if bar and (width := _foreground_width()):
                set_foot(bar.line(width))
            live = progress.counts["queued"] + progress.counts["running"]
            pause = _TICK_SECONDS + _TICK_SECONDS_PER_UNIT * live

    def _on_change(self, unit: Unit, record: Record) -> None:
        if not (progress := self._progress):
            return
        if record["state"] == "failed" and record["reason"] == "submit":
            if record["detail"] not in self.refusals:
                self.refusals.add(record["detail"])
                say(failure_line(unit.execution, str(unit), "submit", record["detail"]))
        elif not self._has_bar and (news := _news(record)):
            total = progress.total
            position = f"{progress.ended:>{len(str(total))}}/{total}"
            say(f"[{time.strftime('%H:%M:%S')} {position}] {unit} {printable(news)}")
        elif record["state"] == "failed" and not runs_here(unit.execution):
            # A local task's follower says so itself.
            say(failure_line(unit.execution, str(unit), record["reason"], record["detail"]))
        elif record["state"] == "done" and record["detail"]:
            say(f"{unit} {printable(_news(record) or '')}")


def _on_stall(unit: Unit) -> None:
    say(f"warning: {unit}: {SAVED_NOTHING}")


def _news(record: Record) -> str | None:
    if record["state"] == "done":
        caveat = f"; {record['detail']}" if record["detail"] else ""
        return f"done in {format_duration(recorded_cost(record).seconds)}{caveat}"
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
