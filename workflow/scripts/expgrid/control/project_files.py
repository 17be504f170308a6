"""Which of a project's files a snapshot copies, and which it leaves in place as data."""

from __future__ import annotations

import os
import stat
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from pathspec import GitIgnoreSpec

from expgrid.hook.kinds import CODE, PROGRAMS, SMALL_BYTES, is_secret
from expgrid.hook.layout import folders_above, is_foreign
from expgrid.store import files
from expgrid.store.inputs import is_by_product

# A folder with no code in it is data beyond either of these.
_MOST_DATA_FILES, _MOST_DATA_BYTES = 200, 10 * 1024**2
# And any folder is, if it directly holds this many other files.
_MOST_LOOSE_FILES = 1000
# A script that fetches the data does not make these code.
_DATA_NAMES = ("data", "dataset", "datasets", "corpus", "corpora")
_LARGEST_PROGRAM_BYTES = 10 * 1024**2


@dataclass
class Selection:
    """Paths from the project's root."""

    copied: list[str] = field(default_factory=list)
    in_place: list[str] = field(default_factory=list)
    data: list[str] = field(default_factory=list)
    """Those of `in_place` that git would track."""
    size: int = 0
    has_data_folder: bool = False

    def add(self, other: Selection) -> None:
        self.copied += other.copied
        self.in_place += other.in_place
        self.data += other.data
        self.size += other.size
        self.has_data_folder |= other.has_data_folder


class ProjectFiles:
    def __init__(self, project: str, results: str) -> None:
        self._project, self._results = project, results
        self._tracked = set(self._would_track(""))
        self._counts: dict[str, int] = {}
        self._with_code: set[str] = set()
        for name in self._tracked:
            for folder in folders_above(name):
                self._counts[folder] = self._counts.get(folder, 0) + 1
            if name.endswith(CODE):
                self._with_code.update(folders_above(name))

    def select(self, folder: str = "") -> Selection:
        selection = Selection()
        for entry in sorted(files.entries(f"{self._project}/{folder}")):
            with suppress(FileNotFoundError):
                if not is_by_product(name := os.path.join(folder, entry)) or entry[:1] == ".":
                    selection.add(self._select_entry(name))
        return selection

    def _select_entry(self, name: str) -> Selection:
        info = os.lstat(path := f"{self._project}/{name}")
        if stat.S_ISDIR(info.st_mode):
            return self._select_folder(name)
        if (
            name not in self._tracked
            or is_secret(name)
            or not (stat.S_ISREG(info.st_mode) or os.path.islink(path))
        ):
            return Selection(in_place=[name])
        if info.st_size > (_LARGEST_PROGRAM_BYTES if name.endswith(PROGRAMS) else SMALL_BYTES):
            return Selection(in_place=[name], data=[name])
        return Selection(copied=[name], size=info.st_size)

    def _select_folder(self, name: str) -> Selection:
        path = f"{self._project}/{name}"
        if name not in self._counts or self._is_foreign(name):
            holds_data = not (is_by_product(name) or is_foreign(path) or _is_empty(path))
            return Selection(in_place=[name], has_data_folder=holds_data)
        whole = Selection(in_place=[name], data=[f"{name}/"], has_data_folder=True)
        entries = files.entries(path)
        if name in self._with_code:
            if _is_crowded(entries):
                return whole
            if os.path.basename(name).lower() not in _DATA_NAMES or "__init__.py" in entries:
                return self.select(name)
        elif max(self._counts[name], len(entries)) > _MOST_DATA_FILES:
            return whole
        elif self._counts[name] == len({".gitkeep", ".gitignore", ".keep"}.intersection(entries)):
            return Selection(in_place=[name])  # it is there to be written to
        # Linked whole, since a walk through a copy of it would not enter the links inside.
        inside = self.select(name)
        return whole if inside.size > _MOST_DATA_BYTES or inside.has_data_folder else inside

    def _is_foreign(self, name: str) -> bool:
        return (path := f"{self._project}/{name}") == self._results or is_foreign(path)

    def _would_track(self, folder: str) -> Iterator[str]:
        listed = _ask_git(f"{self._project}/{folder}")
        if not listed:
            yield from self._walk(folder, {})
        for name in (os.path.join(folder, entry) for entry in listed):
            if not name.endswith("/"):
                yield name
            elif not self._is_foreign(name[:-1]):
                yield from self._would_track(name[:-1])

    def _walk(self, folder: str, ignores: dict[str, GitIgnoreSpec]) -> Iterator[str]:
        """As git would, where there is no git or no repository."""
        path = f"{self._project}/{folder}"
        with (
            suppress(OSError),
            open(f"{path}/.gitignore", encoding="utf-8-sig", errors="replace") as file,
        ):
            ignores = {folder and f"{folder}/": GitIgnoreSpec.from_lines(file)} | ignores
        with suppress(OSError):
            entries = list(os.scandir(path))
            if folder and _is_crowded([entry.name for entry in entries]):
                entries = entries[: _MOST_DATA_FILES + 1]  # enough to be known for data
            for entry in entries:
                name, is_folder = (
                    os.path.join(folder, entry.name),
                    entry.is_dir(follow_symlinks=False),
                )
                verdicts = (
                    spec.check_file(name[len(top) :] + "/" * is_folder).include
                    for top, spec in ignores.items()
                )
                if next((verdict for verdict in verdicts if verdict is not None), False):
                    continue
                if not is_folder:
                    yield name
                elif not self._is_foreign(name):
                    yield from self._walk(name, ignores)


def _ask_git(folder: str) -> list[str]:
    """Empty without git. The names of other repositories inside it end in a slash."""

    def ask(*options: str) -> list[str]:
        done = subprocess.run(["git", "ls-files", "-z", *options], cwd=folder, capture_output=True)
        return os.fsdecode(done.stdout).split("\0")[:-1]

    try:
        staged = (entry.partition("\t") for entry in ask("--stage"))
        tracked = [name + "/" * facts.startswith("160000") for facts, _, name in staged]
        return [name for name in (*tracked, *ask("--others", "--exclude-standard")) if name != "./"]
    except OSError:
        return []


def _is_crowded(names: list[str]) -> bool:
    return sum(not name.endswith(CODE) for name in names) > _MOST_LOOSE_FILES


def _is_empty(folder: str) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        return next(entries, None) is None
    return False
