"""The digests that inputs had at the last launch, for a reader who does not have the files."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.folder import Store

_NEVER_USED = "absent"


class _Sighting(NamedTuple):
    is_linked: bool
    """After an edit has been undone, only the links tell that the older results count again."""
    time: float
    inputs: Mapping[str, str]
    execution: Execution


class RecordedInputs:
    """One digest for all tasks, so that results from before an edit do not pass for current."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._chosen: dict[tuple[str, tuple[str, ...]], str] = {}

    def __contains__(self, asked: tuple[str, tuple[str, ...]]) -> bool:
        return asked in self._chosen

    @property
    def patterns(self) -> list[str]:
        """Those that were asked for."""
        return sorted({pattern for pattern, _ in self._chosen})

    def digest(self, pattern: str, excluded: tuple[str, ...]) -> str:
        if (key := (pattern, excluded)) not in self._chosen:
            seen = self._latest_first.get(pattern, [])
            alike = (own for own in seen if _excluded(own.execution) == excluded)
            latest = next(alike, seen[0] if seen else None)
            self._chosen[key] = latest.inputs[pattern] if latest else _NEVER_USED
        return self._chosen[key]

    @cached_property
    def _latest_first(self) -> dict[str, list[_Sighting]]:
        index = defaultdict(list)
        for seen in sorted(self._sightings(), key=lambda own: own[:2], reverse=True):
            for pattern in seen.inputs:
                index[pattern].append(seen)
        return index

    def _sightings(self) -> Iterator[_Sighting]:
        linked = set()
        for execution in self._store.executions():
            if record := execution.record():
                link = f"{self._store.results}/{record['stage']}/{record['name']}"
                if _leads_to(link, execution):
                    linked.add(execution.key)
                time = max([record["created"], *(own["started"] for own in record["history"])])
                yield _Sighting(execution.key in linked, time, record["inputs"], execution)
        for stage in self._store.stages():
            for acceptance in self._store.acceptances(stage):
                if acceptance.inputs:
                    execution = self._store.execution(stage, acceptance.execution)
                    is_linked = execution.key in linked
                    yield _Sighting(is_linked, acceptance.time, acceptance.inputs, execution)


def _leads_to(link: str, execution: Execution) -> bool:
    return os.path.islink(link) and os.readlink(link).endswith(execution.key)


def _excluded(execution: Execution) -> tuple[str, ...] | None:
    with suppress(PermissionError):  # it is private where it holds a site's env
        return tuple((files.read_json(execution.file("task.json")) or {}).get("excluded", ()))
    return None
