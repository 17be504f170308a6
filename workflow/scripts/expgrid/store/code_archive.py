"""results/store/.code: what tasks have run, each piece kept once under its digest."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypedDict, cast

from expgrid.hook.kinds import PYTHON, digest_of, examine
from expgrid.hook.tracker import KEPT_FILES
from expgrid.store import files
from expgrid.store.spares import Spared

GONE = ""
"""The fingerprint of a file that is not there."""
_ID_DIGITS = 20


class Change(NamedTuple):
    """Of one file, by its fingerprints. They are None where only a pattern can be named."""

    path: str
    before: str | None
    now: str | None


class Use(TypedDict, total=False):
    """A part of what an attempt used. It is in parts so that tasks share most of them."""

    files: list[tuple[str, str]]
    """Paths and fingerprints. A path comes twice if it changed between two processes."""
    packages: list[tuple[str, str]]
    data_sets: list[str]
    """Folders of which it read too many files to follow."""
    is_unseen: bool
    """Python has run without the hook."""
    wrote: list[str]


class Snapshot(TypedDict):
    files: dict[str, tuple[str, int]]
    """The digest and mode of each."""
    links: dict[str, str]
    """The project's symbolic links to its own files."""
    in_place: list[str]
    """The other entries of the copied folders."""
    times: dict[str, int]
    """When each file was last changed, which make and its like go by. Not part of the id."""


class CodeAcceptance(TypedDict):
    """The user's word that these executions also stand for these states of files."""

    executions: list[str]
    files: dict[str, str]


class CodeArchive:
    def __init__(self, results: str) -> None:
        self._files = f"{results}/{KEPT_FILES}"
        self.path = os.path.dirname(self._files)
        self._spared = Spared(self.path)

    def keep(self, content: bytes, mode: int = 0o666) -> str:
        """Returns its digest. The copy is no more readable than `mode`, the original's."""
        digest = digest_of(content)
        if not self.has(digest):
            _write(f"{self._files}/{digest}", content, mode & 0o666 | 0o600)
        return digest

    def has(self, digest: str) -> bool:
        return os.path.exists(f"{self._files}/{digest}")

    def keep_file(self, path: str) -> str | None:
        """Returns its fingerprint, or None if it cannot be read."""
        try:
            (digest, content), mode = examine(path), os.stat(path).st_mode
        except OSError:
            return None
        if content is not None:
            with suppress(OSError):  # it is only for diffs
                self.keep(content, mode)
        return digest

    def content(self, digest: str, *, discard_damaged: bool = True) -> bytes | None:
        """None if it was never kept, or is damaged."""
        for path in self._spared.paths(f"files/{digest}"):
            with suppress(FileNotFoundError, PermissionError):
                if digest_of(content := files.read_bytes(path)) == digest:
                    return content
                if discard_damaged:
                    files.discard(path)  # so that it is kept again
        return None

    def add_use(self, use: Use) -> str:
        use_id = _id(use)
        if not os.path.exists(self._json("uses", use_id)):
            self._add("uses", use_id, use, use.get("files", ()))
        return use_id

    def use(self, use_id: str) -> Use | None:
        return cast(Use | None, self._read("uses", use_id))

    def add_snapshot(self, snapshot: Snapshot) -> str:
        snapshot_id = _id({**snapshot, "times": None})
        _write(self._json("snapshots", snapshot_id), json.dumps(snapshot).encode())
        return snapshot_id

    def snapshot(self, snapshot_id: str) -> Snapshot | None:
        return cast(Snapshot | None, files.read_json(self._json("snapshots", snapshot_id)))

    def add_acceptance(self, acceptance: CodeAcceptance) -> None:
        self._add("accepted", _id(acceptance), acceptance, acceptance["files"].items())

    def acceptances(self) -> dict[str, CodeAcceptance]:
        found = {name: self._read("accepted", name) for name in self.ids("accepted")}
        return {name: acceptance for name, acceptance in found.items() if acceptance}

    def add_listing(self, pattern: str, digest: str, listing: Mapping[str, str]) -> None:
        """The files for which an input's digest stands. Empty where only the digest is known."""
        self._add(listings_of(pattern), digest, listing, listing.items())

    def has_listing(self, pattern: str, digest: str) -> bool:
        return files.size(self._json(listings_of(pattern), digest)) > len("{}")

    def listing(self, pattern: str, digest: str) -> dict[str, str] | None:
        return cast(dict[str, str] | None, self._read(listings_of(pattern), digest))

    def ids(self, kind: str) -> list[str]:
        return sorted(name.removesuffix(".json") for name in self._spared.entries(kind))

    def paths_but(self, kind: str, kept: Iterable[str]) -> Iterator[str]:
        for name in sorted(set(self.ids(kind)).difference(kept)):
            yield f"{self._files}/{name}" if kind == "files" else self._json(kind, name)

    def remove(self, path: str) -> None:
        for own in self._spared.paths(os.path.relpath(path, self.path)):
            files.remove(own)

    def add_missing_spares(self) -> None:
        for kind in ("uses", "accepted", *(f"inputs/{name}" for name in self.ids("inputs"))):
            for name in self._spared.add_missing_spares(kind):
                data = self._spared.read_json(name) or {}
                listed = data if kind.startswith("inputs") else data.get("files", ())
                self._spare_sources(dict(listed).items())

    def _add(self, kind: str, name: str, data: Any, listed: Iterable[tuple[str, str]]) -> None:
        self._spared.write(f"{kind}/{name}.json", json.dumps(data).encode())
        self._spare_sources(listed)

    def _spare_sources(self, listed: Iterable[tuple[str, str]]) -> None:
        """Without its earlier text, a cosmetic edit of a file would count as a change."""
        for path, digest in listed:
            if path.endswith(PYTHON) and digest:
                self._spared.add_spare(f"files/{digest}")

    def _read(self, kind: str, name: str) -> Any:
        return self._spared.read_json(f"{kind}/{name}.json")

    def _json(self, kind: str, name: str) -> str:
        return f"{self.path}/{kind}/{name}.json"


def listings_of(pattern: str) -> str:
    return f"inputs/{_id(pattern)}"


def _id(data: Any) -> str:
    return digest_of(json.dumps(data, sort_keys=True).encode())[:_ID_DIGITS]


def _write(path: str, content: bytes, mode: int = 0o666) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    files.write_bytes(path, content, mode=mode)
