"""After an attempt, move what it wrote in its working folder to the project, and remove the rest.

Nothing in the project is deleted, and nothing that somebody else has written meanwhile is
replaced. If the runner is killed on the way, the next one goes on from there.
"""

from __future__ import annotations

import filecmp
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from expgrid.errors import abridge, describe
from expgrid.hook.kinds import CODE
from expgrid.hook.layout import folders_above, link_target
from expgrid.runner.code.moving import files_below, is_folder, move, move_if_free
from expgrid.runner.code.stray_links import StrayLinks
from expgrid.runner.code.workdir import LEDGER, Ledger, signature
from expgrid.store import files
from expgrid.store.code_archive import CodeArchive
from expgrid.store.execution import Execution
from expgrid.store.inputs import file_digest

REMOVED = ".expgrid-removed"
_MOST_NAMES_OF_A_FOLDER = 1000


class WriteBack:
    def __init__(self, execution: Execution, ledger: Ledger, appended: Collection[str]) -> None:
        """`appended` are the files that it is known to have opened only to add to them."""
        self._execution, self._work, self._appended = execution, execution.work, appended
        self._project, self._linked = ledger["project"], ledger["linked"]
        self._copied, self._own_links = ledger["copied"], ledger["own_links"]
        self._folders = ledger["folders"]
        self._began = os.stat(execution.file(LEDGER)).st_mtime_ns
        given = (*self._folders, *self._linked, f"{self._project}/")
        self._given_folders = {*self._folders, *(f for path in given for f in folders_above(path))}
        self._stray_links = StrayLinks(execution, ledger)
        self.written: list[str] = []
        self._gone: set[str] = set()
        self._set_beside: list[str] = []
        self._faults: list[str] = []

    def run(self, removed: Collection[str]) -> list[str]:
        """`removed` are names that it asked to have removed. Returns what the user should know."""
        execution, notes = self._execution, []
        for path in self._stray_links.candidates():
            with self._noting_faults():
                self._stray_links.mend(path)
        self.written += (os.path.relpath(live, self._project) for live in self._stray_links.moved)
        if gone := [name for name in sorted(removed) if self._set_aside(name)]:
            notes.append(f"it removed {abridge(gone)}, now in {REMOVED}")
        self._empty("")
        if self._set_beside:
            notes.append(f"others changed files that it wrote; see {abridge(self._set_beside)}")
        if self._faults:
            notes.append(f"not all its files reached the project: {self._faults[0]}")
        if os.path.isdir(self._work):
            os.rename(self._work, execution.file(kept := f"unreturned-{os.urandom(2).hex()}"))
            notes.append(f"see {kept} in its folder")
        files.remove(execution.file(LEDGER))
        return notes

    def _empty(self, live_folder: str) -> None:
        with self._noting_faults():
            for entry in files.entries(self._work + live_folder):
                with self._noting_faults():
                    self._return(f"{live_folder}/{entry}")
        with suppress(OSError):  # what is left in it has been noted
            os.rmdir(self._work + live_folder)

    def _return(self, live: str) -> None:
        path, name = self._work + live, os.path.relpath(live, self._project)
        if is_folder(path):
            self._return_folder(path, live, name)
        elif self._is_as_given(path, name) and not self._is_made_anew(name):
            os.unlink(path)
        else:
            os.makedirs(os.path.dirname(live), exist_ok=True)
            if not move_if_free(path, live):
                self._merge(path, live, name)
            self.written.append(name)

    def _return_folder(self, path: str, live: str, name: str) -> None:
        if os.path.basename(path) == "__pycache__":
            return shutil.rmtree(path)
        if live not in self._given_folders and not os.path.lexists(live):
            names = [os.path.relpath(own, self._work + self._project) for own in files_below(path)]
            if len(names) > _MOST_NAMES_OF_A_FOLDER:
                names = [name, *(own for own in names if own.endswith(CODE))]
            with suppress(OSError):  # another disk, or another task was first
                os.rename(path, live)
                return self.written.extend(names)
            os.makedirs(live, exist_ok=True)
        return self._empty(live)

    def _is_as_given(self, path: str, name: str, *, by_time: bool = False) -> bool:
        if os.path.islink(path):
            return link_target(path) in self._linked or os.readlink(path) == self._own_links.get(
                name
            )
        if name not in self._copied:
            return not os.path.isfile(path)  # a socket, say
        is_untouched = os.stat(path).st_mtime_ns == self._copied[name][1]
        return is_untouched or (not by_time and _has_digest(path, self._copied[name][0]))

    def _is_made_anew(self, name: str) -> bool:
        """With its old content, in a folder that has been set aside."""
        return name in self._copied and not self._gone.isdisjoint(folders_above(name))

    def _merge(self, path: str, live: str, name: str) -> None:
        copied = self._copied[name][0] if name in self._copied else None
        if _are_equal(path, live) and name not in self._appended:
            os.unlink(path)
        elif (start := self._start_of_addition(path, live, name, copied)) is not None:
            with open(path, "rb") as source, open(live, "ab") as target:
                source.seek(start)
                shutil.copyfileobj(source, target)
            os.unlink(path)
        elif _has_digest(live, copied) or self._is_as_linked(live):
            move(path, live)
        else:
            move(path, beside := _name_beside(live))
            self._set_beside.append(os.path.relpath(beside, self._project))

    def _start_of_addition(self, path: str, live: str, name: str, copied: str | None) -> int | None:
        """Of a log to which several tasks add their lines. None for any other file."""
        if os.path.islink(path) or not os.path.isfile(live) or live in self._linked:
            return None
        if copied is None:
            return 0 if name in self._appended else None
        start = CodeArchive(self._execution.results).content(copied)
        if start is None or not (start or name in self._appended):
            return None
        return len(start) if _begins_with(path, start) and _begins_with(live, start) else None

    def _is_as_linked(self, live: str) -> bool:
        if live in self._linked:
            return self._linked[live] == signature(live)
        is_in_link = any(folder in self._linked for folder in folders_above(live))
        return is_in_link and os.lstat(live).st_ctime_ns < self._began

    def _set_aside(self, name: str) -> bool:
        """Later stages must not find it. Yet a copy that the command kept may hold only links."""
        live = f"{self._project}/{name}"
        was, now = self._linked.get(live) or self._folders.get(live), signature(live)
        is_the_same = was and now and was[0] == now[0]
        is_there = live in self._folders and self._holds_a_copy(live)
        if not is_the_same or is_there or link_target(self._work + live) == live:
            return False
        with self._noting_faults():
            os.makedirs(folder := f"{self._project}/{REMOVED}", exist_ok=True)
            files.write_text(f"{folder}/.gitignore", "*\n")
            os.rename(live, _name_beside(f"{folder}/{os.path.basename(name)}"))
            self.written.append(name)
            self._gone.add(name)
            return True
        return False

    def _holds_a_copy(self, live: str) -> bool:
        """Then its removal has failed, or was of another folder by that name."""
        paths, top = files_below(self._work + live), self._work + self._project
        return any(
            self._is_as_given(path, os.path.relpath(path, top), by_time=True) for path in paths
        )

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._faults.append(describe(error))


def _name_beside(path: str) -> str:
    stem, ending = os.path.splitext(path)
    return f"{stem}.{os.urandom(3).hex()}{ending}"


def _has_digest(path: str, digest: str | None) -> bool:
    return digest is not None and os.path.isfile(path) and file_digest(path) == digest


def _begins_with(path: str, start: bytes) -> bool:
    with open(path, "rb") as file:
        return file.read(len(start)) == start


def _are_equal(path: str, other: str) -> bool:
    if os.path.islink(path):
        return os.path.islink(other) and os.readlink(path) == os.readlink(other)
    return os.path.isfile(other) and filecmp.cmp(path, other, shallow=False)
