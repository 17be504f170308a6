"""Tasks: which runs share one, which it needs, and what its placeholders stand for."""

from __future__ import annotations

import glob
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from expgrid.grid import arguments
from expgrid.grid.model import GridFile, Resources, Value
from expgrid.grid.runs import Run, join_name
from expgrid.grid.stages import COORDINATES, CompiledStage
from expgrid.grid.template import Placeholder, Template
from expgrid.yamlfile.document import Document


class PlaceholderError(Exception):
    def __init__(self, slot: Placeholder, problem: str) -> None:
        super().__init__(f"{slot}: {problem}")
        self.slot = slot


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
    withheld: tuple[str, ...] = ()
    """Those that {args} leaves out, being false, though their default is not."""
    definition: str = ""
    """The fingerprint of the task itself, without the versions of what it needs."""
    version: str = ""

    def __str__(self) -> str:
        return f"{self.stage.name}/{self.name}"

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
            params = self.params(self.runs[0]).items()
            words = _argument_words(slot, {k: v for k, v in params if k not in self.omitted})
            words += [f"\0{name}" for name in self.withheld if slot.mode is None]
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
            return _argument_words(slot, params)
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


def _argument_words(slot: Placeholder, params: dict[str, Value]) -> list[str]:
    return (arguments.hydra_words if slot.mode == "hydra" else arguments.option_words)(params)


def overlay(base: Resources, change: Resources) -> Resources:
    return base.model_copy(update={key: getattr(change, key) for key in change.model_fields_set})


def build_tasks(
    file: GridFile, document: Document, stages: dict[str, CompiledStage], runs: list[Run]
) -> list[Task]:
    """Every task, stage by stage, each stage's in grid order."""
    tasks: list[Task] = []
    tasks_of_run: dict[str, dict[Run, list[Task]]] = {}

    def sharing_runs(task: Task, stage: str) -> list[Task]:
        if len(task.runs) == 1:
            return tasks_of_run[stage][task.runs[0]]
        return list(dict.fromkeys(other for run in task.runs for other in tasks_of_run[stage][run]))

    for stage in stages.values():
        tasks_of_run[stage.name] = index = {}
        for task in _group(file, document, stage, runs):
            task.needs = {need: sharing_runs(task, need) for need in stage.needs}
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


def _join_team(workers: list[Task]) -> None:
    trainers = workers[0].trainers
    members = dict.fromkeys(member for trainer in trainers for member in trainer.team or [trainer])
    team = sorted([*members, *workers], key=lambda member: member.copy is not None)
    for member in team:
        member.team = team


def _group(file: GridFile, document: Document, stage: CompiledStage, runs: list[Run]) -> list[Task]:
    if len(stage.per) == len(file.axes) + 2:
        return [Task(stage, run.name, [run], file) for run in runs]
    groups: dict[tuple[str, ...], list[Run]] = {}
    for run in runs:
        values = run.axes | {"experiment": run.variant, "replica": str(run.replica)}
        groups.setdefault(tuple([values[word] for word in stage.per]), []).append(run)
    tasks: dict[str, Task] = {}
    for point, members in groups.items():
        task = Task(stage, join_name(point) if point else "all", members, file)
        if tasks.setdefault(task.name.casefold(), task) is not task:
            problem = f'two tasks are both named "{task.name}"; rename one of the values'
            raise document.error(("stages", stage.name, "per"), problem)
    return list(tasks.values())
