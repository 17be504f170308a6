"""Which packs the waiting tasks call for. Nothing here touches a file."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from expgrid.store.packs import Room
from expgrid.store.tickets import Need, Ticket


@dataclass
class Prospect:
    """A pack that has yet to start, and what would be left of it."""

    key: str
    room: Room
    avoided: Collection[str]
    is_needed: bool = False

    def seat(self, need: Need) -> bool:
        if fits := self.room.holds(need) and all(host in self.avoided for host in need.avoided):
            self.room, self.is_needed = self.room.less(need), True
        return fits


def unseated(
    waiting: Iterable[tuple[Ticket, Need]], prospects: list[Prospect]
) -> Iterator[tuple[Ticket, Need]]:
    """Those that would still wait if every pack started now. The caller may add packs meanwhile."""
    tried: dict[str, int] = {}
    """By kind, how many packs are known to have no room for it."""
    for ticket, need in waiting:
        index = tried.get(ticket.kind, 0)
        while index < len(prospects) and not prospects[index].seat(need):
            index += 1
        tried[ticket.kind] = index
        if index == len(prospects):
            yield ticket, need
