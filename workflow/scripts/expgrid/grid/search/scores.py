"""How each trial ended, as a launch has read it. Every choice follows from these alone.

So a choice outlasts a trial's own files, and whoever reads the grid sees the same one.
"""

from __future__ import annotations

import time
from functools import cached_property

from msgspec import Struct

from expgrid.grid.search.ledger import Ledger
from expgrid.grid.tasks import Task
from expgrid.store.folder import Store

DIVERGED, FAILED, NO_METRIC = "diverged", "failed", "without the metric"


class Score(Struct):
    version: str
    metric: str
    source: str
    """The stage's `metrics`, which can change while the version stays."""
    value: float | None
    flaw: str
    """Why there is no value."""
    execution: str | None
    revision: int
    time: float

    @property
    def is_reported(self) -> bool:
        return self.value is not None or self.flaw == DIVERGED


class Scores:
    def __init__(self, store: Store) -> None:
        self._ledger = Ledger(f"{store.results}/store/.scores", Score)

    def __len__(self) -> int:
        return len(self._ledger.entries)

    def pin(self) -> None:
        self._ledger.pin()

    def of(self, task: Task, metric: str) -> Score | None:
        return self._current.get(_key(task, metric))

    def put(
        self, task: Task, metric: str, value: float | None, flaw: str, execution: str | None
    ) -> None:
        old, key = self.of(task, metric), _key(task, metric)
        if not old or (old.value, old.flaw, old.execution) != (value, flaw, execution):
            revision = old.revision + 1 if old else 0
            self._current[key] = Score(*key, value, flaw, execution, revision, time.time())
            self._ledger.add(self._current[key])

    @cached_property
    def _current(self) -> dict[tuple[str, str, str], Score]:
        """The last revision. Among those of merged folders a value counts, and then age."""
        entries = self._ledger.entries
        ranked = sorted(entries, key=lambda own: (own.revision, own.value is not None, -own.time))
        return {(score.version, score.metric, score.source): score for score in ranked}


def _key(task: Task, metric: str) -> tuple[str, str, str]:
    source = task.stage.settings.metrics
    if isinstance(source, dict):
        source = source.get(metric.removeprefix(f"{task.stage.name}."), "")
    elif not isinstance(source, str):
        source = f"{source.file} {'min' if source.lower_is_better else 'max'}:{source.metric}"
    return task.version, metric, source
