"""A project as one command sees it: its grid, its site, its results and the --config options."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from expgrid.backends.api import Backend
from expgrid.backends.requests import StageSite, TaskRequest
from expgrid.gc_pause import gc_paused
from expgrid.grid.load import Grid, Source
from expgrid.grid.model import Resources
from expgrid.grid.runs import Run
from expgrid.grid.tasks import Task
from expgrid.plan.inventory import ExecutionState, take_inventory
from expgrid.plan.options import Options
from expgrid.plan.plan import Plan
from expgrid.plan.selection import select_runs
from expgrid.sites.load import choose_site
from expgrid.sites.origins import where_requested
from expgrid.store.folder import Store


class Project:
    def __init__(self, source: Source, options: Options, *, is_for_reading: bool = False) -> None:
        self.options = options
        self.grid = Grid(source, is_for_reading=is_for_reading)
        self.root = source.project
        self.site = choose_site(source.project, options.site)
        self.warnings = self.site.check(self.grid)
        self.store = Store(self.grid.results)
        self._stage_sites: dict[tuple[str, str], StageSite[Any]] = {}
        self._where_requested = partial(where_requested, self.site, self.grid)

    @cached_property
    def selected_runs(self) -> set[Run] | None:
        """None for the whole grid. A final brings the trials that choose its values."""
        if (select := self.options.select) is None:
            return None
        selected = select_runs([*self.grid.runs, *self.grid.trials], select)
        for search in self.grid.searches:
            if not selected.isdisjoint(search.finals):
                selected.update(search.trial_runs)
        return selected

    @property
    def chosen_runs(self) -> list[Run]:
        """In the grid's order."""
        selected = self.selected_runs
        return [run for run in self.grid.runs if selected is None or run in selected]

    def is_selected(self, task: Task) -> bool:
        return self.selected_runs is None or not self.selected_runs.isdisjoint(task.runs)

    def resources(self, task: Task) -> Resources:
        return self.site.resources(task, cpu_only=self.options.cpu)

    def stage_site(self, backend: Backend, stage: str) -> StageSite[Any]:
        if (key := (backend.name, stage)) not in self._stage_sites:
            self._stage_sites[key] = self.site.for_backend(*key, self.store.results)
        return self._stage_sites[key]

    def request(self, backend: Backend, task: Task) -> TaskRequest[Any]:
        site = self.stage_site(backend, task.stage.name)
        return TaskRequest(task, self.resources(task), site, partial(self._where_requested, task))

    def forget_tasks(self) -> None:
        """They are worked out again if they are needed."""
        vars(self).pop("selected_runs", None)
        self.grid.forget_tasks()

    def validate(self) -> None:
        """Raise every error that the grid and the options can still hold."""
        _ = self.selected_runs, self.grid.tasks

    @gc_paused()
    def inventory(
        self, *, ask_schedulers: bool = True, on_wait: Callable[[str], None] | None = None
    ) -> dict[str, ExecutionState]:
        self.validate()
        self.grid.hasher.save_cache()
        return take_inventory(self.store, ask_schedulers=ask_schedulers, on_wait=on_wait)

    @gc_paused()
    def plan(
        self, *, ask_schedulers: bool = True, on_wait: Callable[[str], None] | None = None
    ) -> Plan:
        return Plan(self.grid, self.inventory(ask_schedulers=ask_schedulers, on_wait=on_wait))
