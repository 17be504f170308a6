"""Choose the site, and work out the settings and resources that it gives a task."""

from __future__ import annotations

import socket
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from expgrid.backends.requests import StageSite
from expgrid.backends.section import BackendSettings
from expgrid.errors import UserError, suggest
from expgrid.grid.declaration import overlay
from expgrid.grid.load import Grid
from expgrid.grid.locations import Locations
from expgrid.grid.model import Resources
from expgrid.grid.tasks import Task
from expgrid.sites.model import Settings, Site, SiteFile, StageSettings
from expgrid.store.record_schema import PackSettings
from expgrid.yamlfile.document import Document, Location
from expgrid.yamlfile.fields import Section
from expgrid.yamlfile.pasted import pasted_characters
from expgrid.yamlfile.validate import validate

S = TypeVar("S", bound=Section)


@dataclass
class ChosenSite:
    name: str
    site: Site
    document: Document
    project: Path
    _by_stage: dict[str, StageSettings] = field(default_factory=dict)

    def settings(self, stage: str) -> StageSettings:
        if stage not in self._by_stage:
            common = {key: getattr(self.site, key) for key in Settings.model_fields}
            settings = StageSettings().model_copy(update=common)
            self._by_stage[stage] = _merged(settings, self.site.stages.get(stage, StageSettings()))
        return self._by_stage[stage]

    def for_backend(self, backend: str, stage: str, results: str = "") -> StageSite[Any]:
        settings = self.settings(stage)
        section, where = getattr(settings, backend, None), partial(self.where, stage, backend)
        return StageSite(section, settings.env, self.site.poll, str(self.project), results, where)

    def rule_resources(self, stage: str) -> dict[str, str]:
        sections = (s for _, s in self.settings(stage) if isinstance(s, BackendSettings))
        return {key: text for s in sections for key, text in s.rule_resources().items() if text}

    def resources(self, task: Task, *, cpu_only: bool = False) -> Resources:
        settings = self.settings(task.stage.name)
        resources = task.resources()
        if settings.resources.model_fields_set:
            resources = overlay(resources, settings.resources)
        if not resources.gpus:
            return resources
        update: dict[str, Any] = {
            key: share * resources.gpus
            for key, share in settings.per_gpu
            if share and getattr(resources, key) is None
        }
        if cpu_only:
            update["gpus"] = 0
        return resources.model_copy(update=update) if update else resources

    @property
    def has_job_limits(self) -> bool:
        return any(settings.max_jobs for settings in (self.site, *self.site.stages.values()))

    def job_limits(self, stage: str) -> dict[str, int | None]:
        """The `max_jobs` settings that a stage's tasks count against, as Snakemake resources."""
        own = self.site.stages.get(stage)
        return {
            "site_jobs": self.site.max_jobs,
            f"{stage.replace('-', '_')}_stage_jobs": own.max_jobs if own else None,
        }

    def pack(self, stage: str) -> PackSettings | None:
        if not (pack := self.settings(stage).pack) or not pack.time:
            return None
        own = self.site.stages.get(stage, StageSettings()).pack
        return {
            "time": pack.time,
            "gpus": pack.gpus,
            "cpus": pack.cpus,
            "mem": pack.mem,
            "jobs": pack.jobs,
            "scope": stage
            if (own and "jobs" in own.model_fields_set) or not self.site.pack
            else "",
        }

    def where(self, stage: str, *keys: str) -> str:
        """The file, line and path of a setting, for messages."""
        location: Location = (self.name, *keys)
        node: Any = self.site.stages.get(stage)
        for key in keys:
            node = getattr(node, key) if node and key in node.model_fields_set else None
        if node is not None:
            location = (self.name, "stages", stage, *keys)
        return self.document.where(location)

    def check(self, grid: Grid) -> list[str]:
        """Refuse settings that would change results; return warnings about the rest."""
        warnings = pasted_characters(self.document, (self.name,))
        for name in grid.stages:
            if (pack := self.settings(name).pack) and not pack.time:
                raise UserError(f"{self.where(name, 'pack')}: needs a time, as in {{time: 2h}}")
        for name, settings in self.site.stages.items():
            location = (self.name, "stages", name)
            if name not in grid.stages:
                # Not an error: one site file serves every grid of the project.
                problem = f"this grid has no such stage; {suggest(name, grid.stages)}"
                warnings.append(str(self.document.error(location, problem)))
            elif settings.resources.time and any(
                form.settings.on_timeout == "done" for form in grid.stages[name].in_use
            ):
                problem = "the time of an on_timeout: done stage decides its result"
                raise self.document.error(
                    (*location, "resources", "time"), f"{problem}; set it in the grid file"
                )
        return warnings


def choose_site(project: Path, requested: str | None = None) -> ChosenSite:
    locations = Locations.of(project)
    path = project / (file := locations.site_file(project))
    is_expected = locations.sites or path.exists()
    document = Document.read(path, file) if is_expected else Document(file, None, "")
    sites = validate(document, SiteFile)
    if requested is not None and requested not in (*sites, "default"):
        raise UserError(f'{file}: no site named "{requested}"; {suggest(requested, sites)}')
    host = socket.gethostname().lower()
    by_host = (
        name
        for name, site in sites.items()
        for pattern in site.hostnames
        if fnmatchcase(host, pattern.lower()) or fnmatchcase(host.split(".")[0], pattern.lower())
    )
    name = requested or next(by_host, "default")
    return ChosenSite(name, sites.get(name) or Site(), document, project)


def _merged(base: S, change: Section) -> S:
    update = {}
    for key in change.model_fields_set:
        old, new = getattr(base, key), getattr(change, key)
        if isinstance(old, Section) and new is not None:
            new = _merged(old, new)
        elif key == "env":
            new = old | new
        update[key] = new
    return base.model_copy(update=update)
