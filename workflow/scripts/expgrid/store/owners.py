"""Whose work an execution is, where colleagues or copies of a project meet in a results folder."""

from __future__ import annotations

import hashlib
import json
import os
import pwd
from collections.abc import Iterable
from contextlib import suppress
from typing import cast

from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.folder import Store
from expgrid.store.record_schema import Launcher


class Owners:
    """Its answers name the owner for a message, and are None for what is our own."""

    def __init__(self, store: Store, project: str | os.PathLike[str]) -> None:
        self._store = store
        self.us: Launcher = {
            "user": os.getuid(),
            "project": os.fspath(project),
            "results": os.path.realpath(store.results),
        }
        self._folder, self._latest = f"{store.private}/projects", f"{store.private}/launcher.json"
        self._differs: dict[tuple[str, str], bool] = {}

    def of(self, execution: Execution, *, is_live: bool = False) -> str | None:
        """A copy of a result is the copier's, but that of live work still names the same job."""
        path = execution.file("task.json")
        writer = os.stat(path if files.exists(path) else execution.path).st_uid
        record = execution.record()
        launcher = (record and record.get("launcher")) or _from_task_file(path, writer)
        return self._name(launcher, writer, is_live=is_live)

    def is_our_launch(self, live: Iterable[Execution]) -> bool:
        """The latest. One of an earlier release is not announced, and is known by its work."""
        if launcher := files.read_json(self._latest):
            return not self._name(launcher, os.stat(self._latest).st_uid, is_live=True)
        return not any(self.of(execution, is_live=True) for execution in live)

    def announce_launch(self) -> None:
        with suppress(OSError):  # on a full disk, a launch can still follow live work
            files.write_json(self._latest, self.us)

    def register(self, grid: str) -> None:
        """Say that this project's grid uses the folder. Each launch does, so no purge ages it."""
        content = {**self.us, "grid": grid}
        name = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
        with suppress(OSError):
            os.makedirs(self._folder, exist_ok=True)
            files.write_json(f"{self._folder}/{name}.json", content)

    def registered(self) -> list[tuple[Launcher, str]]:
        """The projects that have launched into this very folder, each with a grid file."""
        paths = (f"{self._folder}/{name}" for name in sorted(files.entries(self._folder)))
        found = []
        for path in paths:
            with suppress(PermissionError):
                if (own := files.read_json(path)) and not self._is_other(own["results"], "results"):
                    found.append((cast(Launcher, own), own["grid"]))
        return found

    def _name(self, launcher: Launcher | None, writer: int, *, is_live: bool) -> str | None:
        # Either sign will do: some mounts give all files one owner, and merges keep no user ids.
        if os.getuid() not in (writer, launcher["user"] if launcher else writer):
            return f"the user {_user_name(writer)}"
        if launcher is None:
            return None
        is_copied = self._is_other(launcher["results"], "results")
        is_theirs = is_live if is_copied else self._is_other(launcher["project"], "project")
        return f"the project in {launcher['project']}" if is_theirs else None

    def _is_other(self, path: str, kind: str) -> bool:
        ours = self.us["project"] if kind == "project" else self.us["results"]
        if (key := (path, ours)) not in self._differs:
            self._differs[key] = _is_other_folder(path, ours)
        return self._differs[key]


def is_copied(execution: Execution) -> bool:
    """Its files were written for another results folder, and so name that one's paths."""
    launcher = record.get("launcher") if (record := execution.record()) else None
    return launcher is not None and _is_other_folder(launcher["results"], execution.results)


def _is_other_folder(path: str, ours: str) -> bool:
    """One that is no longer there has been moved, and is ours."""
    try:
        return not os.path.samefile(path, ours)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except PermissionError:
        return True


def _from_task_file(path: str, writer: int) -> Launcher | None:
    """For the records of earlier releases, and for scratch folders."""
    with suppress(PermissionError):
        if task := files.read_json(path):
            results, is_hooked, _ = task.get("hook", "").rpartition("/.expgrid/")
            results = results if is_hooked else f"{task['project']}/results"
            return {"user": writer, "project": task["project"], "results": results}
    return None


def _user_name(user: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(user).pw_name
    return str(user)
