"""The folder in which a snapshot's task runs: copies of the code, and links to everything else.

Each attempt has its own, so that no command can alter another's code. The execution's `work` stands
for the root: the copy has the project's whole path below it, so that ../data can lead somewhere.
"""

from __future__ import annotations

import itertools
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import TypedDict

from expgrid.hook.kinds import CODE
from expgrid.hook.layout import folders_above, is_foreign, is_within
from expgrid.store import files, tree
from expgrid.store.code_archive import CodeArchive, Snapshot
from expgrid.store.execution import Execution
from expgrid.store.inputs import is_by_product
from expgrid.store.record_schema import TaskFile

LEDGER = "work.json"
_MOST_NEIGHBOURS = 200
_UPWARD_PATH = re.compile(r"(?:\.\./)+[\w.+-]+")


class SnapshotGone(Exception):
    pass


class Ledger(TypedDict):
    """What a working folder began with. It exists from when that is whole until it is emptied."""

    project: str
    copied: dict[str, tuple[str, int]]
    """The digest and time of each file, by its name in the project."""
    own_links: dict[str, str]
    """The text of the project's own links."""
    linked: dict[str, list[int] | None]
    """The signature of what each link leads to, by absolute path."""
    folders: dict[str, list[int] | None]
    """Likewise, of the folders that were copied."""
    written: list[str]
    """The project's files that its earlier slices and stages wrote."""


def workdir_of(execution: Execution, task: TaskFile) -> str:
    return execution.work + task["project"] if task.get("snapshot") else task["project"]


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
            os.makedirs(os.path.dirname(execution.work + project), exist_ok=True)
            os.symlink(project, execution.work + project)


def drop_revived_paths(execution: Execution, project: str) -> None:
    if os.path.islink(execution.work + project):
        shutil.rmtree(execution.work, ignore_errors=True)


def skipped_links(ledger: Ledger, walked: Collection[str]) -> list[str]:
    """The linked folders below these. From the root it is mostly loggers that look for code."""
    project = ledger["project"]
    tops = {f"{project}/{name}" for name in walked if name}
    below = (live for live in ledger["linked"] if not tops.isdisjoint(folders_above(live)))
    found = (live for live in below if files.entries(live) and not is_foreign(live))
    return sorted(os.path.relpath(live, project) for live in found if not is_by_product(live))


class Builder:
    def __init__(self, execution: Execution, task: TaskFile, mounts: Collection[str]) -> None:
        """`mounts` are the paths at which a container is given other files than ours."""
        self._execution, self._task, self._project = execution, task, task["project"]
        self._workdir = workdir_of(execution, task)
        self._archive = CodeArchive(execution.results)
        self._linked: dict[str, list[int] | None] = {}
        self._copied: dict[str, tuple[str, int]] = {}
        if (snapshot := self._archive.snapshot(task.get("snapshot") or "")) is None:
            raise SnapshotGone
        self._snapshot: Snapshot = snapshot
        self._upstream = execution.upstream()
        self._mounts = [mount for mount in mounts if not is_within(self._project, mount)]
        # What its earlier slices and stages wrote is theirs, and newer than the snapshot.
        self._written = written_by([execution, *self._upstream], self._archive)
        self._mounted = {os.path.relpath(mount, self._project) for mount in self._mounts}
        self._live = self._written | self._mounted

    def build(self, command: str) -> None:
        snapshot = self._snapshot
        names = [name for name in (*snapshot["files"], *snapshot["links"]) if self._is_copied(name)]
        folders = {"", *(folder for name in names for folder in folders_above(name))}
        for folder in sorted(folders):
            os.makedirs(f"{self._workdir}/{folder}", exist_ok=True)
        for name in names:
            self._copy(name)
        self._link_the_rest(folders, taken={*folders, *names})
        for path in (*self._neighbours(command), *self._mounts):
            with suppress(OSError):  # it is there already, or inside another link
                self._link(path)
        for earlier in self._upstream:
            revive_paths(earlier, self._project)
        ledger: Ledger = {
            "project": self._project,
            "copied": self._copied,
            "own_links": snapshot["links"],
            "linked": self._linked,
            "folders": {(live := f"{self._project}/{f}"): signature(live) for f in folders if f},
            "written": sorted(self._written),
        }
        files.write_json(self._execution.file(LEDGER), ledger)

    def _is_copied(self, name: str) -> bool:
        folders = self._mounted if name.endswith(CODE) else self._live
        return name not in self._live and not (
            folders and folders.intersection(folders_above(name))
        )

    def _copy(self, name: str) -> None:
        path = f"{self._workdir}/{name}"
        if name in self._snapshot["links"]:
            os.symlink(self._snapshot["links"][name], path)
            return
        digest, mode = self._snapshot["files"][name]
        if (content := self._archive.content(digest)) is None:
            raise SnapshotGone
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
            file.write(content)
        os.utime(path, ns=((time := self._snapshot["times"][name]), time))
        self._copied[name] = digest, time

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

    def _neighbours(self, command: str) -> Iterator[str]:
        """All in the two folders above, unless those are crowded, and any that the task names."""
        parent = os.path.dirname(self._project)
        for folder in {parent, os.path.dirname(parent)}:
            with suppress(OSError), os.scandir(folder) as entries:
                first = [entry.path for entry in itertools.islice(entries, _MOST_NEIGHBOURS)]
                yield from first if len(first) < _MOST_NEIGHBOURS else ()
        for named in _UPWARD_PATH.findall(" ".join([command, *self._task["inputs"]])):
            if os.path.lexists(live := os.path.normpath(f"{self._project}/{named}")):
                yield live

    def _link(self, live: str) -> None:
        if not any(folder in self._linked for folder in folders_above(live)):
            os.makedirs(os.path.dirname(path := self._execution.work + live), exist_ok=True)
            # The /./ marks it as ours. To rsync --relative it also says where the name begins.
            top = self._project if is_within(live, self._project) else os.path.dirname(live)
            os.symlink(f"{top}/./{os.path.relpath(live, top)}", path)
            self._linked[live] = signature(live)
