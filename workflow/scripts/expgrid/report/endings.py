"""Attempts that ended in a way that the user should know of, though their task did not fail."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from expgrid.errors import abridge
from expgrid.plan.unit import Unit

SAVED_NOTHING = (
    "a slice changed nothing in {dir}, so the next one starts over; make the trainer save there "
    "when it is warned, and load that at its start (docs/trainers.md)"
)


def stall(unit: Unit) -> str:
    """About its latest slice."""
    for attempt in reversed(unit.history):
        if attempt.ended and attempt.outcome != "preempted":
            return SAVED_NOTHING if attempt.saved_nothing else ""
    return ""


def ending_lines(units: Iterable[Unit]) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for unit in units:
        for remark in filter(None, (stall(unit), unit.detail if unit.state == "done" else "")):
            names.setdefault(remark, []).append(str(unit))
    return (f"{abridge(own)}: {remark}" for remark, own in names.items())


def troubled_sources(units: Iterable[Unit]) -> dict[Unit, frozenset[str]]:
    """The tasks behind each result that may not have saved when their time limit ended them."""
    found: dict[Unit, frozenset[str]] = {}
    for unit in units:  # each follows those that it needs
        last = unit.history[-1] if unit.history else None
        own = [str(unit)] if last and (last.trouble or last.saved_nothing) else []
        if own or (found and any(need in found for need in unit.needs)):
            found[unit] = frozenset(own).union(*(found.get(need, ()) for need in unit.needs))
    return found
