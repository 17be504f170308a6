"""`defaults`: parameters that stay out of the version while they have their first value.

Results from before a parameter existed are taken to have had the value that it was first given.
The results folder remembers that value, so no later edit can give them another.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import TypedDict, cast

from expgrid.errors import UserError
from expgrid.grid.default_options import without_options
from expgrid.grid.model import GridFile
from expgrid.grid.runs import value_text
from expgrid.grid.stages import CompiledStage
from expgrid.grid.tasks import Task
from expgrid.grid.template import placeholders
from expgrid.grid.values import Value
from expgrid.hook.kinds import digest_of
from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.folder import Store
from expgrid.store.spares import Spared
from expgrid.yamlfile.document import Document

_MOST_COMBINED = 5
_BEGUN, _DONE = 1, 2


class _Pin(TypedDict):
    name: str
    value: Value
    spelt_out_in: list[list[str]]
    """The sets of names, it among them, that some results have in their version after all."""


class Defaults:
    def __init__(self, file: GridFile, document: Document, store: Store) -> None:
        self._given, self._document, self._store = file.defaults, document, store
        self._folder = Spared(f"{store.results}/store/.defaults")
        self._passed: dict[CompiledStage, list[str]] = {}
        self._stored: dict[str, dict[str, list[Execution]]] = {}
        self._spelt_out: set[frozenset[str]] = set()
        self._spellings: dict[frozenset[str], list[frozenset[str]]] = {}

    @property
    def are_in_use(self) -> bool:
        return bool(self._first)

    def choose(self, team: Sequence[Task], assign_versions: Callable[[], None]) -> None:
        """Set what the versions leave out, and have them assigned.

        A parameter may have moved between `params` and `defaults`. Its results then stand.
        """
        at_first = {task: self._at_first_value(task) for task in team}
        names = frozenset[str]().union(*at_first.values())
        stored = self._by_version(team[0].stage.name)

        def assign_with(spelt: frozenset[str]) -> None:
            for task in team:
                task.omitted = frozenset(at_first[task] - spelt)
                task.withheld = self._withheld(task)
            assign_versions()

        def progress_with(spelt: frozenset[str]) -> int:
            assign_with(spelt)
            found = stored.get(team[0].version, ())
            return _DONE if any(own.is_done() for own in found) else _BEGUN * bool(found)

        best, most = names.difference(self._given), 0
        spellings = self._spellings_of(names) if stored else []
        for spelt in spellings if len(spellings) > 1 else ():
            if (progress := progress_with(spelt)) > most:
                best, most = spelt, progress
            if most == _DONE:
                break
        else:
            assign_with(best)
        self._spelt_out.add(best)

    def values(self, task: Task) -> dict[str, Value]:
        """Of the defaults that reach its command."""
        params = task.params(task.runs[0]) if self._given else {}
        return {name: params[name] for name in self._passed_by(task.stage) if name in self._given}

    def differ(self, task: Task, recorded: Mapping[str, Value]) -> bool:
        """Whether its defaults have other values than a result had."""
        values = self.values(task)
        return any(
            recorded.get(name, self._first[name]) != own for name, own in values.items()
        ) or (not recorded.items() <= task.params(task.runs[0]).items())

    def pin(self) -> None:
        """Call it before any result is made or shown with them."""
        for name, value in self._first.items():
            known = self._pins[name]["spelt_out_in"] if name in self._pins else []
            new = [
                sorted(own) for own in self._spelt_out if name in own and sorted(own) not in known
            ]
            if new or name not in self._pins:
                pin: _Pin = {"name": name, "value": value, "spelt_out_in": sorted(known + new)}
                entry = f"{digest_of(json.dumps([name, value]).encode())[:16]}.json"
                self._folder.write(entry, json.dumps(pin, indent=1).encode(), durable=True)
        if self._pins:
            self._folder.add_missing_spares()

    def news(self, stages: Sequence[CompiledStage], *, has_work: bool) -> Iterator[str]:
        for name, value in self._given.items():
            where, first = self._document.where(("defaults", name)), self._first[name]
            if first != value and has_work:
                kept = f"was {value_text(first)} at first, and earlier results keep that value"
                yield f"{where}: {kept}; runs with {value_text(value)} are made anew"
            elif name not in self._pins and self._store.stages():
                yield f"{where}: is new; earlier results count as having {value_text(value)}"
                for stage in dict.fromkeys(s.name for s in stages if _stays_in_version(s, name)):
                    remedy = f"pass it by {{args}}, --{name} {{{name}}} or {name}={{{name}}}"
                    yield f"  except in {stage}, whose command it changes; {remedy}"

    def _at_first_value(self, task: Task) -> set[str]:
        params = task.params(task.runs[0])
        names = (name for name in self._passed_by(task.stage) if name in params)
        return {name for name in names if params[name] == self._first[name]}

    def _withheld(self, task: Task) -> tuple[tuple[str, Value], ...]:
        return tuple(
            (name, self._first[name])
            for name, own in sorted(self.values(task).items())
            if own in (False, None) and own != self._first[name]
        )

    def _spellings_of(self, names: frozenset[str]) -> list[frozenset[str]]:
        """The largest first: a result that ran with a value beats one that is said to have."""
        if names not in self._spellings:
            known = [own for pin in self._pins.values() for own in pin["spelt_out_in"]]
            bases = {names.intersection(own) for own in (*known, (), names - self._given.keys())}
            new = sorted(names - self._pins.keys())
            found = {base.union(more) for base in bases for more in _subsets(new)}
            # Among many, the two usual ones go first, so that a large grid loads quickly.
            usual = {names, frozenset()} if len(new) > 2 else set()
            order = sorted(found, key=lambda own: (own not in usual, -len(own), sorted(own)))
            self._spellings[names] = order
        return self._spellings[names]

    @cached_property
    def _first(self) -> dict[str, Value]:
        return self._given | {name: pin["value"] for name, pin in self._pins.items()}

    @cached_property
    def _pins(self) -> dict[str, _Pin]:
        found: dict[str, dict[str, _Pin]] = {}
        for entry in self._folder.entries():
            pin, (path, spare) = self._folder.read_json(entry), self._folder.paths(entry)
            path = os.path.relpath(path if files.exists(path) else spare)
            if not (isinstance(pin, dict) and pin.keys() >= _Pin.__required_keys__):
                remedy = "restore it, or delete it if your defaults have their first values"
                raise UserError(f"{path}: is damaged; {remedy}")
            found.setdefault(pin["name"], {})[path] = cast(_Pin, pin)
        for name, pins in found.items():
            if len(pins) > 1 and name in self._given:
                listed = " and ".join(f"{value_text(p['value'])} ({at})" for at, p in pins.items())
                problem = f"merged results were made with different first values, {listed}"
                remedy = "move it to params, which runs them again, or undo the merge"
                raise self._document.error(("defaults", name), f"{problem}; {remedy}")
        return {name: pin for name, own in found.items() for pin in own.values() if len(own) == 1}

    def _passed_by(self, stage: CompiledStage) -> list[str]:
        if stage not in self._passed:
            slots = [slot for slot in stage.placeholders() if slot.kind in ("args", "param")]
            self._passed[stage] = [
                name
                for name in self._first
                if any(s.kind == "args" or s.key == name for s in slots)
            ]
        return self._passed[stage]

    def _by_version(self, stage: str) -> dict[str, list[Execution]]:
        if stage not in self._stored:
            index = self._stored.setdefault(stage, {})
            for name in self._store.names(stage):  # an acceptance's name ends in its execution's
                version, _, rest = name.partition("-")
                execution = self._store.execution(
                    stage, rest.partition(".")[0] if "." in name else name
                )
                index.setdefault(version, []).append(execution)
        return self._stored[stage]


def _subsets(names: list[str]) -> Iterator[tuple[str, ...]]:
    for size in range(len(names) + 1):
        if len(names) <= _MOST_COMBINED or not 1 < size < len(names) - 1:
            yield from combinations(names, size)


def _stays_in_version(stage: CompiledStage, name: str) -> bool:
    command, env = without_options(stage, frozenset([name]))
    slots = (slot for template in (command, *env.values()) for slot in placeholders(template))
    return any(slot.kind == "param" and slot.key == name for slot in slots)
