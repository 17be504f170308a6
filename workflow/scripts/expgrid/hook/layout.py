"""Which paths are the project's own, and what they are called from its root."""

from __future__ import annotations

import os

# Marks of a Python environment, a cache, or the results of any grid.
FOREIGN_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", ".expgrid")
_FOREIGN_NAMES = (
    ".git",
    ".snakemake",
    ".cache",
    ".expgrid-removed",
    "__pycache__",
    "site-packages",
    "dist-packages",
)


def is_foreign(folder: str) -> bool:
    """Whether a folder inside a project holds what tools have made."""
    name = os.path.basename(folder)
    if name in _FOREIGN_NAMES or name.endswith((".egg-info", ".dist-info")):
        return True
    return any(os.path.exists(f"{folder}/{mark}") for mark in FOREIGN_MARKS)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def link_target(path: str) -> str | None:
    """Of a link that a snapshot's copy was given. Those are told by a /./ in their text."""
    target = os.readlink(path) if os.path.islink(path) else ""
    return os.path.normpath(target) if target[:1] == "/" and "/./" in target else None


def folders_above(path: str) -> list[str]:
    return [path[:at] for at, char in enumerate(path) if char == "/"]


class Layout:
    def __init__(self, project: str, workdir: str, results: str) -> None:
        """`workdir` is the project itself, or a snapshot's copy of it in the results folder."""
        self.project, self.workdir = project, workdir
        self._real_workdir, self._results = os.path.realpath(workdir), os.path.realpath(results)
        real_project = self._real_workdir if project == workdir else os.path.realpath(project)
        self._roots = (workdir, self._real_workdir, project, real_project)
        self._prefixes: dict[str, str | None] = {workdir: ""}

    def name_of(self, path: str) -> str | None:
        """None if this absolute path is not that of a project file."""
        folder, _, name = path.rpartition("/")
        prefix = self.prefix_of(folder)
        return None if prefix is None else prefix + name

    def prefix_of(self, folder: str) -> str | None:
        """What the names of this folder's files begin with."""
        if folder not in self._prefixes:
            real, prefix = os.path.realpath(folder or "/"), None
            is_copy = self.workdir != self.project and is_within(real, self._real_workdir)
            if is_copy or not is_within(real, self._results):
                found = map(self._spelt_prefix, (folder, real))
                prefix = next((own for own in found if own is not None), None)
            self._prefixes[folder] = prefix
        return self._prefixes[folder]

    def _spelt_prefix(self, folder: str) -> str | None:
        if folder in self._roots:
            return ""
        if not any(is_within(folder, root) for root in self._roots) or is_foreign(folder):
            return None
        parent, _, name = folder.rpartition("/")
        above = self._spelt_prefix(parent)
        return None if above is None else f"{above}{name}/"
