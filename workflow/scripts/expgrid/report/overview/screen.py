"""The screen of `expgrid status`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from expgrid.errors import abridge
from expgrid.grid.model import Resources
from expgrid.grid.tasks import Task
from expgrid.plan.changes import earlier_failure, if_accepted
from expgrid.plan.inventory import ExecutionState, State
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.quantities import count
from expgrid.report.code_lines import code_lines, waiting_line
from expgrid.report.endings import ending_lines
from expgrid.report.overview.failures import Cause, failures_by_cause
from expgrid.report.overview.forecast import rough_duration, time_left_line
from expgrid.report.overview.matrix import Matrix, progress_matrix, states_by_stage
from expgrid.report.overview.usage import spans, usage_line, whole_usage_line
from expgrid.report.searches import search_lines, searches_among
from expgrid.report.states import STYLES, grid_size, worst
from expgrid.report.status import whereabouts
from expgrid.report.terminal import aligned, column_widths, state_bar, state_tally
from expgrid.report.text import printable
from expgrid.store.lease import Lease
from expgrid.store.patience import OUTAGE_SECONDS

MARKS: dict[State, str] = {
    "running": ">",
    "queued": "~",
    "unknown": "?",
    "failed": "!",
    "blocked": "-",
}
_BAR_WIDTH = 20
_LISTING_ORDER = ("unknown", "running", "queued")


class Room(NamedTuple):
    """How much of each part to show. None is all."""

    matrix_rows: int | None = None
    live: int | None = None
    causes: int | None = None
    excerpt: int | None = None


ROOMS = (
    Room(30, 20, 8),
    Room(20, 10, 4, 3),
    Room(12, 6, 3, 1),
    Room(8, 3, 2, 1),
    Room(8, 2, 1, 0),
    Room(0, 3, 2, 0),
)
"""From a terminal that scrolls down to a small one that does not."""


class Screen:
    def __init__(
        self,
        plan: Plan,
        tasks: Sequence[Task],
        resources: Callable[[Task], Resources] = Task.resources,
    ) -> None:
        self._plan, self._tasks, self._resources = plan, tasks, resources
        self._units = plan.units
        if len(tasks) < len(plan.grid.tasks):
            chosen = set(map(plan.unit, tasks))
            self._units = [unit for unit in plan.units if unit in chosen]
        self._causes = failures_by_cause(self._units)
        self._heading = list(self._totals())
        self._notices = [Text(line, "yellow") for line in self._notice_lines()]

    def lines(self, width: int, room: Room) -> list[Text]:
        lines = list(self._heading)
        parts = (self._notices, self._matrix(width, room), self._live(room), self._failures(room))
        for part in parts:
            if own := list(part):
                lines += [Text(), *own]
        return lines

    def _totals(self) -> Iterator[Text]:
        plan, grid = self._plan, self._plan.grid
        size = grid_size(grid)
        if is_part := len(self._tasks) < len(grid.tasks):
            size += f", {len(self._tasks):,} shown"
        yield Text.assemble((printable(grid.source.name), "bold"), f": {size}; {self._launch()}")
        by_stage = states_by_stage(plan, self._tasks)
        yield from aligned(
            [[Text(s), state_bar(n, _BAR_WIDTH), state_tally(n)] for s, n in by_stage.items()]
        )
        yield Text(usage_line(self._units) if is_part else whole_usage_line(plan))
        if time_left := time_left_line(plan, self._units):
            yield Text(time_left)
        runs = {run for task in self._tasks for run in task.runs} if is_part else None
        yield from map(Text, search_lines(plan, searches_among(plan, runs), self._resources))

    def _notice_lines(self) -> Iterator[str]:
        yield from code_lines(self._plan, self._units)
        yield from map(printable, ending_lines(self._units))
        failures: dict[str, list[str]] = {}
        for unit in self._units:
            if failure := earlier_failure(self._plan, unit):
                failures.setdefault(failure, []).append(str(unit))
        for failure, names in failures.items():
            yield printable(f"{abridge(names)} {failure}")
        yield from filter(None, [waiting_line(if_accepted(self._plan)[1])])

    def _launch(self) -> str:
        holder = Lease(self._plan.store.private).holder()
        if (
            holder.process
            and holder.presence() == "alive"
            and not holder.looks_older_than(OUTAGE_SECONDS)
        ):
            host = printable(holder.process["host"])
            return f"a launch is at work (process {holder.process['pid']} on {host})"
        is_finished = {unit.state for unit in self._units} == {"done"}
        return "all done" if is_finished else "no launch is at work"

    def _matrix(self, width: int, room: Room) -> Iterator[Text]:
        if room.matrix_rows == 0:
            return
        matrix = progress_matrix(self._plan, self._tasks, room.matrix_rows)
        shown = {worst(cell) for cell in matrix.cells.values()}
        legend = [
            Text.assemble((mark, STYLES[state]), f" {state}")
            for state, mark in MARKS.items()
            if state in shown
        ]
        title, bands = _fitted(matrix, width)
        yield Text("  ").join([Text(title, "bold"), *legend])
        for band in bands:
            yield from band

    def _live(self, room: Room) -> Iterator[Text]:
        live = [unit for unit in self._units if unit.state in _LISTING_ORDER]
        live.sort(key=lambda unit: _LISTING_ORDER.index(unit.state))
        for unit in live[: room.live]:
            yield _live_line(str(unit), unit.stored)
        rest = Counter((unit.state, unit.detail) for unit in live[room.live or len(live) :])
        if rest:
            groups = (f"{n:,} {s}{f' ({why})' if why else ''}" for (s, why), n in rest.items())
            yield Text(printable(f"Also {abridge(groups, 4)}; --all lists them"))
        strays = self._plan.strays()
        advice = "but no longer in the grid (expgrid cancel --stray)"
        for stray in strays[: room.live]:
            yield _live_line(stray.label, stray, advice)
        if more := len(strays[room.live or len(strays) :]):
            yield Text(f"Also {more:,} more that are live, {advice}")

    def _failures(self, room: Room) -> Iterator[Text]:
        for cause in self._causes[: room.causes]:
            yield from _cause_lines(cause, room)
        if rest := self._causes[room.causes or len(self._causes) :]:
            tasks = count(sum(len(cause.names) for cause in rest), "more task")
            yield Text(f"Also {tasks} with {count(len(rest), 'other cause')}; --all lists them")


def _fitted(matrix: Matrix, width: int) -> tuple[str, list[list[Text]]]:
    """The form with the fewest lines, if the plain one is too wide: 3 for 3/5, or transposed."""
    forms = [("Runs done", _bands(matrix, width))]
    if len(forms[0][1]) > 1:
        if len(totals := {cell.total() for cell in matrix.cells.values()}) == 1:
            forms.append((f"Runs done, of {totals.pop()}", _bands(matrix, width, has_totals=False)))
        forms.append(("Runs done", _bands(matrix.transposed(), width)))
    return min(forms, key=lambda form: sum(map(len, form[1])))


def _bands(matrix: Matrix, width: int, *, has_totals: bool = True) -> list[list[Text]]:
    """The matrix, cut into as many pieces as the width needs."""
    rows = [[Text(), *(Text(column, "bold") for column in matrix.columns)]]
    for row in matrix.rows:
        cells = (matrix.cells.get((row, column)) for column in matrix.columns)
        rows.append([Text(row), *(_cell(runs, has_totals) for runs in cells)])
    label_width, *widths = column_widths(rows)
    pieces: list[list[int]] = []
    used = width
    for column, own in enumerate(widths, 1):
        if used + 1 + own > width:
            pieces.append([0])
            used = label_width
        pieces[-1].append(column)
        used += 1 + own
    return [list(aligned([[row[i] for i in piece] for row in rows], gap=1)) for piece in pieces]


def _cell(runs: Counter[State] | None, has_total: bool) -> Text:
    if runs is None:
        return Text()
    state = worst(runs)
    style = "" if state == "waiting" and runs["done"] else STYLES[state]
    total = f"/{runs.total()}" if has_total else ""
    return Text(f"{runs['done']}{total}{MARKS.get(state, ' ')}", style)


def _live_line(label: str, stored: ExecutionState | None, advice: str = "") -> Text:
    assert stored
    attempts = list(spans(stored))
    is_running = attempts and attempts[-1].state == "running"
    facts = [
        advice,
        *_place(stored),
        stored.detail,
        f"for {rough_duration(attempts[-1].seconds)}" if is_running else "",
    ]
    after = printable("".join(f", {fact}" for fact in facts if fact))
    return Text.assemble(f"{printable(label)}: ", (stored.state, STYLES[stored.state]), after)


def _place(stored: ExecutionState | None) -> list[str]:
    place = whereabouts(stored)
    facts = {"job": place["job_id"], "on": place["host"], "GPU": ",".join(place["gpus"])}
    return [f"{word} {fact}" for word, fact in facts.items() if fact]


def _cause_lines(cause: Cause, room: Room) -> Iterator[Text]:
    names, first = cause.names, cause.units[0]
    subject = names[0] if len(names) == 1 else count(len(names), "task")
    yield Text(f"{subject} {cause.summary}", STYLES["failed"])
    if len(names) > 1:
        host = f"; all on {cause.common_host}" if cause.common_host else ""
        yield Text(f"    {abridge(names, len(names) if room.causes is None else 3)}{host}")
    if room.excerpt != 0:
        log = f"log: {cause.log}" if cause.log else "no log"
        yield Text(f"    {log}{_origin(first)}", "dim")
        for line in cause.excerpt[-(room.excerpt or len(cause.excerpt)) :]:
            yield Text.assemble(("    | ", "dim"), line)


def _origin(unit: Unit) -> str:
    return printable(f" ({', '.join(facts)})") if (facts := _place(unit.stored)) else ""
