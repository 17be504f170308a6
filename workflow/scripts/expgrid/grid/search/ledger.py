"""A folder of entries that are written once, so that result folders can be merged by copying."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Generic, TypeVar

import msgspec

from expgrid.errors import UserError
from expgrid.store.spares import Spared

Entry = TypeVar("Entry")


class Ledger(Generic[Entry]):
    def __init__(self, folder: str, kind: type[Entry]) -> None:
        self._folder, self._kind = Spared(folder), kind
        self._unwritten: list[Entry] = []

    @cached_property
    def entries(self) -> list[Entry]:
        names = (name for name in self._folder.entries() if name.endswith(".json"))
        return [entry for name in names for entry in self._read(name)]

    def add(self, entry: Entry) -> None:
        """It counts from now on, and is on disk after `pin`."""
        self.entries.append(entry)
        self._unwritten.append(entry)

    def pin(self) -> None:
        """All that is new goes into one file, so a kill leaves all of it or none."""
        if self._unwritten:
            content = msgspec.json.format(msgspec.json.encode(self._unwritten), indent=1)
            self._folder.write(f"{os.urandom(8).hex()}.json", content, durable=True)
            self._unwritten = []
        self._folder.add_missing_spares()

    def _read(self, name: str) -> list[Entry]:
        try:
            return [msgspec.convert(own, self._kind) for own in self._folder.read_json(name)]
        except (TypeError, msgspec.ValidationError):
            path, spare = map(os.path.relpath, self._folder.paths(name))
            remedy = f"restore it, or delete it and {spare}, which may run trials again"
            raise UserError(f"{path}: is damaged; {remedy}") from None
