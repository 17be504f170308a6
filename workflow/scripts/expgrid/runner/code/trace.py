"""Turn what the hook has logged into parts of the archive."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from expgrid.hook.kinds import CODE, PROGRAMS, PYTHON, SHELL
from expgrid.hook.layout import Layout, folders_above
from expgrid.hook.tracker import ENTRY_END, FIELD_END, LOG
from expgrid.runner.code.scripts import Scripts
from expgrid.store import files
from expgrid.store.code_archive import CodeArchive, Use
from expgrid.store.record_schema import Attempt

_MOST_FILES_OF_A_FOLDER = 200
_CLOCK_SLACK_SECONDS = 2


def keep_files(archive: CodeArchive, root: str, names: Iterable[str]) -> dict[str, str]:
    """Returns their fingerprints."""
    found = {name: archive.keep_file(f"{root}/{name}") for name in sorted(names)}
    return {name: digest for name, digest in found.items() if digest}


class Trace:
    def __init__(self, folder: str, layout: Layout, history: Sequence[Attempt]) -> None:
        """It is that of the last attempt."""
        self._folder, self._layout, self._history = folder, layout, history
        self.written: dict[str, bool] = {}
        """Each with whether it was only appended to."""
        self.walked: set[str] = set()
        """Folders of a snapshot's copy that were searched with no regard for links."""
        self.removed: set[str] = set()
        """Links and folders of that copy."""
        self._read: set[tuple[str, str]] = set()
        self._texts: set[str] = set()
        self._shell_scripts: set[str] = set()
        self._packages: set[tuple[str, str]] = set()
        for entry in self._entries():
            match entry:
                case ["package", name, release] if name != "expgrid":
                    self._packages.add((name, release))
                case ["wrote" | "appended" as kind, name]:
                    self.add_written(name, is_appended=kind == "appended")
                case ["walked" | "removed" as kind, name]:
                    (self.walked if kind == "walked" else self.removed).add(name)
                case ["read" | "ran" as kind, name, digest, changed, "text" | "binary" as form]:
                    if not self._is_own(name, float(changed), is_binary=form == "binary"):
                        self._read.add((name, digest))
                    if form == "text":
                        self._texts.add(digest)
                    if kind == "ran" and name.endswith(SHELL):
                        self._shell_scripts.add(name)

    def add_written(self, name: str, *, is_appended: bool) -> None:
        """Unless it is unchanged: it may only have been opened, or named in a branch not taken."""
        with suppress(OSError):
            info = os.stat(f"{self._layout.workdir}/{name}")
            if info.st_mtime < self._history[-1]["started"] - _CLOCK_SLACK_SECONDS:
                return
        self.written[name] = is_appended and self.written.get(name, True)

    def has_missed(self, scripts: Scripts) -> bool:
        """Whether a Python has run without the hook, as far as can be told."""
        unread = scripts.found - {name for name, _ in self._read}
        is_in_doubt = scripts.may_evade_wrappers and any(name.endswith(PYTHON) for name in unread)
        return scripts.runs_python and (is_in_doubt or not self._packages)

    def uses(self, archive: CodeArchive, mounts: Collection[str]) -> Iterator[Use]:
        """Also keeps their contents. What a container has at `mounts` is not the project's."""
        scripts = Scripts(layout := self._layout)
        scripts.follow(dict.fromkeys(self._shell_scripts, True))
        unread = scripts.found - {name for name, _ in self._read}
        read = {*self._read, *keep_files(archive, layout.workdir, unread).items()}
        data_sets = _data_sets({name for name, _ in read if not name.endswith(CODE)})
        mounted = {os.path.relpath(mount, layout.project) for mount in mounts}
        copies = set(files.entries(self._folder))
        programs: list[tuple[str, str]] = []
        others: list[tuple[str, str]] = []
        for name, digest in sorted(read):
            steps = {name, *folders_above(name)}
            is_data = not (name.endswith(CODE) or steps.isdisjoint(data_sets))
            if not (is_data or name in self.written or steps & mounted):
                (programs if name.endswith(PROGRAMS) else others).append((name, digest))
                if digest in copies:
                    archive.keep_file(f"{self._folder}/{digest}")
                elif digest in self._texts and not name.endswith(CODE) and not archive.has(digest):
                    archive.keep_file(f"{layout.workdir}/{name}")
        if self._packages:
            yield {"files": programs, "packages": sorted(self._packages)}
        if others or data_sets:
            yield {"files": others, "data_sets": data_sets}

    def _is_own(self, name: str, changed: float, *, is_binary: bool) -> bool:
        """Compiled code, such as torch.save, and the shell's tools write without a word to us."""
        is_recent = any(a["started"] <= changed <= (a["ended"] or math.inf) for a in self._history)
        return is_recent and (is_binary or not os.path.exists(f"{self._layout.workdir}/{name}"))

    def _entries(self) -> Iterator[list[str]]:
        for name in sorted(name for name in files.entries(self._folder) if name.startswith(LOG)):
            log = os.fsdecode(files.read_bytes(f"{self._folder}/{name}"))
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
