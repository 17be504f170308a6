"""Give each version its current execution. Tasks of equal version make one unit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

from expgrid.grid.load import Grid
from expgrid.grid.tasks import Task
from expgrid.plan.code import CodeState
from expgrid.plan.inventory import ExecutionState
from expgrid.plan.purged import Purged
from expgrid.plan.unit import Unit, keys_of
from expgrid.store.folder import Store
from expgrid.store.owners import Owners


class Plan:
    def __init__(
        self,
        grid: Grid,
        inventory: dict[str, ExecutionState],
        is_forced: Callable[[Task], bool] | None = None,
        earlier: Plan | None = None,
    ) -> None:
        """Changes nothing on disk. A forced task is planned as if it had never finished.

        A version that has no folder yet keeps the name that an `earlier` plan chose for it.
        """
        unstarted = (unit for unit in earlier.units if not unit.stored) if earlier else ()
        self._named = {unit.task.version: unit.execution for unit in unstarted}
        self.grid, self.inventory = grid, inventory
        self.tasks = grid.tasks
        """The grid's, which become others when a search chooses."""
        self.store = Store(grid.results)
        self._by_version = _by_version(self.store, inventory)
        self._purged = Purged(grid, inventory, self._by_version)
        self._unit_of: dict[str, Unit] = {}
        forced = {task.version for task in filter(is_forced, grid.tasks)} if is_forced else ()
        for task in grid.tasks:
            if (version := task.version) in self._unit_of:
                self._unit_of[version].tasks.append(task)
            else:
                self._unit_of[version] = self._resolve(task, version in forced)
        self.units: list[Unit] = list(self._unit_of.values())
        """Each follows those that it needs."""

    @cached_property
    def code(self) -> CodeState:
        return CodeState(self.grid, self.units)

    @cached_property
    def absent(self) -> list[str]:
        """The inputs and code that a reader does not have, and that count as last recorded."""
        return sorted({*self.grid.absent_inputs.patterns, *self.code.absent})

    @cached_property
    def owners(self) -> Owners:
        return Owners(self.store, self.grid.source.project)

    def unit(self, task: Task) -> Unit:
        return self._unit_of[task.version]

    def has(self, task: Task) -> bool:
        return task.version in self._unit_of

    def team(self, unit: Unit) -> list[Unit]:
        """Trainers first. Empty for a unit that runs alone."""
        return list(dict.fromkeys(map(self.unit, unit.task.team)))

    def executions_of(self, task: Task) -> Sequence[ExecutionState]:
        """All of this task's version that are not retired, current or not."""
        return self._by_version.get(task.version, ())

    def others_named(self, task: Task) -> list[ExecutionState]:
        """Executions that the grid no longer uses and that had this task's name, newest first."""
        return self._by_label.get(str(task), []) if self._by_label else []

    @cached_property
    def _by_label(self) -> dict[str, list[ExecutionState]]:
        kept = [found for found in self.unused() if found.summary and not found.is_retired]
        index: dict[str, list[ExecutionState]] = {}
        for found in sorted(kept, key=lambda found: _rank(found)[1:], reverse=True):
            index.setdefault(found.label, []).append(found)
        return index

    def unused(self) -> list[ExecutionState]:
        current = {unit.execution.key for unit in self.units}
        return [found for key, found in self.inventory.items() if key not in current]

    def strays(self) -> list[ExecutionState]:
        """Live work that the grid no longer asks for. That of other grid files is theirs."""
        source = self.grid.source

        def is_ours(found: ExecutionState) -> bool:
            name = found.summary.grid if found.summary else source.name
            return name == source.name or not (source.project / name).exists()

        return [found for found in self.unused() if found.is_live and is_ours(found)]

    def _resolve(self, task: Task, is_forced: bool) -> Unit:
        needs = self._needs_of(task)
        trainers = list(dict.fromkeys(map(self.unit, task.trainers))) if task.trainers else ()
        earlier = [*needs, *trainers] if trainers else needs
        self._purged.revive(task, earlier)
        candidates = self.executions_of(task)
        displaced: Sequence[ExecutionState] = ()
        for need in needs:  # one whose record is torn runs again, and its files may then differ
            is_forced |= need.stored is not None and need.stored.summary is None
        if is_forced:
            displaced = [found for found in candidates if not found.is_live]
            candidates = [found for found in candidates if found.is_live]
        stored, read = None, keys_of(earlier)
        for found in candidates:
            is_fit = found.read() == read and has_its_defaults(found, task)
            if is_fit and (stored is None or _rank(found) < _rank(stored)):
                stored = found
        state = stored.state if stored else "waiting"
        if state != "done" and _is_blocked(stored, earlier):
            state = "blocked"
        if task.is_undecided and any(own.best == [] for own in self.grid.searches.awaited(task)):
            state = "blocked"
        execution = stored.execution if stored else self._named.get(task.version)
        execution = execution or self.store.new_execution(task.stage.name, task.version)
        return Unit(
            [task], needs, execution, stored, state, displaced, trainers, len(self._unit_of)
        )

    def _needs_of(self, task: Task) -> list[Unit]:
        """A team starts as one, so each member needs what any of them needs."""
        if task.team and (first := self._unit_of.get(task.team[0].version)):
            return first.needs
        needs = {}
        for member in task.team or (task,):
            for group in member.needs.values():
                for other in group:
                    needs[other.version] = self._unit_of[other.version]
        return list(needs.values())


def _by_version(
    store: Store, inventory: dict[str, ExecutionState]
) -> dict[str, list[ExecutionState]]:
    """The executions that stand for each version, accepted ones included."""
    index: dict[str, list[ExecutionState]] = {}
    for key, found in inventory.items():
        if not found.is_retired:
            index.setdefault(key.partition("/")[2].partition("-")[0], []).append(found)
    for stage in store.stages():
        for acceptance in store.acceptances(stage):
            kept = inventory.get(f"{stage}/{acceptance.execution}")
            if kept and not kept.is_retired:
                index.setdefault(acceptance.version, []).append(kept)
    return index


def _is_blocked(stored: ExecutionState | None, earlier: list[Unit]) -> bool:
    """What ended before its first attempt, behind a failure, ended because of that failure."""
    is_unstarted = (
        stored is None or stored.state == "waiting" or not (stored.is_live or _has_run(stored))
    )
    return is_unstarted and any(unit.state in ("failed", "blocked") for unit in earlier)


def has_its_defaults(found: ExecutionState, task: Task) -> bool:
    """One that was given a default does not stand for a task that has lost that parameter."""
    given = found.summary.defaults if found.summary else None
    return not given or given.items() <= task.params(task.runs[0]).items()


def _has_run(found: ExecutionState) -> bool:
    return bool(found.summary and found.summary.attempts)


def _rank(found: ExecutionState) -> tuple[bool, float, str]:
    created = found.summary.created if found.summary else float("inf")
    is_remade = found.summary is not None and found.summary.remade  # its readers count on it
    return not (found.state == "done" or is_remade), created, found.execution.id
