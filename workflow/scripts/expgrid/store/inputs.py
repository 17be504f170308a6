"""Digests of the files that a task declares as inputs. They are part of its version.

An input keeps a digest that a launch has used for as long as its Python files differ from then
only cosmetically. So such an edit changes no version, and disturbs no result or live task.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from expgrid.errors import suggest
from expgrid.hook.kinds import CODE, PYTHON
from expgrid.store import files, tree
from expgrid.store.caches import FileDigests, Meanings
from expgrid.store.code_archive import GONE, Change, CodeArchive, listings_of
from expgrid.store.folder import Store

# Written by tools as a side effect; running a script must not change its version.
_IGNORED_NAMES = {
    "__pycache__",
    ".git",
    ".snakemake",
    ".expgrid-removed",
    ".ipynb_checkpoints",
    ".DS_Store",
}
_IGNORED_ENDINGS = (".pyc", ".swp", "~")


class MissingInput(Exception):
    pass


class Input(NamedTuple):
    pattern: str
    """In a form that is free of the project's location."""
    digest: str
    files: dict[str, str]
    """The digest of each, as it is now."""

    @property
    def has_python(self) -> bool:
        return any(path.endswith(PYTHON) for path in self.files)

    @property
    def has_code(self) -> bool:
        return any(path.endswith(CODE) for path in self.files)


def file_digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_by_product(path: str) -> bool:
    return path.endswith(_IGNORED_ENDINGS) or os.path.basename(path) in _IGNORED_NAMES


