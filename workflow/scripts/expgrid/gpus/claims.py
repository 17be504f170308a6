"""Claims on this host's GPUs, shared by every project and user on it.

A claim is a file that counts while it is locked or the leader that it names lives, so a crash
cannot leave one behind. They are kept on the local disk, where `flock` works.
"""

from __future__ import annotations

import fcntl
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO

from expgrid.gpus.choice import Claim
from expgrid.gpus.probe import Gpu
from expgrid.store import files, processes

DEFAULT_CLAIMS_FOLDER = "/tmp/expgrid-gpu-claims"  # not TMPDIR, which differs between users


def claims_folder() -> str:
    return os.environ.get("EXPGRID_CLAIMS", DEFAULT_CLAIMS_FOLDER)


@contextmanager
def deciding() -> Iterator[None]:
    """Shut out other runners between reading the claims and adding one."""
    folder = claims_folder()
    with suppress(FileExistsError):
        os.mkdir(folder)
        os.chmod(folder, 0o1777)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def live_claims() -> dict[str, list[Claim]]:
    """By GPU UUID. Call it while `deciding`."""
    claims = defaultdict(list)
    for name in files.entries(folder := claims_folder()):
        path = os.path.join(folder, name)
        with suppress(OSError, ValueError, LookupError, TypeError), open(path) as file:
            rows = [json.loads(line) for line in file]
            # A leader inside a container cannot hold the lock.
            if _is_locked(file) or any(map(processes.is_alive, rows[1:])):
                content, owns = rows[0], partial(_owns, rows[1:])
                claim = Claim(content["label"], content["gpu_mem"], owns, content.get("until"))
                for uuid in content["uuids"]:
                    claims[uuid].append(claim)
            else:
                os.unlink(path)
    return claims


class HeldClaim:
    def __init__(
        self, gpus: list[Gpu], label: str, gpu_mem: int | None, until: float | None
    ) -> None:
        """Call it while `deciding`."""
        self.gpus, uuids = gpus, [gpu.uuid for gpu in gpus]
        self._path = os.path.join(claims_folder(), os.urandom(8).hex())
        self.descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(self.descriptor, 0o644)
        fcntl.flock(self.descriptor, fcntl.LOCK_EX)
        content = {"uuids": uuids, "label": label, "gpu_mem": gpu_mem, "until": until}
        _append(self.descriptor, content)

    def release(self) -> None:
        files.remove(self._path)
        os.close(self.descriptor)


def name_leader(descriptor: int, leader: processes.Identity) -> None:
    """Tell others whose processes those on a held claim's GPUs are."""
    with deciding():
        _append(descriptor, leader)


def _append(descriptor: int, content: object) -> None:
    os.write(descriptor, json.dumps(content).encode() + b"\n")


def _is_locked(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _owns(leaders: list[processes.Identity], pid: int) -> bool:
    found = processes.status(pid)
    return bool(found and any(processes.belongs(pid, found, leader) for leader in leaders))
