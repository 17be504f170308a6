"""A project as one command sees it: its grid, its site, its results and the --config options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

from expgrid.errors import UserError, suggest
from expgrid.gc_pause import gc_paused
from expgrid.grid.load import Grid, Source
from expgrid.grid.model import GridFile, Resources
from expgrid.grid.runs import Run
from expgrid.grid.tasks import Task
from expgrid.plan.inventory import Stored, take_inventory
from expgrid.plan.jobs import Plan
from expgrid.plan.selection import select_runs
from expgrid.sites.load import choose_site
from expgrid.store.folder import Store
from expgrid.yamlfile.document import Location

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Options:
    select: str | None = None
    site: str | None = None
    cpu: bool = False
    after: str | None = None

    @classmethod
    def parse(cls, config: Mapping[str, object]) -> Options:
        known = [option.name for option in fields(cls)]
        texts = {}
        for key, value in config.items():
            if key not in known:
                is_grid_key = key in GridFile.model_fields
                remedy = "set it in the grid file" if is_grid_key else suggest(key, known)
                raise UserError(f'--config: unknown key "{key}"; {remedy}')
            if value is None or value == "":
                raise UserError(f"--config {key}: has no value; give one or leave it out")
            texts[key] = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        if (cpu := _BOOLEANS.get(texts.pop("cpu", "false").lower())) is None:
            raise UserError(f'--config cpu: found "{config["cpu"]}"; write true or false')
        return cls(cpu=cpu, **texts)


class Project:
    def __init__(self, source: Source, options: Options) -> None:
        self.options = options
        self.grid = Grid(source)
        self.root = source.project
        self.site = choose_site(source.project, options.site)
        self.warnings = self.site.check(self.grid)
        self.store = Store(self.grid.results)

    @cached_property
    def selected_runs(self) -> set[Run] | None:
        """None for the whole grid."""
        select = self.options.select
        return None if select is None else select_runs(self.grid.runs, select)

    def is_selected(self, task: Task) -> bool:
        return self.selected_runs is None or not self.selected_runs.isdisjoint(task.runs)

    def resources(self, task: Task) -> Resources:
        return self.site.resources(task, cpu_only=self.options.cpu)

    def where_requested(self, task: Task, key: str) -> str:
        """The file, line and path of the setting that gives a task one of its resources."""
        stage = task.stage.name
        if key in self.site.settings(stage).resources.model_fields_set:
            return self.site.where(stage, "resources", key)
        location: Location = ("stages", stage, "resources", key)
        for index in task.overrides():
            change = self.grid.file.overrides[index].resources.get(stage)
            if change and key in change.model_fields_set:
                location = ("overrides", index, "resources", stage, key)
        return self.grid.document.where(location)

    def origins(self, task: Task, backend: str) -> dict[str, str]:
        """Where each of a task's resources, and each of its back end's settings, was set."""
        stage = task.stage.name
        settings, declared = self.site.settings(stage), task.resources().model_fields_set
        found = {
            key: self.site.where(stage, "per_gpu", key) for key in settings.per_gpu.model_fields_set
        }
        for key in (
            section.model_fields_set if (section := getattr(settings, backend, None)) else ()
        ):
            found[key] = self.site.where(stage, backend, key)
        for key in declared | settings.resources.model_fields_set:
            found[key] = self.where_requested(task, key)
        return found

    def validate(self) -> None:
        """Raise every error that the grid and the options can still hold."""
        _ = self.selected_runs, self.grid.tasks

    @gc_paused()
    def plan(
        self, *, ask_schedulers: bool = True, earlier: Mapping[str, Stored] | None = None
    ) -> Plan:
        self.validate()
        self.grid.hasher.save_cache()
        inventory = take_inventory(self.store, ask_schedulers=ask_schedulers, earlier=earlier)
        return Plan(self.grid, inventory)
