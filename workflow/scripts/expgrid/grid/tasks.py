"""Tasks: which runs share one, which it needs, and what its placeholders stand for."""

from __future__ import annotations

import glob
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from expgrid.grid import arguments
from expgrid.grid.declaration import overlay
from expgrid.grid.model import GridFile, Resources
from expgrid.grid.runs import TRIAL, Run, join_name
from expgrid.grid.stage_forms import StageForms
from expgrid.grid.stage_names import COORDINATES
from expgrid.grid.stages import CompiledStage
from expgrid.grid.template import Placeholder, PlaceholderError, Template
from expgrid.grid.values import Value
from expgrid.yamlfile.document import Document


@dataclass(slots=True, eq=False)
class Task:
    stage: CompiledStage
    name: str
    runs: list[Run]
    file: GridFile
    needs: dict[str, list[Task]] = field(default_factory=dict)
    copy: int | None = None
    """Set for a worker, as are its trainers."""
    trainers: Sequence[Task] = ()
    team: Sequence[Task] = ()
    """The trainers and then the workers that must run together, itself included."""
    # Set by `grid.versions`.
    inputs: dict[str, str] = field(default_factory=dict)
    """The digest of each input pattern."""
    excluded: tuple[str, ...] = ()
    """The patterns that are left out of those."""
    omitted: frozenset[str] = frozenset()
    """The parameters that its version leaves out, since they have their default."""
    withheld: tuple[tuple[str, Value], ...] = ()
    """Those that {args} may leave out, being false or null, each with its other first value."""
    definition: str = ""
    """The fingerprint of the task itself, without the versions of what it needs."""
    version: str = ""
    is_undecided: bool = False
    """It only shows what is to come, once a search has chosen its values. It never runs."""

    def __str__(self) -> str:
        return f"{self.stage.name}/{self.name}"

    @property
    def is_trial(self) -> bool:
        """Trials come first among the runs of a task that they share with others."""
        return self.runs[-1].is_trial

    @property
    def tuned(self) -> dict[str, Value] | None:
        """The values that a search has given it."""
        role = self.runs[0].role
        return role.values if role and "experiment" in self.stage.per else None

    def named(self, stage: str) -> Sequence[Task]:
        """The tasks that {stage} stands for."""
        return self.needs.get(stage) or self.trainers

    def overrides(self) -> list[int]:
        return sorted({index for run in self.runs for index in run.overrides})

    def resources(self) -> Resources:
        resources = self.stage.settings.resources
        for index in self.overrides():
            if change := self.file.overrides[index].resources.get(self.stage.name):
                resources = overlay(resources, change)
        return resources

    def params(self, run: Run) -> dict[str, Value]:
        own = self.stage.settings.params
        if not own:
            return run.params
        params = run.params | own
        for index in run.overrides:
            changes = self.file.overrides[index].params
            params.update((key, changes[key]) for key in changes.keys() & own.keys())
        return params

    def words(self, slot: Placeholder) -> list[str]:
        """The value of any placeholder that does not depend on where the task runs."""
        if slot.kind == "upstream":
            return [word for task in self.named(slot.stage) for word in task.offered(slot)]
        return self._agreed(slot, slot.kind)

    def hashed_words(self, slot: Placeholder) -> list[str]:
        """Its words as the version has them."""
        words = self.words(slot)
        if slot.kind == "args":
            params, passed = self.params(self.runs[0]), partial(arguments.argument_words, slot)
            words = passed({key: own for key, own in params.items() if key not in self.omitted})
            # Without a mark, these would hash like their default, which is left out too.
            words += [
                f"\0{name}"
                for name, first in self.withheld
                if passed({name: first}) and not passed({name: params[name]})
            ]
        return words

    def offered(self, slot: Placeholder) -> list[str]:
        """This task's part of a later stage's {stage.key}."""
        is_coordinate = slot.key in COORDINATES or slot.key in self.runs[0].axes
        kind = slot.key if slot.key in ("run", "seed") else "param"
        return [" ".join(self._agreed(slot, "coordinate" if is_coordinate else kind))]

    def paths(self, templates: list[Template]) -> list[str]:
        """Glob patterns in which values match only themselves. A list gives one per item."""
        patterns = []
        for template in templates:
            texts = [""]
            for part in template:
                choices = [part] if isinstance(part, str) else self.words(part)
                if isinstance(part, Placeholder) and part.mode != "raw":
                    choices = [glob.escape(choice) for choice in choices]
                texts = [text + choice for text in texts for choice in choices]
            patterns += texts
        return patterns

    def _agreed(self, slot: Placeholder, kind: str) -> list[str]:
        first = self.runs[0]
        words = self._words_for(first, slot, kind)
        is_fixed = kind == "run" or (kind == "coordinate" and slot.key in self.stage.per)
        if len(self.runs) > 1 and not is_fixed:
            for run in self.runs:
                if self._words_for(run, slot, kind) != words:
                    coordinate = self._difference(first, run)
                    raise PlaceholderError(
                        slot,
                        f"differs between {first.name} and {run.name}, which share {self}; "
                        f'add "{coordinate}" to the per of {self.stage.name}, or name only '
                        "values that they have in common",
                    )
        return words

    def _words_for(self, run: Run, slot: Placeholder, kind: str) -> list[str]:
        key = slot.key
        if kind == "run":
            return [self.name]
        if kind == "copy":
            return [str(self.copy)]
        if kind == "coordinate":
            return [run.axes[key] if key in run.axes else str(getattr(run, key))]
        params = self.params(run)
        if kind == "args":
            return arguments.argument_words(slot, params)
        if key in params:
            if slot.mode == "hydra":
                return [arguments.hydra_value(params[key])]
            return arguments.value_words(params[key])
        if kind == "seed":
            return [str(run.replica)]
        remedy = "give it a default under the top-level params"
        raise PlaceholderError(slot, f'{run.name} has no parameter "{key}"; {remedy}')

    @staticmethod
    def _difference(first: Run, second: Run) -> str:
        if first.variant != second.variant:
            return "experiment"
        axes = [axis for axis in first.axes if first.axes[axis] != second.axes[axis]]
        return axes[0] if axes else "replica"


