"""What a project's commands have told of themselves, and which of its processes live."""

import functools
import json
import os
import re
import signal
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Pack(NamedTuple):
    """One start of a pack, as the commands in it find it among their ancestors."""

    name: str
    job: str
    leader: int
    supervisor: int
    began: float

    def age(self):
        return time.clock_gettime(time.CLOCK_BOOTTIME) - self.began


@dataclass
class Attempt:
    id: str
    task: str
    host: str
    gpus: list[str]
    first_step: int
    last_step: int
    job: str | None = None
    pack: Pack | None = None
    warned: float | None = None
    """By the same clock as its pack's beginning."""
    complaints: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class Process:
    pid: int
    name: str
    line: str
    env: list[str]

    def is_alive(self):
        with suppress(OSError), open(f"/proc/{self.pid}/stat", "rb") as file:
            return re.search(rb"\(%b\) [^ZX]" % re.escape(self.name.encode()), file.read())
        return False

    def signal(self, number=signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)


def journal(root):
    path = root / "trace/journal"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return json.loads(f"[{','.join(lines)}]")


def attempts(root):
    """In the order in which they started."""
    found = {}
    for entry in journal(root):
        match entry:
            case {"event": "start", "attempt": key, "step": step} as told:
                found[key] = Attempt(key, told["task"], told["host"], told["gpus"], step, step)
                found[key].job = told["job"]
                found[key].pack = told["pack"] and Pack(*told["pack"])
            case {"event": "warned", "attempt": key, "at": at} if key in found:
                found[key].warned = at
            case {"event": "saved", "attempt": key, "step": step}:
                found[key].last_step = step
            case {"event": complaint, "attempt": key, "what": what}:
                found[key].complaints.append((complaint, what))
    return list(found.values())


def tickets(root):
    return sorted(root.glob("results/.expgrid/queues/*/[0-9]*"))


def processes(root):
    """Those that a launch in this project has started, however far they have wandered.

    Each has the project as its PWD, or an execution's folder among its arguments. Shared SSH
    connections belong to the user, not the project, and close by themselves when idle.
    """
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            line = (folder / "cmdline").read_text(errors="replace").replace("\0", " ")
            env = []
            with suppress(PermissionError):
                env = (folder / "environ").read_text(errors="replace").split("\0")
            is_ours = f"PWD={root}" in env or f"{root}/results/store/" in line
            if is_ours and not line.rstrip().endswith("[mux]"):
                name = (folder / "comm").read_text().strip()
                found.append(Process(int(folder.name), name, line, env))
    return found


def live(root):
    """Pairs of an attempt and its process."""
    pairs = ((attempt, _process_named(attempt.id)) for attempt in attempts(root))
    return [(attempt, process) for attempt, process in pairs if process and process.is_alive()]


@functools.cache
def _process_named(name):
    """An attempt takes its name before it tells of its start, so one search is enough."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        if (process := Process(int(pid), name, "", [])).is_alive():
            return process
    return None
