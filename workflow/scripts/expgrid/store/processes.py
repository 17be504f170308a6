"""Tell whether a process that a file names still lives, without being fooled by a reused id."""

from __future__ import annotations

import os
from functools import cache
from typing import NamedTuple, TypedDict

from expgrid.store import files


class Identity(TypedDict):
    host: str
    kernel: str
    """Process ids can be compared where this is equal, whatever the host is called."""
    pid: int
    born: int


class Status(NamedTuple):
    name: str
    parent: int
    session: int
    born: int


@cache
def kernel() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return f"{file.read().strip()} {os.readlink('/proc/self/ns/pid')}"


def hostname() -> str:
    return os.uname().nodename


def status(pid: int) -> Status | None:
    """None once the process has ended, even if nobody has collected it yet."""
    try:
        head, _, rest = files.read_bytes(f"/proc/{pid}/stat").rpartition(b")")
    except OSError:
        return None
    fields = rest.split(maxsplit=20)
    if not fields or fields[0] in (b"Z", b"X"):
        return None
    name = head.partition(b"(")[2].decode(errors="replace")
    return Status(name, int(fields[1]), int(fields[3]), int(fields[19]))


def identify(pid: int) -> Identity:
    found = status(pid)
    return {"host": hostname(), "kernel": kernel(), "pid": pid, "born": found.born if found else 0}


def is_visible(process: Identity) -> bool:
    """Whether `is_alive` knows the answer."""
    return process["kernel"] == kernel() and not is_hidden(process)


def is_hidden(process: Identity) -> bool:
    """With `hidepid`, /proc leaves out other users' processes. `kill` still tells of them."""
    if process["kernel"] != kernel():
        return False
    try:
        os.kill(process["pid"], 0)
    except PermissionError:
        return not os.access(f"/proc/{process['pid']}/stat", os.R_OK)
    except ProcessLookupError:
        pass
    return False


def is_alive(process: Identity) -> bool:
    found = status(process["pid"]) if process["kernel"] == kernel() else None
    return found is not None and found.born == process["born"]


def family_marker(leader: Identity) -> str:
    """The value of EXPGRID_FAMILY in the environment of everything that `leader` starts."""
    return f"{leader['pid']}.{leader['born']}"


def family(leader: Identity) -> dict[int, Status]:
    """The live processes of the session that `leader` began, and those that have left it."""
    if not is_visible(leader):
        return {}
    pids = filter(_has_session, [int(name) for name in os.listdir("/proc") if name.isdigit()])
    return {pid: found for pid in pids if (found := status(pid)) and belongs(pid, found, leader)}


def _has_session(pid: int) -> bool:
    """Kernel threads, which are most of a large server's processes, have none."""
    try:
        return os.getsid(pid) != 0
    except OSError as error:
        return not isinstance(error, ProcessLookupError)


def belongs(pid: int, process: Status, leader: Identity) -> bool:
    if process.born < leader["born"]:
        return False
    if process.session == leader["pid"]:
        # The id is not reused while its session lasts, but may have been since.
        first = status(leader["pid"])
        return first is None or first.born == leader["born"]
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:
            return f"EXPGRID_FAMILY={family_marker(leader)}\0".encode() in file.read()
    except OSError:
        return False
