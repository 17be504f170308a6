"""All tasks of one version, which are computed once, and the execution that stands for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from expgrid.grid.tasks import Task
from expgrid.plan.inventory import ExecutionState, State
from expgrid.plan.summary import AttemptSummary, Summary
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Reason, Record

AWAITS_CHOICE = "awaits a search's choice"


@dataclass(slots=True, eq=False)
class Unit:
    tasks: list[Task]
    needs: list[Unit]
    execution: Execution
    """Not yet on disk where `stored` is None."""
    stored: ExecutionState | None
    state: State
    displaces: Sequence[ExecutionState] = ()
    """Finished executions of this version to retire before it runs."""
    trainers: Sequence[Unit] = ()
    """Of a worker. It belongs to their executions, but does not wait for them."""
    position: int = 0
    """In grid order."""

    def __str__(self) -> str:
        return str(self.task)

    @property
    def task(self) -> Task:
        return self.tasks[0]

    @property
    def summary(self) -> Summary | None:
        return self.stored.summary if self.stored else None

    @property
    def history(self) -> tuple[AttemptSummary, ...]:
        return self.stored.history if self.stored else ()

    @property
    def reason(self) -> Reason | None:
        return self.stored.reason if self.stored and self.state == "failed" else None

    @property
    def detail(self) -> str:
        if self.task.is_undecided:
            return "no trial has succeeded" if self.state == "blocked" else AWAITS_CHOICE
        if self.state == "blocked":
            cause = next(
                need
                for need in (*self.needs, *self.trainers)
                if need.state in ("failed", "blocked")
            )
            return f"needs {cause}"
        return self.stored.detail if self.stored else ""

    @property
    def is_live(self) -> bool:
        return self.stored is not None and self.stored.is_live

    def had_failed_unseen(self, record: Record) -> bool:
        """Whether it only seemed live, and had failed already when the plan was made."""
        status = self.stored.status if self.stored else None
        if not (status and status.unwatched_at and record["state"] == "failed"):
            return False
        ended = record["history"][-1]["ended"] if record["history"] else 0
        return record["reason"] != "cancelled" and ended is not None and ended < status.unwatched_at

    def read(self) -> tuple[str, ...]:
        return keys_of([*self.needs, *self.trainers])


def keys_of(units: list[Unit]) -> tuple[str, ...]:
    """After `expgrid accept`, two units can have one execution."""
    if len(units) == 1:
        return (units[0].execution.key,)
    return tuple(sorted({unit.execution.key for unit in units}))
