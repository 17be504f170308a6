"""Where a task may start, given the probes and the tasks that are ahead of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from expgrid.backends.pool.host_probe import HostProbe
from expgrid.gpus.choice import Policy, Request, choose, suitable
from expgrid.gpus.forecast import outlook, seconds_to_wait
from expgrid.gpus.probe import Gpu
from expgrid.quantities import count
from expgrid.store.record_schema import TaskFile


class Need(NamedTuple):
    hosts: dict[str, list[str] | None]
    """The GPU indices that each host allows."""
    request: Request
    cpus: int

    @classmethod
    def of(cls, task: TaskFile) -> Need:
        return cls(dict(task["settings"]["gpus"]), Request.of(task), task["cpus"] or 1)

    def __str__(self) -> str:
        return str(self.request) if self.request.gpus else count(self.cpus, "CPU")

    def cards(self, host: str, probe: HostProbe) -> list[Gpu]:
        """Those of the host that it could ever use. Empty if they are too few."""
        allowed = [gpu for gpu in probe.gpus if gpu.is_among(self.hosts.get(host, []))]
        cards = suitable(allowed, self.request)
        return cards if 0 < self.request.gpus <= len(cards) else []

    def never_fits(self, host: str, probe: HostProbe | None) -> bool:
        """Whether the host lacks the GPUs for certain, and not just while it is unwell."""
        allowed = self.hosts[host]
        if allowed is not None and len(allowed) < self.request.gpus:
            return True
        if not self.request.gpus or probe is None:
            return False
        is_known = not probe.fault(needs_gpus=True) or probe.never_gives_gpus
        return is_known and not self.cards(host, probe)


class Placer(NamedTuple):
    need: Need
    policy: Policy
    cores: int | None
    """How many of each host's cores tasks without a GPU may fill, if not all."""

    def place(self, host: str, probe: HostProbe, ahead: Sequence[Need]) -> list[Gpu] | str:
        """The cards to take, or what stands in the way."""
        need = self.need
        if fault := probe.fault(needs_gpus=need.request.gpus > 0):
            return fault
        if not need.request.gpus:
            if any(not other.request.gpus and host in other.hosts for other in ahead):
                return "earlier tasks come first"
            busy = _busy_cores(probe)
            has_room = not busy or busy + need.cpus <= (self.cores or probe.cores)
            return [] if has_room else "its cores are taken"
        if not (cards := need.cards(host, probe)):
            return "it has too few suitable GPUs"
        # Or a task that needs two cards would never see two free at once.
        promised = {gpu.uuid for other in ahead for gpu in other.cards(host, probe)}
        if len(cards := [gpu for gpu in cards if gpu.uuid not in promised]) < need.request.gpus:
            return "earlier tasks come first"
        return choose(cards, probe.claims, need.request, self.policy)

    def order(self, probes: Mapping[str, HostProbe]) -> list[str]:
        """GPU tasks fill hosts as listed, which keeps others whole. The rest spread out."""
        if self.need.request.gpus:
            return list(probes)
        return sorted(probes, key=lambda host: _busy_cores(probes[host]) / probes[host].cores)

    def outlook(self, probes: Mapping[str, HostProbe]) -> str:
        need = self.need
        return outlook(
            seconds_to_wait(cards, probe.claims, need.request, self.policy)
            for host, probe in probes.items()
            if (cards := need.cards(host, probe))
        )


def _busy_cores(probe: HostProbe) -> int:
    return sum(c.label.cpus for c in probe.containers if c.is_live and not c.label.uuids)
