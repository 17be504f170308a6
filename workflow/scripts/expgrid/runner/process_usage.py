"""The memory and CPU time of one command's processes.

No figure comes from a cgroup or a scheduler: a job may hold many tasks, and counts cached files.
"""

from __future__ import annotations

import math
import os
import re
from contextlib import suppress
from resource import struct_rusage

from expgrid.store import files, processes
from expgrid.store.record_schema import Usage

# What these start runs outside the command's family.
_CLIENTS = frozenset({"docker", "podman", "ssh"})


class ProcessTally:
    """Memory is in KiB, as the kernel gives it."""

    def __init__(self, leader: processes.Identity) -> None:
        self._leader = leader
        self._together = self._largest = self._mapped_files = 0
        self._cpu_seconds = 0.0
        self._has_work_elsewhere = False

    def sample(self) -> None:
        together, cpu_seconds = 0, 0.0
        family = processes.family(self._leader)
        # Parents first: a child that is collected meanwhile is then missed, not counted twice.
        for pid in sorted(family, key=lambda pid: (family[pid].born, pid)):
            self._has_work_elsewhere |= family[pid].name in _CLIENTS
            with suppress(OSError):  # it has just ended
                cpu_seconds += _cpu_seconds(pid)
                sizes = _sizes(f"/proc/{pid}/status")
                together += _share(pid, sizes)
                self._largest = max(self._largest, sizes.get("VmHWM", 0))
                self._mapped_files = max(self._mapped_files, sizes.get("RssFile", 0))
        self._together = max(self._together, together)
        self._cpu_seconds = max(self._cpu_seconds, cpu_seconds)

    def figures(self, collected: struct_rusage | None) -> Usage:
        """`collected` is the kernel's account of the leader and all that was waited for under it.

        That misses no spike, but knows only the largest process, and nothing of orphans.
        """
        largest, cpu_seconds = self._largest, self._cpu_seconds
        if collected:
            largest = max(largest, collected.ru_maxrss)
            cpu_seconds = max(cpu_seconds, collected.ru_utime + collected.ru_stime)
        if not largest:
            return {}
        # A mapped data set fills whatever memory there is, and needs none of it.
        peak = max(self._together, largest - self._mapped_files)
        used: Usage = {"mem": math.ceil(peak / 1024), "cpu_seconds": round(cpu_seconds, 3)}
        if self._has_work_elsewhere:
            used["is_partial"] = True
        return used


def _share(pid: int, sizes: dict[str, int]) -> int:
    """Its memory that no file backs, with each shared page divided among those that share it."""
    whole = sizes.get("RssAnon", 0) + sizes.get("RssShmem", 0)
    try:
        shares = _sizes(f"/proc/{pid}/smaps_rollup")
    except (PermissionError, FileNotFoundError):  # another user's, or Linux before 4.14
        return whole
    if "Pss_Anon" in shares:
        return shares["Pss_Anon"] + shares["Pss_Shmem"]
    return min(whole, shares.get("Pss", 0))  # before Linux 5.3


def _sizes(path: str) -> dict[str, int]:
    found = re.findall(rb"^(\w+):\s+(\d+) kB$", files.read_bytes(path), re.MULTILINE)
    return {name.decode(): int(size) for name, size in found}


def _cpu_seconds(pid: int) -> float:
    """Its own, and that of the children that it has collected."""
    fields = files.read_bytes(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
