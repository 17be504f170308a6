"""`defaults`: parameters that stay out of the version while they have their first value.

Results from before a parameter existed are taken to have had the value that it was first given.
The results folder remembers that value, so no later edit can give them another.
"""

from __future__ import annotations

import json
import os
from functools import cached_property

from expgrid.grid.model import GridFile, Value
from expgrid.grid.runs import value_text
from expgrid.grid.stages import CompiledStage
from expgrid.grid.tasks import Task
from expgrid.grid.versions import assign_version
from expgrid.hook.kinds import digest_of
from expgrid.store import files
from expgrid.store.folder import Store
from expgrid.yamlfile.document import Document


class Defaults:
    def __init__(self, file: GridFile, document: Document, store: Store) -> None:
        self._given, self._document, self._store = file.defaults, document, store
        self._folder = f"{store.results}/store/.defaults"
        self._passed: dict[CompiledStage, list[str]] = {}
        self._stored: dict[str, set[str]] = {}

    def assign_version(self, task: Task) -> None:
        """A result that has a default spelt out in its version, from before it was one, stands."""
        params = task.params(task.runs[0])
        names = [name for name in self._passed_by(task.stage) if params[name] == self._first[name]]
        choices = [frozenset(names)]
        if names and not task.team and self._versions(task.stage.name):
            choices += [frozenset(), *(choices[0] - {name} for name in names)]
        for task.omitted in dict.fromkeys(choices):
            assign_version(task)
            if len(choices) == 1 or task.version in self._versions(task.stage.name):
                return
        task.omitted = choices[0]
        assign_version(task)

    def pin(self) -> None:
        """Call it before any result is made or shown with them."""
        for name in self._given.keys() - self._pinned.keys():
            text = json.dumps({"name": name, "value": self._given[name]})
            os.makedirs(self._folder, exist_ok=True)
            path = f"{self._folder}/{digest_of(text.encode())[:16]}.json"
            files.write_text(path, f"{text}\n", durable=True)

    def changes(self) -> list[str]:
        return [
            f"{self._document.where(('defaults', name))}: was {value_text(first)} at first, and "
            f"earlier results keep that value; runs with {value_text(value)} are made anew"
            for name, value in self._given.items()
            if (first := self._first[name]) != value
        ]

    @cached_property
    def _first(self) -> dict[str, Value]:
        return self._given | self._pinned

    @cached_property
    def _pinned(self) -> dict[str, Value]:
        found: dict[str, dict[str, Value]] = {}
        for entry in sorted(files.entries(self._folder)):
            pin = files.read_json(path := f"{self._folder}/{entry}")
            if isinstance(pin, dict) and pin.get("name") in self._given:
                found.setdefault(pin["name"], {})[os.path.relpath(path)] = pin["value"]
        for name, values in found.items():
            if len(values) > 1:
                listed = " and ".join(f"{value_text(v)} ({path})" for path, v in values.items())
                problem = f"merged results were made with different first values, {listed}"
                remedy = "move it to params, which runs them again, or undo the merge"
                raise self._document.error(("defaults", name), f"{problem}; {remedy}")
        return {name: next(iter(values.values())) for name, values in found.items()}

    def _passed_by(self, stage: CompiledStage) -> list[str]:
        if stage not in self._passed:
            slots = [slot for slot in stage.placeholders() if slot.kind in ("args", "param")]
            self._passed[stage] = [
                name
                for name in self._given
                if any(s.kind == "args" or s.key == name for s in slots)
            ]
        return self._passed[stage]

    def _versions(self, stage: str) -> set[str]:
        if stage not in self._stored:
            self._stored[stage] = {name.partition("-")[0] for name in self._store.names(stage)}
        return self._stored[stage]
