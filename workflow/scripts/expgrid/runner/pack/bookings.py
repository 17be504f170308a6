"""Which of a pack's GPUs, cores and memory each of its tasks holds."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress

from expgrid.gpus.choice import Claim, Policy, Request, choose
from expgrid.gpus.probe import Gpu, ProbeError, probe
from expgrid.store.packs import Room
from expgrid.store.record_schema import TaskFile
from expgrid.store.tickets import Need

# The scheduler keeps others off these cards, so only our own claims count.
_POLICY = Policy(free="no-process", free_below=0)


class Bookings:
    def __init__(self, pack: TaskFile, devices: list[str]) -> None:
        """`devices` are the job's GPUs, if its scheduler has named them."""
        self.room, self._gpu_mem = Room.of(pack), pack["gpu_mem"] or 0
        self._cards = _cards(devices, pack["gpus"]) if pack["gpus"] else []
        self._held: dict[str, tuple[Need, list[Gpu]]] = {}

    def place(self, need: Need) -> list[Gpu] | None:
        """The cards that it would get now. None if it must wait."""
        free, claims = self.room, defaultdict(list)
        for name, (held, cards) in self._held.items():
            free = free.less(held._replace(gpus=0))
            for card in cards:
                claims[card.uuid].append(Claim(name, self._share(held), lambda _: False))
        if not free.holds(need):
            return None
        if not (need.gpus and self._cards):  # GPUs that have no names cannot be divided
            return None if need.gpus and self._held else []
        chosen = choose(self._cards, claims, Request(need.gpus, None, self._share(need)), _POLICY)
        return None if isinstance(chosen, str) else chosen

    def book(self, name: str, need: Need, cards: list[Gpu]) -> None:
        self._held[name] = need, cards

    def release(self, name: str) -> None:
        del self._held[name]

    def idle_gpus(self) -> int:
        if not self._cards:
            return self.room.gpus - sum(need.gpus for need, _ in self._held.values())
        return len(self._cards) - len({c.uuid for _, cards in self._held.values() for c in cards})

    def _share(self, need: Need) -> int | None:
        """None for whole cards, as where the scheduler was asked for more than it has given."""
        is_over = any(need.gpu_mem > (card.total or 0) for card in self._cards)
        return None if is_over and need.gpu_mem <= self._gpu_mem else need.gpu_mem or None


def _cards(devices: list[str], count: int) -> list[Gpu]:
    """Each has its device's name in place of a UUID. One of unknown size is never shared."""
    seen: list[Gpu] = []
    with suppress(ProbeError):
        seen = [gpu for gpu in probe() if not gpu.is_split]
    if not devices and len(seen) == count:  # the job is isolated, or has the whole node
        devices = [str(gpu.number) for gpu in seen]
    cards = []
    for number, device in enumerate(devices):
        found = next((gpu for gpu in seen if gpu.is_among([device])), None)
        name, total = (found.name, found.total) if found else ("", None)
        cards.append(Gpu(number, device, name, total, 0, [], never_reports_memory=total is None))
    return cards
