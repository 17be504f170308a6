"""Digests of the files that a task declares as inputs. They are part of its version.

A file is read again only when its size, or the time of its last change, is new.
"""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from expgrid.errors import suggest
from expgrid.store import files, tree

# Written by tools as a side effect; running a script must not change its version.
_IGNORED_NAMES = {"__pycache__", ".git", ".snakemake", ".ipynb_checkpoints", ".DS_Store"}
_IGNORED_ENDINGS = (".pyc", ".swp", "~")
# A second change within one tick of the file system's clock would go unseen.
_SETTLED_NANOSECONDS = 2 * 10**9


class MissingInput(Exception):
    pass


def file_digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class InputHasher:
    def __init__(self, project: str, results: str) -> None:
        self._project = project
        self._results = results
        self._known: dict[str, tuple[str, str]] = {}
        self._unsaved: dict[str, dict[str, list[int | str]]] = {}

    def identify(self, typed: str) -> tuple[str, str]:
        """The pattern in a form that is free of the project's location, and its digest."""
        if typed not in self._known:
            pattern = os.path.normpath(typed).removeprefix(f"{self._project}/")
            try:
                self._known[typed] = pattern, self._digest(pattern)
            except OSError as error:
                problem = f"cannot read {error.filename}: {error.strerror}"
                raise MissingInput(f"{problem}; mend that, or list less") from None
        return self._known[typed]

    def digests(self) -> dict[str, str]:
        """Of the patterns that it has been asked about."""
        return dict(self._known.values())

    def changed(self, digests: Mapping[str, str]) -> list[str]:
        def is_unchanged(pattern: str) -> bool:
            try:
                return self.identify(pattern)[1] == digests[pattern]
            except MissingInput:
                return False

        return [pattern for pattern in digests if not is_unchanged(pattern)]

    def save_cache(self) -> None:
        """Best effort, and only into a results folder that is there already."""
        with suppress(OSError):
            while self._unsaved and os.path.isdir(self._results):
                path, entries = self._unsaved.popitem()
                os.makedirs(os.path.dirname(path), exist_ok=True)
                files.write_text(path, json.dumps(entries))

    def _digest(self, pattern: str) -> str:
        name = hashlib.sha256(os.fsencode(pattern)).hexdigest()[:32]
        cache_path = f"{self._results}/.expgrid/digests/{name}.json"
        cached = files.read_json(cache_path) or {}
        settled = {}
        total = hashlib.sha256()
        for path, location, info in sorted(self._files(pattern), key=lambda file: file.name):
            signature = [info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino]
            is_settled = time.time_ns() - info.st_ctime_ns > _SETTLED_NANOSECONDS
            entry = cached.get(path)
            if not entry or entry[:-1] != signature:
                entry = [*signature, file_digest(location)]
            if is_settled:
                settled[path] = entry
            total.update(os.fsencode(f"{path}\0{entry[-1]}\0"))
        if settled != cached:
            self._unsaved[cache_path] = settled
        return total.hexdigest()

    def _files(self, pattern: str) -> Iterator[tree.File]:
        matches = tree.matches(self._project, pattern, self._is_wanted)
        if not matches:
            folder, name = os.path.split(pattern)
            remedy = suggest(
                name, files.entries(self._absolute(folder)), "create it, or mend the path"
            )
            raise MissingInput(f'"{pattern}" matches no file; {remedy}')
        for match in matches:
            yield from tree.walk(self._project, match, self._is_wanted)

    def _is_wanted(self, path: str) -> bool:
        return not (
            path.endswith(_IGNORED_ENDINGS)
            or os.path.basename(path) in _IGNORED_NAMES
            or os.path.normpath(self._absolute(path)) == self._results
        )

    def _absolute(self, path: str) -> str:
        return tree.absolute(self._project, path)
