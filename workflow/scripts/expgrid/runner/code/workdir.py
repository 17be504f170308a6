"""The folder in which a snapshot's task runs: copies of the code, and links to everything else.

Each attempt has its own, so that no command can alter another's code. It lies two levels below
the execution's `work`, among links to the project's neighbours, so that ../data leads somewhere.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import TypedDict

from expgrid.hook.kinds import CODE
from expgrid.hook.layout import folders_above, is_within
from expgrid.store import files, tree
from expgrid.store.code_archive import CodeArchive, Snapshot
from expgrid.store.execution import Execution
from expgrid.store.inputs import is_by_product
from expgrid.store.record_schema import TaskFile

LEDGER = "work.json"
_MOST_NEIGHBOURS = 200


class SnapshotGone(Exception):
    pass


class Ledger(TypedDict):
    """What a working folder began with. It exists from when that is whole until it is emptied."""

    project: str
    snapshot: str
    linked: dict[str, list[int] | None]
    """The signature of what each link leads to, by absolute path."""


def workdir_of(execution: Execution, task: TaskFile) -> str:
    project = task["project"]
    return copy_of(execution, project) if task.get("snapshot") else project


def copy_of(execution: Execution, project: str) -> str:
    return os.path.normpath(f"{execution.work}/{os.path.relpath(project, top_of(project))}")


def top_of(project: str) -> str:
    """The folder for which `work` stands."""
    return os.path.dirname(os.path.dirname(project))


def signature(path: str) -> list[int] | None:
    with suppress(OSError):
        info = os.lstat(path)
        return [info.st_ino, info.st_size, info.st_mtime_ns]
    return None


def written_by(executions: Iterable[Execution], archive: CodeArchive) -> set[str]:
    attempts = (a for e in executions if (record := e.record()) for a in record["history"])
    uses = map(archive.use, {use_id for attempt in attempts for use_id in attempt.get("wrote", ())})
    return {name for use in uses if use for name in use.get("wrote", ())}


def revive_paths(execution: Execution, project: str) -> None:
    """A finished task may have saved absolute paths that lead through its working folder."""
    record = execution.record()
    if record and record["state"] == "done" and any("snapshot" in a for a in record["history"]):
        with suppress(OSError):
            os.symlink(top_of(project), execution.work)


class Builder:
    def __init__(self, execution: Execution, task: TaskFile, mounts: Collection[str]) -> None:
        """`mounts` are the paths at which a container is given other files than ours."""
        self._execution, self._task, self._project = execution, task, task["project"]
        self._workdir = workdir_of(execution, task)
        self._archive = CodeArchive(execution.results)
        self._linked: dict[str, list[int] | None] = {}
        self._id = task.get("snapshot") or ""
        if (snapshot := self._archive.snapshot(self._id)) is None:
            raise SnapshotGone
        self._snapshot: Snapshot = snapshot
        self._upstream = execution.upstream()
        self._mounts = [m for m in mounts if is_within(m, top_of(self._project).rstrip("/"))]
        # What its earlier slices and stages wrote is theirs, and newer than the snapshot.
        self._live = written_by([execution, *self._upstream], self._archive)
        self._live.update(os.path.relpath(mount, self._project) for mount in self._mounts)

    def build(self) -> None:
        snapshot = self._snapshot
        names = [name for name in (*snapshot["files"], *snapshot["links"]) if self._is_copied(name)]
        folders = {"", *(folder for name in names for folder in folders_above(name))}
        for folder in sorted(folders):
            os.makedirs(f"{self._workdir}/{folder}", exist_ok=True)
        for name in names:
            self._copy(name)
        self._link_the_rest(folders, taken={*folders, *names})
        for path in (*self._neighbours(), *self._mounts):
            with suppress(OSError):  # it is there already, or inside another link
                self._link(path)
        for earlier in self._upstream:
            revive_paths(earlier, self._project)
        ledger: Ledger = {"project": self._project, "snapshot": self._id, "linked": self._linked}
        files.write_json(self._execution.file(LEDGER), ledger)

    def _is_copied(self, name: str) -> bool:
        return not self._live or self._live.isdisjoint((name, *folders_above(name)))

    def _copy(self, name: str) -> None:
        path = f"{self._workdir}/{name}"
        if name in self._snapshot["links"]:
            return os.symlink(self._snapshot["links"][name], path)
        digest, mode = self._snapshot["files"][name]
        if (content := self._archive.content(digest)) is None:
            raise SnapshotGone
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
            file.write(content)
        return os.utime(path, ns=(self._snapshot["times"][name],) * 2)

    def _link_the_rest(self, folders: set[str], taken: set[str]) -> None:
        there = (os.path.join(f, e) for f in folders for e in files.entries(f"{self._project}/{f}"))
        names = {name for name in there if name not in taken and not name.endswith("__pycache__")}
        expected = {*self._snapshot["in_place"], *self._live}
        expected.update(folder for name in self._live for folder in folders_above(name))
        late = {name for name in names - expected if not self._is_code(name)}
        for name in names & expected | late:
            self._link(f"{self._project}/{name}")
        for name in self._among_inputs(late) if late else ():
            os.unlink(f"{self._workdir}/{name}")
            del self._linked[f"{self._project}/{name}"]

    def _is_code(self, name: str) -> bool:
        return name.endswith(CODE) or os.path.exists(f"{self._project}/{name}/__init__.py")

    def _among_inputs(self, late: set[str]) -> Iterator[str]:
        """A file that came after the launch is not among those that the version stands for."""
        matches = {
            os.path.normpath(match)
            for pattern in self._task["inputs"]
            for match in tree.matches(self._workdir, pattern, lambda path: not is_by_product(path))
        }
        above = {folder for match in matches for folder in folders_above(match)}
        for name in late:
            is_input = name in above or not matches.isdisjoint((".", name, *folders_above(name)))
            if is_input and not tree.is_excluded(name, self._task.get("excluded", ())):
                yield name

    def _neighbours(self) -> Iterator[str]:
        for folder in {os.path.dirname(self._project), top_of(self._project)}:
            with suppress(OSError), os.scandir(folder) as entries:
                if (
                    len(first := list(itertools.islice(entries, _MOST_NEIGHBOURS)))
                    < _MOST_NEIGHBOURS
                ):
                    yield from (entry.path for entry in first)

    def _link(self, live: str) -> None:
        path = f"{self._execution.work}/{os.path.relpath(live, top_of(self._project))}"
        if not any(folder in self._linked for folder in folders_above(live)):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(live, path)
            self._linked[live] = signature(live)
