"""Load a grid file: validate it, expand it, and give every task its version."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from expgrid.errors import UserError
from expgrid.gc_pause import gc_paused
from expgrid.grid import checks
from expgrid.grid.defaults import Defaults
from expgrid.grid.locations import DEFAULT_GRID, LOCATIONS_FILE, Locations, enclosing_project
from expgrid.grid.model import CodePolicy, GridFile
from expgrid.grid.runs import Run, expand_runs
from expgrid.grid.search.draws import Draws
from expgrid.grid.search.rules import check_searches
from expgrid.grid.search.scores import Scores
from expgrid.grid.search.searches import Searches
from expgrid.grid.size import refuse_oversized
from expgrid.grid.stage_forms import compile_stages
from expgrid.grid.stages import CompiledStage
from expgrid.grid.tasks import Task, build_tasks
from expgrid.grid.template import PlaceholderError
from expgrid.grid.versions import assign_version, join_versions
from expgrid.store import files
from expgrid.store.folder import Store
from expgrid.store.inputs import InputHasher, MissingInput
from expgrid.store.recorded_inputs import RecordedInputs
from expgrid.yamlfile.document import Document
from expgrid.yamlfile.validate import validate


@dataclass(frozen=True)
class Source:
    """Where a grid comes from."""

    project: Path
    path: Path
    given: Document | None = field(default=None, compare=False)
    """A grid that was never a file. `path` is then for a copy, which `expgrid` commands read."""

    @classmethod
    def find(
        cls, configfile: str | os.PathLike[str] | None, folder: str | os.PathLike[str] = "."
    ) -> Source:
        project = Path(os.path.realpath(os.path.expanduser(folder)))
        name = configfile or Locations.of(project).grid
        if configfile is None and not (project / name).exists():
            if name == DEFAULT_GRID and (root := enclosing_project(project)):
                remedy = f"first go there: cd {shlex.quote(os.path.relpath(root))}"
                raise UserError(f"this is a subfolder of the project {root}; {remedy}")
            remedy = "go to the project folder, pass --configfile FILE, or run: expgrid init"
            if name != DEFAULT_GRID:
                remedy = f"{LOCATIONS_FILE} names it; to use another: expgrid init --grid FILE"
            raise UserError(f"{name}: not found; {remedy}")
        return cls(project, Path(os.path.abspath(project / os.path.expanduser(name))))

    @property
    def name(self) -> str:
        is_inside = self.path.is_relative_to(self.project)
        return str(self.path.relative_to(self.project) if is_inside else self.path)

    def read(self) -> Document:
        return self.given or Document.read(self.path, self.name)

    def save(self) -> None:
        if self.given:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            files.write_text(str(self.path), self.given.text)

    def results(self, typed: str | None) -> Path:
        """`typed` is what the grid says, if anything."""
        typed = Locations.of(self.project).results if typed is None else typed
        return Path(os.path.abspath(self.project / os.path.expanduser(typed)))


class Grid:
    """Runs and tasks are worked out on first use, since versions may read large inputs."""

    def __init__(self, source: Source, *, is_for_reading: bool = False) -> None:
        """For reading results, files that are not here count as what the records last saw."""
        self.source, self.is_for_reading = source, is_for_reading
        self.document = source.read()
        self.file = validate(self.document, GridFile)
        self.stages = compile_stages(self.file, self.document)
        checks.check_design(self.file, self.document, self.stages)
        check_searches(self.file, self.document, self.stages)
        names_results = "results" in self.file.model_fields_set
        self.results = source.results(self.file.results if names_results else None)
        is_shared = source.project.is_relative_to(self.results.resolve()) or self.results.is_file()
        if is_shared or re.search(r"[{}<>]|\$\w", self.file.results):
            problem = "must be a folder of its own, with no placeholder or variable, like results"
            raise self.document.error(("results",), problem)
        self.hasher = InputHasher(str(source.project), str(self.results))
        self.defaults = Defaults(self.file, self.document, Store(self.results))
        self.absent_inputs = RecordedInputs(Store(self.results))
        self._draws, self.scores = Draws(Store(self.results)), Scores(Store(self.results))

    def on_code_change(self, stage: CompiledStage) -> CodePolicy:
        return stage.settings.on_code_change or self.file.on_code_change

    def pin(self) -> None:
        """Write into the results folder what later readings need to give these same versions."""
        self.defaults.pin()
        self.hasher.record_code()
        if self.file.tunes:
            self._draws.pin()
            self.scores.pin()

    def forget_tasks(self) -> None:
        for cached in ("searches", "runs", "trials", "tasks"):
            vars(self).pop(cached, None)

    @cached_property
    @gc_paused()
    def searches(self) -> Searches:
        refuse_oversized(self.file, self.document, self.stages)
        searches = Searches(self.file, self.document, self.stages, self._draws, self.scores)
        if self.file.tunes:
            searches.expand(self._make_tasks)
        return searches

    @cached_property
    def runs(self) -> list[Run]:
        """Those that tables show: a search's finals, and never its trials."""
        searched = [run for run in self.searches.runs if not run.is_trial]
        return searched or expand_runs(self.file, self.document)

    @cached_property
    def trials(self) -> list[Run]:
        return [run for run in self.searches.runs if run.is_trial]

    @cached_property
    @gc_paused()
    def tasks(self) -> list[Task]:
        return self.searches.tasks or self._make_tasks(self.runs)

    def _make_tasks(self, runs: list[Run]) -> list[Task]:
        tasks = build_tasks(self.file, self.document, self.stages, runs)
        has_defaults = self.defaults.are_in_use
        for task in tasks:
            if not task.version:
                # What any member needs comes in a stage before the trainers'.
                team = task.team or [task]
                if has_defaults:
                    self.defaults.choose(team, partial(self._assign_versions, team))
                else:
                    self._assign_versions(team)
        checks.check_shared_metrics(self.stages, tasks, self.document)
        return tasks

    def _assign_versions(self, team: Sequence[Task]) -> None:
        for task in team:
            try:
                if not task.version:
                    checks.check_time(task, self.document)
                    self._hash_inputs(task)
                    task.paths(task.stage.varying_outputs)
                assign_version(task)
            except PlaceholderError as error:
                keys = task.stage.keys_holding(error.slot)
                location = task.stage.location(*keys)[: -len(keys)]
                raise self.document.error(location, str(error), quoting=str(error.slot)) from None
        if team[0].team:
            join_versions(team)

    def _hash_inputs(self, task: Task) -> None:
        listed = []
        for index, template in enumerate(task.stage.inputs):
            for typed in task.paths([template]):
                # A file whose name begins with ! has always been an input like any other.
                if str(template[0])[:1] == "!" and not (self.source.project / typed).exists():
                    task.excluded += (self._exclusion(typed[1:]),)
                else:
                    listed.append((index, typed))
        location = task.stage.location("inputs")
        if task.excluded and not listed:
            raise self.document.error(location, "only leaves files out; list a folder as well")
        for index, typed in listed:
            try:
                pattern, digest = self._identify(typed, task.excluded)
            except MissingInput as error:
                raise self.document.error((*location, index), str(error)) from None
            task.inputs[pattern] = digest

    def _identify(self, typed: str, excluded: tuple[str, ...]) -> tuple[str, str]:
        """The input's pattern and digest."""
        if not self.is_for_reading:
            return self.hasher.identify(typed, excluded)[:2]
        if (pattern := self.hasher.relative(typed), excluded) not in self.absent_inputs:
            with suppress(MissingInput):
                return self.hasher.identify(typed, excluded)[:2]
        return pattern, self.absent_inputs.digest(pattern, excluded)

    def _exclusion(self, typed: str) -> str:
        pattern = self.hasher.relative(typed.strip())
        is_anchored = "/" in typed.rstrip("/") and "/" not in pattern
        return f"./{pattern}" if is_anchored else pattern
