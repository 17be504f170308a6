"""What samples of nvidia-smi show of one task, on cards that others may use too."""

from __future__ import annotations

from collections.abc import Collection

from expgrid.gpus.probe import Gpu
from expgrid.store.record_schema import Usage

# No CUDA context is this small. A container may be shown its memory, but not its process.
_EMPTY_MIB = 64
_LEAST_TIME_KNOWN = 0.9


class GpuTally:
    def __init__(self, devices: list[str]) -> None:
        self._devices = devices
        self._samples = self._peak = self._capacity = 0
        self._own_cards: set[str] = set()
        self._always_empty: set[str] | None = None
        self._seconds = self._known_seconds = self._percent_seconds = 0.0

    def add(self, gpus: list[Gpu], pids: Collection[int], seconds: float) -> None:
        """A sample that stands for so many seconds. It has no `gpus` if nvidia-smi failed."""
        self._samples += bool(gpus)
        self._seconds += seconds
        for gpu in gpus:
            if own := [process for process in gpu.processes if process.pid in pids]:
                self._own_cards.add(gpu.uuid)
                if (mem := sum(process.mem or 0 for process in own)) > self._peak:
                    self._peak = mem
                    # A card that is split by MIG gives no percent, and the task only a part.
                    self._capacity = 0 if gpu.percent is None else gpu.total or 0

        cards = self._cards(gpus)
        empty = {gpu.uuid for gpu in cards if _is_empty(gpu)}
        self._always_empty = empty if self._always_empty is None else self._always_empty & empty
        percents = [_own_percent(gpu, pids) for gpu in cards]
        if percents and None not in percents:
            self._known_seconds += seconds
            self._percent_seconds += seconds * sum(filter(None, percents)) / len(percents)

    def figures(self) -> Usage:
        used: Usage = {}
        if self._peak:
            used["gpu_mem"] = self._peak
        if self._capacity:
            used["gpu_capacity"] = self._capacity
        if self._own_cards and self._known_seconds > _LEAST_TIME_KNOWN * self._seconds:
            used["gpu_percent"] = round(self._percent_seconds / self._known_seconds)
        unseen = len(self._devices) - len(self._own_cards)
        if (idle := min(len(self._always_empty or ()), unseen)) > 0:
            used["idle_gpus"] = idle
        if used:
            used["gpu_samples"] = self._samples
        return used

    def _cards(self, gpus: list[Gpu]) -> list[Gpu]:
        """Its processes tell best, as a scheduler may number cards otherwise than nvidia-smi."""
        own = [gpu for gpu in gpus if gpu.uuid in self._own_cards]
        if len(own) >= len(self._devices):
            return own
        named = [gpu for gpu in gpus if gpu.is_among(self._devices)]
        is_sound = len(named) == len(self._devices) and all(gpu in named for gpu in own)
        return named if is_sound else []


def _is_empty(gpu: Gpu) -> bool:
    return gpu.percent == 0 and not gpu.processes and gpu.used is not None and gpu.used < _EMPTY_MIB


def _own_percent(gpu: Gpu, pids: Collection[int]) -> int | None:
    """The driver's figure is the whole card's, and so ours only while nobody else is there."""
    is_alone = gpu.processes and all(process.pid in pids for process in gpu.processes)
    return gpu.percent if is_alone or gpu.percent == 0 else None
