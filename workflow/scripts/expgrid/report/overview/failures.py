"""Failed tasks, grouped by what went wrong."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from expgrid.plan.unit import Unit
from expgrid.report.status import whereabouts
from expgrid.report.text import printable, shorten, without_terminal_codes
from expgrid.store import files
from expgrid.store.execution import RUNNER_LOG

_EXCERPT_LINES = 5
_WIDEST_LINE = 300
_NUMBERS = re.compile(r"\b[0-9a-f]{8,}\b|\d+")
_NAMED_ERROR = re.compile(r"\w(?:Error|Exception)\b")


@dataclass
class Cause:
    units: list[Unit]
    message: str
    """What they have in common, with # for what may differ."""
    log: str | None
    excerpt: list[str]
    """The end of that log, which is the first unit's."""

    @property
    def names(self) -> list[str]:
        return [str(task) for unit in self.units for task in unit.tasks]

    @property
    def summary(self) -> str:
        return printable(f"failed ({self.units[0].reason}): {self.units[0].detail}")

    @property
    def common_host(self) -> str | None:
        """A bad node looks like a bad program, until one sees where the failures were."""
        hosts = {whereabouts(unit.stored)["host"] for unit in self.units}
        return printable(host) if len(hosts) == 1 and (host := hosts.pop()) else None


def failures_by_cause(units: Iterable[Unit]) -> list[Cause]:
    """The commonest first."""
    causes: dict[Hashable, Cause] = {}
    for unit in units:
        if unit.state == "failed":
            log, lines = _log_ending(unit)
            # Every other reason is a diagnosis already; an exit status is not.
            is_commands = unit.reason == "exit" and not (log or "").endswith(RUNNER_LOG)
            words = _last_words(lines) if is_commands else ""
            message = _generic(unit, f"{unit.detail} {words}")
            key = (unit.task.stage.name, unit.reason, _exit_code(unit), message)
            if key not in causes:
                excerpt = [shorten(printable(line), _WIDEST_LINE) for line in lines]
                causes[key] = Cause([], message, log and printable(os.path.relpath(log)), excerpt)
            causes[key].units.append(unit)
    return sorted(causes.values(), key=lambda cause: -len(cause.units))


def _exit_code(unit: Unit) -> int | None:
    """A group's heading gives one for all its tasks."""
    if unit.reason != "exit" or not unit.history:
        return None
    code = unit.history[-1].exit_code
    # The code of a command that outlived its runner is not in the record until the next launch.
    return unit.execution.exit_code() if code is None else code


def _log_ending(unit: Unit) -> tuple[str | None, list[str]]:
    """Of the last attempt, in the first log to which that wrote."""
    last = unit.history[-1].log_offsets if unit.history else None
    offsets = {"stderr.log": last.stderr, "stdout.log": last.stdout} if last else {}
    for name in ("stderr.log", "stdout.log", RUNNER_LOG):
        with suppress(OSError):
            path = unit.execution.file(name)
            lines = files.tail(path, 3 * _EXCERPT_LINES, offsets.get(name, 0))
            lines = [without_terminal_codes(line).expandtabs(4) for line in lines]
            if own := [line for line in lines if line.strip() and line[:9] != "[expgrid]"]:
                return path, own[-_EXCERPT_LINES:]
    path = unit.execution.file("stderr.log")
    return path if os.path.exists(path) else None, []


def _last_words(lines: list[str]) -> str:
    """Loggers often say goodbye after the traceback, the same whatever the error was."""
    return next(
        (line for line in reversed(lines) if _NAMED_ERROR.search(line)), "".join(lines[-1:])
    )


def _generic(unit: Unit, text: str) -> str:
    """Without what differs from task to task: data/es/dev.txt and data/eu/dev.txt are alike."""
    run = unit.task.runs[0]
    for word in sorted({run.variant, run.experiment, *run.axes.values()}, key=len, reverse=True):
        if word and word in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", "#", text)
    return _NUMBERS.sub("#", text)
