"""A second name for each file that a version depends on, so that losing one retrains nothing.

Spares are hard links under `.spares` in the same tree. They take no room, and go with the tree.
"""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from expgrid.store import files


class Spared:
    """A tree of such files. Names are paths from its root."""

    def __init__(self, root: str) -> None:
        self._root, self._spares = root, f"{root}/.spares"

    def add_spare(self, name: str) -> None:
        """If that can be done."""
        with suppress(OSError):
            os.makedirs(os.path.dirname(spare := f"{self._spares}/{name}"), exist_ok=True)
            os.link(f"{self._root}/{name}", spare)

    def add_missing_spares(self, folder: str = ".") -> list[str]:
        """Returns the names that lacked one."""
        present, spared = map(_listed, self.paths(folder))
        for name in (names := [f"{folder}/{name}" for name in present - spared]):
            self.add_spare(name)
        return names

    def write(self, name: str, content: bytes, *, durable: bool = False) -> None:
        os.makedirs(os.path.dirname(path := f"{self._root}/{name}"), exist_ok=True)
        files.write_bytes(path, content, durable=durable)
        files.discard(f"{self._spares}/{name}")
        self.add_spare(name)

    def paths(self, name: str) -> tuple[str, str]:
        return f"{self._root}/{name}", f"{self._spares}/{name}"

    def read_json(self, name: str) -> Any:
        """None if both are absent or torn."""
        path, spare = self.paths(name)
        return files.read_json(spare) if (data := files.read_json(path)) is None else data

    def entries(self, folder: str = ".") -> list[str]:
        return sorted(set().union(*map(_listed, self.paths(folder))))


def _listed(folder: str) -> set[str]:
    return {name for name in files.entries(folder) if name[0] != "."}
