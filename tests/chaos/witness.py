"""What a project's commands have told of themselves, and which of its processes live."""

import json
import os
import signal
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Attempt:
    id: str
    task: str
    host: str
    gpus: list[str]
    first_step: int
    last_step: int
    complaints: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class Process:
    pid: int
    name: str
    line: str
    env: list[str]

    def signal(self, number=signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)


def attempts(root):
    """In the order in which they started."""
    found, journal = {}, root / "trace/journal"
    for line in journal.read_text().split("\n")[:-1] if journal.exists() else ():
        match json.loads(line):
            case {"event": "start", "attempt": key, "step": step} as told:
                found[key] = Attempt(key, told["task"], told["host"], told["gpus"], step, step)
            case {"event": "saved", "attempt": key, "step": step}:
                found[key].last_step = step
            case {"event": complaint, "attempt": key, "what": what}:
                found[key].complaints.append((complaint, what))
    return list(found.values())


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
    by_name = {process.name: process for process in processes(root)}
    return [(attempt, by_name[attempt.id]) for attempt in attempts(root) if attempt.id in by_name]
