"""The results folder as a whole: its executions, and the versions that they stand for."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from expgrid.store import files, markers
from expgrid.store.execution import OUTDATED, RETIRED, Execution
from expgrid.store.record_schema import FORMAT

_ACCEPTED = ".accepted"
_WITHDRAWN = ".withdrawn"


class Acceptance(NamedTuple):
    """The user's word that an execution also stands for another version."""

    path: str
    version: str
    definition: str
    execution: str
    inputs: dict[str, str] | None
    time: float


class Store:
    def __init__(self, results: str | os.PathLike[str]) -> None:
        self.results = os.fspath(results)
        self.private = f"{self.results}/.expgrid"
        """Bookkeeping that no result depends on."""
        self.module_grids = f"{self.private}/modules"
        """Copies of the grids that Snakemake modules were given."""
        self.scratch = f"{self.private}/scratch"
        """The folders of `expgrid run`, which are laid out like executions."""
        self.ticket_queues = f"{self.private}/queues"
        """Where tasks wait for a pack."""

    def execution(self, stage: str, execution_id: str) -> Execution:
        key = f"{stage}/{execution_id}"
        return Execution(f"{self.results}/store/{key}", key)

    def new_execution(self, stage: str, version: str) -> Execution:
        """A name only: the folder is made when the task is about to start."""
        return self.execution(stage, f"{version}-{os.urandom(4).hex()}")

    def new_scratch(self, stage: str) -> Execution:
        name = f"{stage}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
        return Execution(f"{self.scratch}/{name}")

    def scratches(self) -> list[Execution]:
        names = sorted(files.entries(self.scratch))
        return [Execution(f"{self.scratch}/{name}") for name in names if name[0] != "."]

    def stages(self) -> list[str]:
        names = files.entries(f"{self.results}/store")
        return sorted(name for name in names if not name.startswith("."))

    def names(self, stage: str) -> list[str]:
        """Of a stage's executions and acceptances."""
        names = files.entries(f"{self.results}/store/{stage}")
        return [name for name in names if "-" in name and name[0] != "."]

    def executions(self) -> Iterator[Execution]:
        for stage in self.stages():
            for name in sorted(self.names(stage)):
                if "." not in name:
                    yield self.execution(stage, name)

    def acceptances(self, stage: str) -> list[Acceptance]:
        found, names = [], {n.removesuffix(markers.TWIN) for n in self.names(stage) if "." in n}
        for name in sorted(names):
            if name.endswith(_ACCEPTED) and name + _WITHDRAWN not in names:
                path = f"{self.results}/store/{stage}/{name}"
                version, _, execution = name.removesuffix(_ACCEPTED).partition("-")
                content = files.read_json(path) or {}
                definition, inputs = content.get("definition", ""), content.get("inputs")
                when = content.get("time", 0)
                found.append(Acceptance(path, version, definition, execution, inputs, when))
        return found

    def retire(self, execution: Execution, version: str, *, is_outdated: bool = False) -> None:
        """One that was only accepted for this version stays good for its own."""
        if execution.id.startswith(f"{version}-"):
            execution.retire(is_outdated=is_outdated)
        else:
            markers.put(_acceptance_path(execution, version) + _WITHDRAWN)

    def accept(
        self, execution: Execution, version: str, definition: str, inputs: dict[str, str]
    ) -> None:
        path = _acceptance_path(execution, version)
        markers.remove(path + _WITHDRAWN)
        content = {
            "format": FORMAT,
            "definition": definition,
            "inputs": inputs,
            "time": time.time(),
        }
        markers.put(path, json.dumps(content, indent=1) + "\n")

    def add_missing_twins(self, retired: Iterable[Execution]) -> None:
        """For the markers of earlier releases, and where a purge has taken empty folders."""
        paths = [own.file(name) for own in retired for name in (RETIRED, OUTDATED)]
        for stage in self.stages():
            names = {name for name in self.names(stage) if "." in name}
            paths += [
                f"{self.results}/store/{stage}/{name}"
                for name in names
                if name.endswith((_ACCEPTED, _WITHDRAWN)) and name + markers.TWIN not in names
            ]
        for path in paths:
            with suppress(OSError):  # it may be another user's
                if not files.exists(path + markers.TWIN) and files.exists(path):
                    markers.add_twin(path)

    def grids(self) -> list[str]:
        """The grid files that have been launched into this folder."""
        folder = f"{self.results}/store/.grids"
        return sorted(
            name for e in files.entries(folder) if (name := files.read_json(f"{folder}/{e}"))
        )

    def register_grid(self, name: str) -> None:
        if name not in self.grids():
            os.makedirs(folder := f"{self.results}/store/.grids", exist_ok=True)
            files.write_json(f"{folder}/{os.urandom(8).hex()}.json", name)


def _acceptance_path(execution: Execution, version: str) -> str:
    return f"{os.path.dirname(execution.path)}/{version}-{execution.id}{_ACCEPTED}"
