"""Exclusive ownership of a folder, across hosts, without `flock`.

Many cluster file systems do not honour `flock`, but `link` is atomic on all of them. The lease
is the file `.lease.N` with the highest N. It names its holder, or is empty once released. To take
it, link the next number into place. The holder touches the file to show other hosts that it lives.
"""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from typing import Literal, NamedTuple

from expgrid.store import files, processes

_PREFIX = ".lease."
BEAT_SECONDS = 5
_SILENT_AFTER_SECONDS = 90


class Holder(NamedTuple):
    number: int
    beat: float
    """When it last showed life."""
    process: processes.Identity | None
    token: str | None
    """That of the scheduler's job that it runs in."""

    def presence(self) -> Literal["alive", "silent", "gone"]:
        if self.process is None:
            return "gone"
        if processes.is_visible(self.process):
            return "alive" if processes.is_alive(self.process) else "gone"
        if time.time() - self.beat < _SILENT_AFTER_SECONDS:
            return "alive"
        # Our own name under another kernel means a restart. Another host may only be cut off.
        return "gone" if self.process["host"] == processes.hostname() else "silent"

    def is_beating(self) -> bool:
        """A quicker test than `presence`, for when something else says that it has ended."""
        is_recent = time.time() - self.beat < 4 * BEAT_SECONDS
        is_visible = self.process is not None and processes.is_visible(self.process)
        return self.presence() == "alive" and (is_visible or is_recent)


class Lease:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._held: str | None = None

    def holder(self) -> Holder:
        while numbers := self._numbers():
            number = max(numbers)
            # Opening, unlike stat, makes NFS look at the server's copy.
            with suppress(FileNotFoundError), open(self._path(number), "rb") as file:
                beat = os.fstat(file.fileno()).st_mtime
                with suppress(ValueError, KeyError, TypeError):
                    content = json.load(file)
                    return Holder(number, beat, content["process"], content["job"])
                return Holder(number, beat, None, None)
        return Holder(0, 0.0, None, None)

    def take_from(self, holder: Holder, token: str | None = None) -> bool:
        """Succeed `holder`, alive or not, unless somebody else already has."""
        number = holder.number + 1
        path = self._path(number)
        scratch = files.scratch_name(path)
        try:
            with open(scratch, "w") as file:
                json.dump({"process": processes.identify(os.getpid()), "job": token}, file)
            # Over NFS a link that worked can report failure; the link count tells.
            with suppress(FileExistsError):
                os.link(scratch, path)
            if os.stat(scratch).st_nlink < 2:
                return False
        except OSError as error:
            raise OSError(error.errno, error.strerror, self._folder) from None
        finally:
            files.remove(scratch)
        numbers = self._numbers()
        for older in numbers:
            if older < max(numbers):
                files.remove(self._path(older))
        self._held = path if max(numbers) == number else None
        return self._held is not None

    def beat(self) -> bool:
        """Show life. False if the lease has been taken away."""
        if self._held is None:
            return False
        try:
            os.utime(self._held)
        except FileNotFoundError:
            return False
        except OSError:
            pass  # a disk that falters does not end the lease
        return True

    def touch(self) -> None:
        """Show life for the holder, from a part of its process that does not have its Lease."""
        with suppress(OSError):
            os.utime(self._path(self.holder().number))

    def release(self) -> None:
        if self._held:
            with suppress(OSError):
                os.truncate(self._held, 0)  # works on a full disk too
        self._held = None

    def _numbers(self) -> list[int]:
        parts = (name.partition(_PREFIX) for name in files.entries(self._folder))
        return [int(number) for before, _, number in parts if not before and number.isdigit()]

    def _path(self, number: int) -> str:
        return os.path.join(self._folder, f"{_PREFIX}{number}")
