"""How the states of tasks add up, and their colours."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from expgrid.grid.load import Grid
from expgrid.plan.inventory import State
from expgrid.quantities import count

# In the order in which they are listed. Colour is never the only sign of a state.
COLOURS: dict[State, str] = {
    "done": "#2a9d63",
    "running": "#2f7ed8",
    "queued": "#d9a514",
    "unknown": "#a05fc9",
    "failed": "#d93b3b",
    "blocked": "#d9977c",
    "waiting": "#b4bac2",
}
STYLES: dict[State, str] = {
    "done": "green",
    "running": "bright_blue",
    "queued": "yellow",
    "unknown": "magenta",
    "failed": "bold red",
    "blocked": "red",
    "waiting": "dim",
}
_WORST_FIRST: tuple[State, ...] = ("failed", "unknown", "running", "queued", "blocked", "waiting")


def worst(states: Iterable[State]) -> State:
    """The state of a run, or of any other group of tasks."""
    present = set(states)
    for state in _WORST_FIRST:
        if state in present:
            return state
    return "done"


def grid_size(grid: Grid) -> str:
    sizes = {"run": len(grid.runs), "trial run": len(grid.trials), "task": len(grid.tasks)}
    return ", ".join(count(size, thing) for thing, size in sizes.items() if size)


def in_order(counts: Mapping[State, int]) -> list[tuple[State, int]]:
    return [(state, counts[state]) for state in COLOURS if counts.get(state)]


def tally(counts: Mapping[State, int]) -> str:
    return ", ".join(f"{n:,} {state}" for state, n in in_order(counts))


def shares(counts: Mapping[State, int], width: int) -> list[tuple[State, int]]:
    """Divide a bar among the states. One failure in a thousand tasks still shows."""
    total = sum(counts.values())
    widths = {state: max(round(width * n / total), 1) for state, n in in_order(counts)}
    if widths:
        widths[max(widths, key=widths.__getitem__)] += width - sum(widths.values())
    return list(widths.items())