class InputHasher:
    def __init__(self, project: str, results: str, workdir: str | None = None) -> None:
        """With `workdir`, a snapshot's copy of the project, it reads the files there."""
        self._project, self._results, self._root = project, results, workdir or project
        self._results_from_root = os.path.join(self._root, os.path.relpath(results, project))
        self._archive, self._meanings = CodeArchive(results), Meanings(results, "inputs")
        self._known: dict[tuple[str, tuple[str, ...]], Input] = {}
        self._caches: dict[str, FileDigests] = {}
        self._changes: dict[tuple[str, str, tuple[str, ...]], list[Change]] = {}
        self._recorded: set[tuple[str, str]] = set()

    def identify(self, typed: str, excluded: tuple[str, ...] = ()) -> Input:
        if (key := (typed, excluded)) not in self._known:
            pattern = self.relative(typed)
            if (pattern, excluded) not in self._known:
                self._known[pattern, excluded] = self._as_first_used(self._read(pattern, excluded))
            self._known[key] = self._known[pattern, excluded]
        return self._known[key]

    def relative(self, typed: str) -> str:
        return os.path.normpath(typed).removeprefix(f"{self._project}/")

    def paths(self) -> Iterator[str]:
        """Of all the files that it has read."""
        return (path for own in self._known.values() for path in own.files)

    def changed(self, digests: Mapping[str, str], excluded: Sequence[str] = ()) -> list[str]:
        """The files that no longer fit these digests; the pattern where that cannot be told."""
        changed = []
        for pattern, digest in digests.items():
            try:
                changed += [change.path for change in self.changes(pattern, digest, excluded)]
            except MissingInput:
                changed.append(pattern)
        return list(dict.fromkeys(changed))

    def changes(self, pattern: str, digest: str, excluded: Sequence[str]) -> list[Change]:
        if (key := (pattern, digest, tuple(excluded))) not in self._changes:
            now, changes = self.identify(pattern, key[2]), []
            if now.digest != digest:
                changes = [Change(pattern, None, None)]
                if before := self._archive.listing(pattern, digest):
                    paths = sorted(self._differing(before, now.files))
                    changes = [
                        Change(p, before.get(p, GONE), now.files.get(p, GONE)) for p in paths
                    ]
            self._changes[key] = changes
        return self._changes[key]

    def look_again(self) -> None:
        """Later answers are about the files as they are then. Untouched ones are not read again."""
        self._known.clear()
        self._changes.clear()

    def changed_since(self) -> list[str]:
        """Since it was asked about them."""
        again = InputHasher(self._project, self._results)
        asked = {(own.pattern, own.digest, key[1]) for key, own in self._known.items()}
        found = (again.changed({pattern: digest}, out) for pattern, digest, out in sorted(asked))
        return sorted({path for paths in found for path in paths})

    def record(self, inputs: Iterable[Input]) -> None:
        """Keep what these digests stand for, so that a later change can be named and judged."""
        for own in inputs:
            key = own.pattern, own.digest
            is_plain = own.files.keys() <= {own.pattern} and not own.has_code
            if not (key in self._recorded or is_plain or self._archive.has_listing(*key)):
                if not self._archive.ids("inputs"):
                    self._record_earlier_digests()
                for path in own.files:
                    if path.endswith(CODE):
                        self._archive.keep_file(self._absolute(path))
                self._archive.add_listing(*key, own.files)
            self._recorded.add(key)

    def record_code(self) -> None:
        self.record(own for own in self._known.values() if own.has_code)

    def save_cache(self) -> None:
        self._meanings.save()
        while self._caches:
            self._caches.popitem()[1].save()

    def _read(self, pattern: str, excluded: tuple[str, ...]) -> Input:
        name = hashlib.sha256(os.fsencode("\0".join((pattern, *excluded)))).hexdigest()[:32]
        cache = self._caches.setdefault(name, FileDigests(self._results, name))
        try:
            found = sorted(self._files(pattern, excluded), key=lambda file: file.name)
            digests = [cache.of(f.name, f.info, partial(file_digest, f.location)) for f in found]
        except OSError as error:
            problem = f"cannot read {error.filename}: {error.strerror}"
            raise MissingInput(f"{problem}; mend that, or list less") from None
        # A file that a glob reaches twice counts twice, as stored versions have it.
        listed = [(file.name, digest) for file, digest in zip(found, digests, strict=True)]
        total = os.fsencode("".join(f"{path}\0{digest}\0" for path, digest in listed))
        return Input(pattern, hashlib.sha256(total).hexdigest(), dict(listed))

    def _as_first_used(self, now: Input) -> Input:
        used = self._archive.ids(listings_of(now.pattern)) if now.has_python else []
        for digest in () if now.digest in used else used:
            before = self._archive.listing(now.pattern, digest)
            if before and next(self._differing(before, now.files), None) is None:
                return now._replace(digest=digest)
        return now

    def _differing(self, before: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
        yield from sorted(before.keys() ^ now.keys())
        for path, digest in now.items():
            if (earlier := before.get(path, digest)) != digest:
                meaning = self._meanings.of(path, digest, self._absolute(path))
                if meaning != self._meanings.of(path, earlier):
                    yield path

    def _record_earlier_digests(self) -> None:
        """Results from before there were listings must come back when an edit is undone."""
        records = (execution.record() for execution in Store(self._results).executions())
        for pattern, digest in {item for r in records if r for item in r["inputs"].items()}:
            self._archive.add_listing(pattern, digest, {})

    def _files(self, pattern: str, excluded: tuple[str, ...]) -> Iterator[tree.File]:
        matches = tree.matches(self._root, pattern, self._is_wanted)
        if not matches:
            folder, name = os.path.split(pattern)
            remedy = suggest(
                name, files.entries(self._absolute(folder)), "create it, or mend the path"
            )
            raise MissingInput(f'"{pattern}" matches no file; {remedy}')

        def is_kept(path: str) -> bool:
            return self._is_wanted(path) and not tree.is_excluded(path, excluded)

        for match in matches:
            if match == pattern or not tree.is_excluded(match, excluded):
                yield from tree.walk(self._root, match, is_kept)

    def _is_wanted(self, path: str) -> bool:
        results = (self._results, self._results_from_root)
        return not (is_by_product(path) or os.path.normpath(self._absolute(path)) in results)

    def _absolute(self, path: str) -> str:
        return tree.absolute(self._root, path)
