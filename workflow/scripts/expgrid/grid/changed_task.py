"""A task with other values for some of its parameters, as `expgrid run --set` gives them."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import fields

from expgrid.errors import UserError, suggest
from expgrid.grid.arguments import value_words
from expgrid.grid.model import Experiment
from expgrid.grid.runs import Run
from expgrid.grid.tasks import Task
from expgrid.grid.template import Placeholder, PlaceholderError
from expgrid.grid.values import Value
from expgrid.grid.versions import assign_version
from expgrid.yamlfile.document import Document
from expgrid.yamlfile.validate import validate


class ChangedTask(Task):
    """It keeps the version of the original, so nothing may be stored under that version."""

    def __init__(self, task: Task, assignments: Sequence[str]) -> None:
        super().__init__(**{f.name: getattr(task, f.name) for f in fields(task) if f.init})
        self._changes = dict(_read(task, assignment) for assignment in assignments)
        try:
            assign_version(copy(self))  # refuses a value that cannot stand in its place
        except PlaceholderError as error:
            raise UserError(f"--set: {error}") from None

    def params(self, run: Run) -> dict[str, Value]:
        params = super().params(run)
        return {key: self._changes.get(key, value) for key, value in params.items()}

    def words(self, slot: Placeholder) -> list[str]:
        if slot.kind == "seed" and "seed" in self._changes:  # which need not be a parameter
            return value_words(self._changes["seed"])
        return super().words(slot)


def _read(task: Task, assignment: str) -> tuple[str, Value]:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise UserError(f'--set: "{assignment}" is not KEY=VALUE; write it like lr=0.1')
    if problem := _fault_of_key(task, key):
        raise UserError(f"--set {key}: {problem}")
    if text not in ("true", "false", "null", "") and text[0] not in "[\"'":
        return key, text  # a # or a colon in it was not typed as YAML
    document = Document.parse(text, f"--set {key}")
    try:
        as_in_a_grid = Document(document.name, {"params": {key: document.data}}, text)
        return key, validate(as_in_a_grid, Experiment).params[key]
    except UserError:
        raise UserError(f"--set {key}: write one value, or a list of them like [1, 2]") from None


def _fault_of_key(task: Task, key: str) -> str | None:
    params, slots = task.params(task.runs[0]), list(task.stage.placeholders(with_outputs=False))
    reaching = {slot.key for slot in slots if slot.kind in ("param", "seed")}
    if any(slot.kind == "args" for slot in slots):
        reaching.update(params)
    if key in reaching:
        return None
    if key in params:
        return f"the command of {task.stage.name} does not use it; set it for a stage that does"
    if key in (*task.runs[0].axes, "experiment", "replica"):
        return "is part of a task's name; run the task that has that value"
    if not reaching:
        return f"the command of {task.stage.name} uses no parameter; add {{args}} to it"
    return f"{task} has no such parameter; {suggest(key, sorted(reaching))}"
