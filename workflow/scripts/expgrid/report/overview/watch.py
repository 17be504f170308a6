"""`expgrid status --watch`: the status screen, drawn again until Ctrl-C."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.text import Text

from expgrid.errors import UserError, describe
from expgrid.grid.model import Resources
from expgrid.grid.tasks import Task
from expgrid.plan.inventory import ExecutionState
from expgrid.plan.plan import Plan
from expgrid.report.overview.screen import ROOMS, Room, Screen
from expgrid.report.terminal import print_lines
from expgrid.report.text import printable

Look = Callable[[], tuple[Plan, Sequence[Task], Callable[[Task], Resources]]]

_LOCAL_SECONDS = 2
_SCHEDULER_SECONDS = 10
_IDLE_FACTOR = 4  # on a large grid, rest this many times as long as a look takes


class Frame:
    """The latest screen, fitted to the terminal whenever it is drawn."""

    def __init__(self, screen: Screen, problem: str = "") -> None:
        self.screen = screen
        self.problem = [Text(printable(problem), "bold red")] if problem else []
        self.stamp = Text(f"As of {time.strftime('%H:%M:%S')}; Ctrl-C to leave", "dim")

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        height = console.height - 1
        for room in ROOMS:
            lines = self.problem + self.screen.lines(options.max_width, room)
            if len(lines) <= height:
                break
        yield Text("\n", no_wrap=True, overflow="ellipsis").join([*lines[:height], self.stamp])


def watch(console: Console, look: Look, room: Room) -> None:
    frames = _frames(look)
    frame = next(frames)
    with suppress(KeyboardInterrupt):
        if not console.is_interactive:
            _print_changes(console, frame, frames, room)
        with Live(frame, console=console, screen=True, auto_refresh=False) as live:
            live.refresh()
            for frame in frames:
                live.update(frame, refresh=True)
    if console.is_interactive:  # the other screen has gone, and the last news with it
        print_lines(console, frame.screen.lines(console.width, room))


def _print_changes(console: Console, frame: Frame, frames: Iterator[Frame], room: Room) -> None:
    shown = None
    while True:
        if (lines := frame.problem + frame.screen.lines(console.width, room)) != shown:
            print_lines(console, [*lines, frame.stamp, Text()])
        shown, frame = lines, next(frames)


def _frames(look: Look) -> Iterator[Frame]:
    screen = None
    while True:
        began, problem, pause = time.monotonic(), "", _SCHEDULER_SECONDS
        try:
            plan, tasks, resources = look()
            screen = Screen(plan, tasks, resources)
            if not any(map(_involves_scheduler, plan.inventory.values())):
                pause = _LOCAL_SECONDS
        except (UserError, OSError) as error:  # say, the grid file in the middle of an edit
            if screen is None:
                raise
            problem = describe(error)
        yield Frame(screen, problem)
        time.sleep(max(pause, _IDLE_FACTOR * (time.monotonic() - began)))


def _involves_scheduler(found: ExecutionState) -> bool:
    """Also if it has just ended: looking at it may have cost a query all the same."""
    return bool(found.status or found.reason == "submit" or any(a.job for a in found.history))
