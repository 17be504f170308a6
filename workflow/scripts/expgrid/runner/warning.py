"""Which of an attempt's processes get its warning, and when.

A trainer that handles the signal must keep its loader's workers while it saves, so a process that
handles it shields those below it. `backends/pool/outermost.sh` has the same rules for containers.
"""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from expgrid.runner.shell import FILTERS, LAUNCHERS, SHELLS
from expgrid.runner.signals import STOP_SIGNALS
from expgrid.store import files, processes

Role = Literal["spared", "handler", "rank", "attached", "plain"]
"""spared: the signal would make it harm the trainer.
rank: a handler that its parent, the first rank, waits for whenever it saves.
attached: it does not handle the signal, but has pipes of its own, which a handler may be using.
"""


class Process(NamedTuple):
    status: processes.Status
    words: list[str]
    variables: dict[str, str]
    caught: int
    ignored: int

    @property
    def program(self) -> str:
        return os.path.basename(self.words[0])

    def catches(self, name: str) -> bool:
        return bool(self.caught & bit(name))


class Outermost:
    """Knows only the processes of the moment of the warning. Later ones may be saving."""

    def __init__(self, family: Mapping[int, processes.Status], name: str) -> None:
        self._live = {pid: _examine(pid, status) for pid, status in family.items()}
        self._roles = {pid: self._role(pid, name) for pid in self._live}
        for pid, process in self._live.items():
            if process.program in SHELLS and "/command.sh" in " ".join(process.words):
                # The site's wrapper would pass it only to this shell, which waits for its trainer.
                wrappers = (p for p in self._ancestors(pid) if self._live[p].program not in SHELLS)
                self._roles.update(dict.fromkeys(wrappers, "spared"))
        self._unwarned = {pid for pid, role in self._roles.items() if role != "spared"}

    def due(self) -> list[int]:
        """Each process once: as others end, it is the turn of those that they held back."""
        for pid, process in list(self._live.items()):
            if not (now := processes.status(pid)) or now.born != process.status.born:
                del self._live[pid]
        handlers = {pid for pid in self._live if self._roles[pid] in ("handler", "rank")}
        above_handlers = {above for pid in handlers for above in self._ancestors(pid)}
        due = [
            pid
            for pid in self._unwarned.intersection(self._live)
            if (self._roles[pid] == "rank" or handlers.isdisjoint(self._ancestors(pid)))
            and not (self._roles[pid] == "attached" and pid in above_handlers)
        ]
        self._unwarned.difference_update(due)
        return due

    def _ancestors(self, pid: int) -> Iterator[int]:
        while (pid := self._live[pid].status.parent) in self._live:
            yield pid

    def _role(self, pid: int, name: str) -> Role:
        process = self._live[pid]
        children = [other for other in self._live.values() if other.status.parent == pid]
        if is_filter(pid, process.status.name) or _is_launcher(process, children):
            return "spared"
        if process.program in SHELLS:
            return "handler" if _passes_it_on(process, children, name) else "plain"
        if not process.catches(name):
            is_wrapper = any(child.words != process.words for child in children)  # not a loader's
            return "attached" if is_wrapper and _has_own_pipe(pid) else "plain"
        parent = self._live.get(process.status.parent)
        return "rank" if parent and _is_further_rank(process, parent) else "handler"


def bit(name: str) -> int:
    """In the masks of /proc/PID/status."""
    return 1 << signal.Signals[f"SIG{name}"] - 1


def is_filter(pid: int, name: str) -> bool:
    """Without its filter, a trainer would die at its next print, before it has saved."""
    if name not in FILTERS:
        return False
    with suppress(OSError):
        return _is_pipe(pid, "0")
    return True


def _is_launcher(process: Process, children: list[Process]) -> bool:
    """torchrun, which goes by many names, would signal the workers too and kill after 30 s."""
    mark = "TORCHELASTIC_RUN_ID"
    has_ranks = mark not in process.variables and any(mark in c.variables for c in children)
    return has_ranks or process.program in LAUNCHERS


def _passes_it_on(shell: Process, children: list[Process], name: str) -> bool:
    """Whether it is in `trap 'kill $!' TERM; train & wait`. Other traps run only afterwards."""
    # Ours catch all the signals, as does bash for the sake of a trap on EXIT.
    has_trap = name != "INT" and shell.catches(name) and not all(map(shell.catches, STOP_SIGNALS))
    # A shell makes its jobs in the background ignore INT.
    is_waiting = all(child.ignored & ~shell.ignored & bit("INT") for child in children)
    return has_trap and is_waiting


def _is_further_rank(process: Process, parent: Process) -> bool:
    """As Lightning starts them. The first one's workers inherit LOCAL_RANK too."""
    is_numbered = process.variables.get("LOCAL_RANK", "0") != "0"
    is_worker = any("multiprocessing" in word for word in process.words[1:])
    return is_numbered and not is_worker and "LOCAL_RANK" not in parent.variables


def _has_own_pipe(pid: int) -> bool:
    with suppress(OSError):
        own = (name for name in os.listdir(f"/proc/{pid}/fd") if int(name) > 2)
        return any(_is_pipe(pid, name) for name in own)
    return False


def _is_pipe(pid: int, descriptor: str) -> bool:
    try:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}").startswith("pipe:")
    except FileNotFoundError:
        return False


def _examine(pid: int, status: processes.Status) -> Process:
    def read(name: str) -> str:
        try:
            return os.fsdecode(files.read_bytes(f"/proc/{pid}/{name}"))
        except OSError:  # it has ended, or is another user's
            return ""

    masks = dict(re.findall(r"^Sig(Cgt|Ign):\s(\w+)", read("status"), re.MULTILINE))
    variables = dict(entry.partition("=")[::2] for entry in read("environ").split("\0"))
    caught, ignored = (int(masks.get(kind, "0"), 16) for kind in ("Cgt", "Ign"))
    return Process(status, read("cmdline").split("\0"), variables, caught, ignored)
