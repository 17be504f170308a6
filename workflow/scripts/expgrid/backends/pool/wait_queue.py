"""The order in which a project's waiting runners may start.

Each has a ticket: a file named for its project, its time of submission and its kind of need. Only
the first of each kind looks at the hosts. The line is a courtesy; claims are made on the hosts.
"""

from __future__ import annotations

import hashlib
import json
import os
import signal
import time
from contextlib import suppress
from typing import NamedTuple

from expgrid.backends.pool.placement import Need
from expgrid.backends.pool.runtime import runtime_folder
from expgrid.gpus.choice import Request
from expgrid.store import files, processes

_KEPT_SECONDS = 30


class _Holder(NamedTuple):
    need: Need
    process: processes.Identity | None


class Ticket:
    def __init__(self, results: str, submitted: float, token: str, need: Need) -> None:
        self._need = need
        self._name = f"{_digest(results)}_{submitted:020.6f}{token}_{_digest(need)}"
        self._behind: str | None = None

    def keep(self) -> None:
        """Hold the place for a moment, since runners do not start up in order."""
        self._write(None)

    def take(self) -> None:
        self._write(processes.identify(os.getpid()))

    def give_up(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{_folder()}/{self._name}")
            wake_the_first()

    def ahead(self) -> list[Need] | None:
        """The other kinds of need that came earlier. None while one of our own kind does."""
        if self._behind and _read(self._behind):
            return None
        project, _, kind = self._name.split("_")
        needs: dict[str, Need] = {}
        for name in sorted(files.entries(_folder()), reverse=True):
            other = name.rpartition("_")[2]
            is_earlier = name.startswith(project) and name < self._name
            if is_earlier and other not in needs and (holder := _read(name)):
                if other == kind:
                    self._behind = name
                    return None
                needs[other] = holder.need
        return list(needs.values())

    def _write(self, process: processes.Identity | None) -> None:
        os.makedirs(_folder(), exist_ok=True)
        files.write_json(f"{_folder()}/{self._name}", _Holder(self._need, process))


def wake_the_first() -> None:
    """SIGCHLD ends a runner's sleep, and harms no other process."""
    woken = set()
    for name in sorted(name for name in files.entries(_folder()) if not name.startswith(".")):
        project, _, kind = name.split("_")
        if (project, kind) not in woken and (holder := _read(name)):
            woken.add((project, kind))
            if holder.process:
                with suppress(ProcessLookupError):
                    os.kill(holder.process["pid"], signal.SIGCHLD)


def _read(name: str) -> _Holder | None:
    """None once its runner has left or died."""
    with suppress(FileNotFoundError), open(path := f"{_folder()}/{name}") as file:
        with suppress(ValueError):
            (hosts, request, cpus), process = json.load(file)
            is_kept = time.time() - os.fstat(file.fileno()).st_mtime < _KEPT_SECONDS
            if processes.is_alive(process) if process else is_kept:
                return _Holder(Need(hosts, Request(*request), cpus), process)
        os.unlink(path)
    return None


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]


def _folder() -> str:
    return f"{runtime_folder()}/line"
