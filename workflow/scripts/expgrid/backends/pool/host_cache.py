"""The last probe of each host, shared by all of a user's runners and commands on this machine.

Whoever finds one stale starts the next, in the background and under a lock. So a host is asked
once per poll however many tasks there are, and one that hangs holds up nobody.
"""

from __future__ import annotations

import fcntl
import os
import subprocess
import time
from collections.abc import Collection

from expgrid.backends.pool.host_probe import HostProbe, probe_script, read_probe
from expgrid.backends.pool.protocol import framed
from expgrid.backends.pool.runtime import runtime_folder
from expgrid.backends.pool.ssh import Host
from expgrid.store import files

PROBE_SECONDS = 25
_PROMPT_SECONDS = 2
_USABLE_SECONDS = 60
_IN_BACKGROUND = f"""
file=$1
shift
timeout --foreground {PROBE_SECONDS} "$@" >>"$file.next" 2>&1
mv "$file.next" "$file"
"""
_probers: list[subprocess.Popen[bytes]] = []


def latest(host: Host) -> HostProbe | None:
    try:
        with open(_path(host), errors="replace") as file:
            return read_probe(file.read().partition("\n")[2])
    except FileNotFoundError:
        return None


def post(host: Host, text: str, begun: float) -> None:
    """Share the answer, or the complaint, that some other call has brought."""
    files.write_text(_path(host), f"{begun}\n{text}")


def refresh(hosts: Collection[Host], max_age: float) -> None:
    """Does not wait."""
    _probers[:] = [process for process in _probers if process.poll() is None]
    for host in hosts:
        if _age(host) < max_age:
            continue
        with open(_path(host, "lock"), "a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            if _age(host) >= max_age:
                _probers.append(_start_probe(host, lock.fileno()))


def gather(hosts: Collection[Host], max_age: float) -> dict[Host, HostProbe]:
    """Fresh probes. For a host that is slow to answer, a recent one will do."""
    begun = time.monotonic()
    pending = [host for host in hosts if _age(host) >= max_age]
    while pending and (waited := time.monotonic() - begun) < 2 * PROBE_SECONDS:
        tolerated = waited + (max_age if waited < _PROMPT_SECONDS else _USABLE_SECONDS)
        if pending := [host for host in pending if _age(host) >= tolerated]:
            refresh(pending, max_age)
            time.sleep(0.02)
    silent = HostProbe(silence="it does not answer")
    return {host: silent if host in pending else latest(host) or silent for host in hosts}


def announce(host: Host) -> None:
    """A container has ended there, which makes the last probe wrong."""
    files.write_text(_path(host, "news"), f"{time.time()}\n")


def has_news(host: Host) -> bool:
    return _time_in(_path(host, "news")) > _time_in(_path(host))


def _start_probe(host: Host, lock: int) -> subprocess.Popen[bytes]:
    files.write_text(f"{_path(host)}.next", f"{time.time()}\n")
    with open(os.memfd_create("script"), "w+b", buffering=0) as source:
        source.write(framed(probe_script()).encode())
        source.seek(0)
        return subprocess.Popen(
            ["sh", "-c", _IN_BACKGROUND, "sh", _path(host), *host.shell(PROBE_SECONDS)],
            stdin=source,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            pass_fds=[lock],  # ssh closes it, so a shared connection does not keep it
        )


def _age(host: Host) -> float:
    try:
        return abs(time.time() - os.stat(_path(host)).st_mtime)
    except FileNotFoundError:
        return float("inf")


def _time_in(path: str) -> float:
    try:
        with open(path, "rb") as file:
            return float(file.readline())
    except (FileNotFoundError, ValueError):
        return 0


def _path(host: Host, kind: str = "probe") -> str:
    return f"{runtime_folder()}/{host.key}.{kind}"
