"""expgrid logs"""

from __future__ import annotations

import codecs
import sys
import time
from argparse import ArgumentParser, Namespace

from expgrid.cli.common import add_patterns, add_project_options, chosen_tasks, open_project
from expgrid.errors import UserError, abridge
from expgrid.grid.tasks import Task
from expgrid.inert import inert_log
from expgrid.plan.plan import Plan
from expgrid.plan.project import Project
from expgrid.store import files
from expgrid.store.execution import LOGS, RUNNER_LOG
from expgrid.store.lease import Lease

_POLL_SECONDS = 0.2
_CHUNK_BYTES = 1024**2
_PLAIN = b"\x1b[m"


def configure(parser: ArgumentParser) -> None:
    add_patterns(parser)
    parser.add_argument("-f", "--follow", action="store_true", help="go on until the tasks end")
    parser.add_argument("-n", "--lines", type=int, metavar="N", help="only the last N lines")
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    project = open_project(arguments)
    tasks, printer = chosen_tasks(project, arguments), _Printer(arguments.lines)
    plan = project.plan()
    while arguments.follow and _may_go_on(project, plan, tasks):
        # Looking at the whole grid costs more than looking at logs, the more so the larger it is.
        for _ in range(5 + len(plan.inventory) // 200):
            printer.print_new(plan, tasks)
            time.sleep(_POLL_SECONDS)
        plan = project.plan(ask_schedulers=False)
    if not any(plan.unit(task).stored for task in tasks):
        raise UserError(f"{abridge(map(str, tasks))}: not started yet, so there is no log")
    printer.print_new(plan, tasks)


def _may_go_on(project: Project, plan: Plan, tasks: list[Task]) -> bool:
    units = [plan.unit(task) for task in tasks]
    has_controller = Lease(project.store.private).holder().presence() == "alive"
    return any(unit.is_live or (has_controller and unit.state == "waiting") for unit in units)


class _Printer:
    def __init__(self, last_lines: int | None) -> None:
        self._last_lines = last_lines
        self._offsets: dict[str, int] = {}
        self._current = ""
        self._is_mid_line = False
        self._is_terminal = sys.stdout.isatty()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="backslashreplace")

    def print_new(self, plan: Plan, tasks: list[Task]) -> None:
        for task in tasks:
            for name in (RUNNER_LOG, *LOGS) if (unit := plan.unit(task)).stored else ():
                self._print(unit.execution.file(name), f"{task} {name}")
        sys.stdout.buffer.flush()

    def _print(self, path: str, title: str) -> None:
        is_first_look = path not in self._offsets
        if (size := files.size(path)) <= self._offsets.setdefault(path, 0):
            return
        if path != self._current:
            self._write(b"\n" * self._is_mid_line + f"==> {title} <==\n".encode())
            self._current = path
        if is_first_look and self._last_lines is not None:
            lines = files.tail(path, self._last_lines) if self._last_lines > 0 else []
            self._write("".join(f"{line}\n" for line in lines).encode())
            self._offsets[path] = size
            return
        with open(path, "rb") as log:
            log.seek(self._offsets[path])
            while chunk := log.read(_CHUNK_BYTES):
                self._write(chunk)
            self._offsets[path] = log.tell()

    def _write(self, data: bytes) -> None:
        """A pipe or a file gets the bytes as they are."""
        self._is_mid_line = bool(data) and not data.endswith(b"\n")
        if self._is_terminal:
            text = inert_log(self._decoder.decode(data))
            data = text.encode() + _PLAIN * ("\x1b" in text)
        sys.stdout.buffer.write(data)
