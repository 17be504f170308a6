"""Give each version its current execution. Tasks of equal version make one job."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from expgrid.grid.load import Grid
from expgrid.grid.tasks import Task
from expgrid.plan.inventory import State, Stored
from expgrid.store.execution import Execution
from expgrid.store.folder import Store
from expgrid.store.formats import Reason, Record


@dataclass(slots=True, eq=False)
class Job:
    tasks: list[Task]
    needs: list[Job]
    execution: Execution
    """Not yet on disk where `stored` is None."""
    stored: Stored | None
    state: State
    displaces: list[Stored] = field(default_factory=list)
    """Finished executions of this version to retire before it runs."""
    trainers: Sequence[Job] = ()
    """Of a worker. It belongs to their executions, but does not wait for them."""
    position: int = 0
    """In grid order."""

    def __str__(self) -> str:
        return str(self.task)

    @property
    def task(self) -> Task:
        return self.tasks[0]

    @property
    def record(self) -> Record | None:
        return self.stored.record if self.stored else None

    @property
    def reason(self) -> Reason | None:
        return self.stored.reason if self.stored and self.state == "failed" else None

    @property
    def detail(self) -> str:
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

    def read(self) -> list[str]:
        return _keys([*self.needs, *self.trainers])


class Plan:
    def __init__(
        self,
        grid: Grid,
        inventory: dict[str, Stored],
        is_forced: Callable[[Task], bool] | None = None,
    ) -> None:
        """Changes nothing on disk. A forced task is planned as if it had never finished."""
        self.grid, self.inventory = grid, inventory
        self.store = Store(grid.results)
        self._by_version = {stage: self.store.by_version(stage) for stage in grid.stages}
        by_version: dict[str, Job] = {}
        self._job_of = by_version
        equals: dict[str, list[Task]] = {}
        for task in grid.tasks:
            equals.setdefault(task.version, []).append(task)
        for version, tasks in equals.items():
            by_version[version] = self._resolve(
                tasks, bool(is_forced and any(map(is_forced, tasks)))
            )
        self.jobs = list(by_version.values())
        """Each follows those that it needs."""

    def job(self, task: Task) -> Job:
        return self._job_of[task.version]

    def team(self, job: Job) -> list[Job]:
        """Trainers first. Empty for a job that runs alone."""
        return list(dict.fromkeys(map(self.job, job.task.team)))

    def executions_of(self, task: Task) -> list[Stored]:
        """All of this task's version that are not retired, current or not."""
        stage = task.stage.name
        keys = (f"{stage}/{name}" for name in self._by_version[stage].get(task.version, ()))
        return [
            found for key in keys if (found := self.inventory.get(key)) and not found.is_retired
        ]

    def done_by_label(self, label: str) -> list[Stored]:
        """Results of any version that ran under this STAGE/NAME, newest first."""
        return self._done_by_label.get(label, [])

    @cached_property
    def _done_by_label(self) -> dict[str, list[Stored]]:
        done = [found for found in self.unused() if found.state == "done" and not found.is_retired]
        index: dict[str, list[Stored]] = {}
        for found in sorted(done, key=_rank, reverse=True):
            index.setdefault(found.label, []).append(found)
        return index

    def unused(self) -> list[Stored]:
        current = {job.execution.key for job in self.jobs}
        return [found for key, found in self.inventory.items() if key not in current]

    def strays(self) -> list[Stored]:
        """Live work that the grid no longer asks for. That of other grid files is theirs."""
        source = self.grid.source

        def is_ours(found: Stored) -> bool:
            name = found.record["grid"] if found.record else source.name
            return name == source.name or not (source.project / name).exists()

        return [found for found in self.unused() if found.is_live and is_ours(found)]

    def _resolve(self, tasks: list[Task], is_forced: bool) -> Job:
        task = tasks[0]
        needs = self._needs_of(task)
        trainers = list(dict.fromkeys(map(self.job, task.trainers)))
        earlier = needs + trainers
        candidates, displaced = self.executions_of(task), []
        # An upstream whose record is torn runs again, and its files may then differ.
        if candidates and (is_forced or any(n.stored and not n.record for n in needs)):
            displaced = [found for found in candidates if not found.is_live]
            candidates = [found for found in candidates if found.is_live]
        read = _keys(earlier)
        stored = min((f for f in candidates if f.read() == read), key=_rank, default=None)
        state = stored.state if stored else "waiting"
        # What ended before its first attempt, behind a failure, ended because of that failure.
        is_unstarted = state == "waiting" or (
            stored and not stored.is_live and not _has_run(stored)
        )
        if is_unstarted and any(job.state in ("failed", "blocked") for job in earlier):
            state = "blocked"
        execution = (
            stored.execution if stored else self.store.new_execution(task.stage.name, task.version)
        )
        return Job(tasks, needs, execution, stored, state, displaced, trainers, len(self._job_of))

    def _needs_of(self, task: Task) -> list[Job]:
        """A team starts as one, so each member needs what any of them needs."""
        if task.team and task.team[0].version != task.version:
            first = self._job_of.get(task.team[0].version)
            if first:
                return first.needs
        groups = (group for member in task.team or [task] for group in member.needs.values())
        return list(dict.fromkeys(self._job_of[t.version] for group in groups for t in group))


def _keys(jobs: list[Job]) -> list[str]:
    return sorted({job.execution.key for job in jobs})


def _has_run(found: Stored) -> bool:
    return bool(found.record and found.record["attempts"])


def _rank(found: Stored) -> tuple[bool, float, str]:
    created = found.record["created"] if found.record else float("inf")
    return found.state != "done", created, found.execution.id
