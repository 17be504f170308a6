"""Turn what the hook has logged into parts of the archive."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from expgrid.hook.kinds import CODE, PROGRAMS, SHELL
from expgrid.hook.layout import Layout, folders_above
from expgrid.hook.tracker import ENTRY_END, FIELD_END, LOG
from expgrid.runner.code.scripts import Scripts
from expgrid.store import files
from expgrid.store.code_archive import CodeArchive, Use

_MOST_FILES_OF_A_FOLDER = 200


def keep_files(archive: CodeArchive, root: str, names: Iterable[str]) -> dict[str, str]:
    """Returns their fingerprints."""
    found = {name: archive.keep_file(f"{root}/{name}") for name in sorted(names)}
    return {name: digest for name, digest in found.items() if digest}


class Trace:
    def __init__(self, folder: str, first_start: float) -> None:
        """`first_start` is that of the task's first attempt."""
        self._folder = folder
        self.written: dict[str, bool] = {}
        """Each with whether it was only appended to."""
        self._read: set[tuple[str, str]] = set()
        self._shell_scripts: set[str] = set()
        self._packages: set[tuple[str, str]] = set()
        for entry in self._entries():
            match entry:
                case ["package", name, release] if name != "expgrid":
                    self._packages.add((name, release))
                case ["wrote" | "appended" as kind, name]:
                    self.written[name] = kind == "appended" and self.written.get(name, True)
                case ["read" | "ran" as kind, name, digest, time] if re.fullmatch(
                    r"-?[\d.]+", time
                ):
                    # Shells and compiled code, such as torch.save, write without a word to us.
                    if name.endswith(CODE) or float(time) < first_start:
                        self._read.add((name, digest))
                    if kind == "ran" and name.endswith(SHELL):
                        self._shell_scripts.add(name)

    @property
    def has_seen_python(self) -> bool:
        return bool(self._packages)

    def uses(self, archive: CodeArchive, layout: Layout, mounts: Collection[str]) -> Iterator[Use]:
        """Also keeps their contents. What a container has at `mounts` is not the project's."""
        scripts = Scripts(layout)
        scripts.follow(dict.fromkeys(self._shell_scripts, True))
        unread = scripts.found - {name for name, _ in self._read}
        read = {*self._read, *keep_files(archive, layout.workdir, unread).items()}
        data_sets = _data_sets({name for name, _ in read if not name.endswith(CODE)})
        mounted = {os.path.relpath(mount, layout.project) for mount in mounts}
        programs: list[tuple[str, str]] = []
        others: list[tuple[str, str]] = []
        for name, digest in sorted(read):
            steps = {name, *folders_above(name)}
            is_data = not (name.endswith(CODE) or steps.isdisjoint(data_sets))
            if not (is_data or name in self.written or steps & mounted):
                (programs if name.endswith(PROGRAMS) else others).append((name, digest))
                with suppress(OSError):
                    path = f"{self._folder}/{digest}"
                    archive.keep(files.read_bytes(path), os.stat(path).st_mode)
        if self._packages:
            yield {"files": programs, "packages": sorted(self._packages)}
        if others or data_sets:
            yield {"files": others, "data_sets": data_sets}

    def _entries(self) -> Iterator[list[str]]:
        with suppress(FileNotFoundError):
            log = os.fsdecode(files.read_bytes(f"{self._folder}/{LOG}"))
            yield from (entry.split(FIELD_END) for entry in log.split(ENTRY_END)[:-1])


def _data_sets(names: set[str]) -> list[str]:
    """The deepest folders below which there are too many of these files."""
    counts = Counter(folder for name in names for folder in folders_above(name))
    found = []
    for folder in sorted(counts, key=len, reverse=True):
        if (size := counts[folder]) > _MOST_FILES_OF_A_FOLDER:
            found.append(folder)
            counts.subtract(dict.fromkeys(folders_above(folder), size))
    return sorted(found)