def build_tasks(
    file: GridFile, document: Document, stages: dict[str, StageForms], runs: list[Run]
) -> list[Task]:
    """Every task, stage by stage, each stage's in grid order."""
    tasks: list[Task] = []
    tasks_of_run: dict[str, dict[Run, list[Task]]] = {}

    def sharing_runs(task: Task, stage: str) -> list[Task]:
        index = tasks_of_run[stage]
        if len(task.runs) == 1:
            return index.get(task.runs[0], [])
        return list(dict.fromkeys(other for run in task.runs for other in index.get(run, ())))

    for name, forms in stages.items():
        index = tasks_of_run.setdefault(name, {})
        own = [run for run in runs if _reaches(run, name)] if file.tunes else runs
        for task in _group(file, document, forms, own):
            stage = task.stage
            task.needs = {need: sharing_runs(task, need) for need in stage.needs}
            if not all(task.needs.values()):
                _refuse_gathering_nothing(task, document)
            role = task.runs[0].role
            if role and role.previous and stage.continues_rungs and not stage.settings.during:
                task.needs[name] = index[role.previous]
            copies = [task]
            if trainer := stage.settings.during:
                task.trainers = sharing_runs(task, trainer)
                numbers = range(stage.settings.copies)
                copies = [
                    replace(task, name=f"{task.name}.{n}", copy=n, inputs={}) for n in numbers
                ]
                _join_team(copies)
            for run in task.runs:
                index[run] = copies
            tasks += copies
    return tasks


def _reaches(run: Run, stage: str) -> bool:
    return not (run.role and run.role.stages) or stage in run.role.stages


def _join_team(workers: list[Task]) -> None:
    trainers = workers[0].trainers
    members = dict.fromkeys(member for trainer in trainers for member in trainer.team or [trainer])
    team = sorted([*members, *workers], key=lambda member: member.copy is not None)
    for member in team:
        member.team = team


def _group(file: GridFile, document: Document, stage: StageForms, runs: list[Run]) -> list[Task]:
    if not stage.own and len(stage.common.per) == len(file.axes) + 2:
        return [Task(stage.common, run.name, [run], file) for run in runs]
    groups: dict[tuple[CompiledStage, tuple[str, ...]], list[Run]] = {}
    for run in runs:
        if form := stage.of(run.experiment):
            replica = TRIAL if run.role and run.is_trial else str(run.replica)
            values = run.axes | {"experiment": run.variant, "replica": replica}
            groups.setdefault((form, tuple([values[word] for word in form.per])), []).append(run)
    tasks: dict[str, Task] = {}
    for (form, point), members in groups.items():
        owner = [] if form.experiment is None or "experiment" in form.per else [form.experiment]
        task = Task(form, join_name([*owner, *point] or ["all"]), members, file)
        if tasks.setdefault(task.name.casefold(), task) is not task:
            problem = f'two tasks are both named "{task.name}"; rename one of the values'
            raise document.error(form.location("per"), problem)
    return list(tasks.values())


def _refuse_gathering_nothing(task: Task, document: Document) -> None:
    for slot in task.stage.placeholders():
        if task.needs.get(slot.stage) == []:
            experiment, name = task.runs[0].experiment, task.stage.name
            problem = f"{slot} is empty for {task}, whose experiments all skip {slot.stage}"
            remedy = f"set experiments.{experiment}.stages.{name}.skip as well"
            location = task.stage.location(*task.stage.keys_holding(slot))
            raise document.error(location, f"{problem}; {remedy}", quoting=str(slot))
