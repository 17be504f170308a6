"""After an attempt, move what it wrote in its working folder to the project, and remove the rest.

Nothing that somebody else has written meanwhile is replaced. Every step can be repeated, since
the runner may be killed at any of them.
"""

from __future__ import annotations

import errno
import filecmp
import os
import shutil
from collections.abc import Collection
from contextlib import suppress

from expgrid.errors import abridge, describe
from expgrid.hook.layout import folders_above, is_within
from expgrid.runner.code.workdir import LEDGER, Ledger, signature, top_of
from expgrid.store import files
from expgrid.store.code_archive import CodeArchive
from expgrid.store.execution import Execution
from expgrid.store.inputs import file_digest


class WriteBack:
    def __init__(self, execution: Execution, ledger: Ledger, appended: Collection[str]) -> None:
        """`appended` are the files that it is known to have opened only to add to them."""
        self._execution, self._ledger, self._appended = execution, ledger, appended
        self._project, self._archive = ledger["project"], CodeArchive(execution.results)
        snapshot = self._archive.snapshot(ledger["snapshot"])
        self._files = snapshot["files"] if snapshot else {}
        self._times = snapshot["times"] if snapshot else {}
        self._links = snapshot["links"] if snapshot else {}
        names = (*self._files, *self._links)
        self._folders = {folder for name in names for folder in folders_above(name)}
        self.written: list[str] = []
        self._set_beside: list[str] = []
        self._faults: list[str] = []

    def run(self) -> list[str]:
        """Returns what the user should know of it."""
        execution, notes = self._execution, []
        self._empty(execution.work, top_of(self._project))
        self._mend_links(execution.out)
        if self._set_beside:
            notes.append(f"others changed files that it wrote; see {abridge(self._set_beside)}")
        if self._faults:
            kept = f"unreturned-{os.urandom(2).hex()}"
            os.rename(execution.work, execution.file(kept))
            notes.append(f"files that it wrote stay in its folder's {kept}: {self._faults[0]}")
        files.remove(execution.file(LEDGER))
        return notes

    def _empty(self, folder: str, live_folder: str) -> None:
        try:
            for name in files.entries(folder):
                path, live = f"{folder}/{name}", os.path.join(live_folder, name)
                try:
                    self._return(path, live, os.path.relpath(live, self._project))
                except OSError as error:
                    self._faults.append(describe(error))
            if not self._faults:
                with suppress(FileNotFoundError):
                    os.rmdir(folder)
        except OSError as error:
            self._faults.append(describe(error))

    def _return(self, path: str, live: str, name: str) -> None:
        if os.path.islink(path):
            if os.readlink(path) in (live, self._links.get(name)):
                return os.unlink(path)
            self._mend_link(path)
        elif os.path.isdir(path):
            return self._return_folder(path, live, name)
        elif not os.path.isfile(path) or self._is_as_copied(path, name):
            return os.unlink(path)
        os.makedirs(os.path.dirname(live), exist_ok=True)
        if not _move_if_free(path, live):
            self._merge(path, live, name)
        return self.written.append(name)

    def _return_folder(self, path: str, live: str, name: str) -> None:
        if os.path.basename(path) == "__pycache__":
            return shutil.rmtree(path)
        if name not in self._folders and not os.path.lexists(live):
            self._mend_links(path)
            with suppress(OSError):  # another disk, or another task was first
                os.rename(path, live)
                return self.written.append(name)
            os.makedirs(live, exist_ok=True)
        return self._empty(path, live)

    def _is_as_copied(self, path: str, name: str) -> bool:
        if name not in self._files:
            return False
        is_untouched = os.stat(path).st_mtime_ns == self._times[name]
        return is_untouched or _has_digest(path, self._files[name][0])

    def _merge(self, path: str, live: str, name: str) -> None:
        copied = self._files[name][0] if name in self._files else None
        if (start := self._start_of_addition(path, live, name, copied)) is not None:
            with open(path, "rb") as source, open(live, "ab") as target:
                source.seek(start)
                shutil.copyfileobj(source, target)
            os.unlink(path)
        elif _has_digest(live, copied) or self._ledger["linked"].get(live) == signature(live):
            _move(path, live)
        elif _are_equal(path, live):
            os.unlink(path)
        else:
            stem, ending = os.path.splitext(live)
            _move(path, beside := f"{stem}.{os.urandom(3).hex()}{ending}")
            self._set_beside.append(os.path.relpath(beside, self._project))

    def _start_of_addition(self, path: str, live: str, name: str, copied: str | None) -> int | None:
        """Of a log to which several tasks add their lines. None for any other file."""
        if os.path.islink(path) or not os.path.isfile(live) or live in self._ledger["linked"]:
            return None
        if copied is None:
            return 0 if name in self._appended else None
        start = self._archive.content(copied)
        if start is None or not (start or name in self._appended):
            return None
        return len(start) if _begins_with(path, start) and _begins_with(live, start) else None

    def _mend_links(self, top: str) -> None:
        for folder, folders, names in os.walk(top):
            for path in (f"{folder}/{name}" for name in (*folders, *names)):
                if os.path.islink(path):
                    with suppress(OSError):
                        self._mend_link(path)

    def _mend_link(self, path: str) -> None:
        """One made by `ln -s "$PWD/data"` would dangle once the working folder has gone."""
        target = os.path.join(os.path.dirname(path), os.readlink(path))
        for work in {self._execution.work, os.path.realpath(self._execution.work)}:
            is_moved_along = is_within(path, self._execution.work) and os.readlink(path)[0] != "/"
            if is_within(plain := os.path.normpath(target), work) and not is_moved_along:
                live = os.path.join(top_of(self._project), os.path.relpath(plain, work))
                os.symlink(live, scratch := files.scratch_name(path))
                return os.replace(scratch, path)
        return None


def _move_if_free(path: str, live: str) -> bool:
    """A hard link claims the name, so that of two tasks that end at once only one gets it."""
    if os.path.lexists(live):
        return False
    _move(path, scratch := files.scratch_name(live))
    try:
        os.link(scratch, live, follow_symlinks=False)
    except FileExistsError:
        _move(scratch, path)
        return False
    except OSError:  # a disk without hard links
        os.rename(scratch, live)
    files.remove(scratch)
    return True


def _move(path: str, target: str) -> None:
    """Whole or not at all, also to another disk."""
    try:
        os.replace(path, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        scratch = files.scratch_name(target)
        try:
            shutil.copy2(path, scratch, follow_symlinks=False)
            os.replace(scratch, target)
        finally:
            files.discard(scratch)
        os.unlink(path)


def _has_digest(path: str, digest: str | None) -> bool:
    return digest is not None and os.path.isfile(path) and file_digest(path) == digest


def _begins_with(path: str, start: bytes) -> bool:
    with open(path, "rb") as file:
        return file.read(len(start)) == start


def _are_equal(path: str, other: str) -> bool:
    if os.path.islink(path):
        return os.path.islink(other) and os.readlink(path) == os.readlink(other)
    return os.path.isfile(other) and filecmp.cmp(path, other, shallow=False)
