"""Exclusive ownership of a folder, across hosts, without `flock`.

Many cluster file systems do not honour `flock`, but `link` is atomic on all of them. The lease
is the file `.lease.N` with the highest N. It names its holder, or is empty once released. To take
it, link the next number into place. The holder touches the file to show other hosts that it lives.
They watch for its time to change, and so need no agreement between clocks.
"""

from __future__ import annotations

import json
import os
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

from expgrid.store import files, processes
from expgrid.store.patience import FILE_DELAY_SECONDS, OUTAGE_SECONDS, Patience, once_it_shows

_PREFIX = ".lease."
BEAT_SECONDS = 5
_MISSED_BEATS_SECONDS = 4 * BEAT_SECONDS
_SILENT_AFTER_SECONDS = 90

Standing = Literal["held", "doubtful", "lost"]


class Holder(NamedTuple):
    number: int
    beat: float
    """When it last showed life, by its own clock."""
    process: processes.Identity | None = None
    token: str | None = None
    """That of the scheduler's job that it runs in."""
    silence: float = 0
    """For how long we have watched it show no life."""
    has_stirred: bool = False
    """Whether we have ever seen it show life."""

    def presence(self) -> Literal["alive", "silent", "gone"]:
        if (process := self.process) is None:
            return "gone"
        if processes.is_visible(process):
            return "alive" if processes.is_alive(process) else "gone"
        # Our own name under another kernel means a restart, and its clock was ours.
        if process["host"] == processes.hostname() and process["kernel"] != processes.kernel():
            return "alive" if time.time() - self.beat < _SILENT_AFTER_SECONDS else "gone"
        return "alive" if self.silence < _SILENT_AFTER_SECONDS else "silent"

    def is_beating(self) -> bool:
        """Quicker than `presence` to say no, for when something else says that it has ended."""
        is_recent = self.silence < _MISSED_BEATS_SECONDS
        return self.presence() == "alive" and (is_recent or self._is_visible())

    def is_surely_beating(self) -> bool:
        """Unlike the others, it gives no benefit of the doubt at first sight."""
        return self.is_beating() and (self.has_stirred or self._is_visible())

    def is_in_doubt(self) -> bool:
        """Until it has been watched for long enough to tell whether it is beating."""
        return self.is_beating() and not self.is_surely_beating()

    def looks_older_than(self, seconds: float) -> bool:
        """A guess for those who look only once. It trusts both clocks, so nothing acts on it."""
        return not self._is_visible() and time.time() - self.beat > seconds

    def _is_visible(self) -> bool:
        return self.process is not None and processes.is_visible(self.process)


_last_changes: dict[str, tuple[Holder, float, bool]] = {}
"""By folder: its holder, when we first saw it so, and whether we had seen it otherwise."""


class Lease:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._held: str | None = None
        self._token: str | None = None
        self._content = b""
        self._handle = -1
        self._patience = Patience()

    @files.tried_again
    def holder(self) -> Holder:
        patience = Patience()
        while numbers := self._numbers():
            try:
                return self._watched(self._read(max(numbers)))
            except FileNotFoundError:  # it has been succeeded, and the list is old
                if patience.has_run_out(FILE_DELAY_SECONDS):
                    raise
                time.sleep(0.01)
        return Holder(0, 0.0)

    def take_from(self, holder: Holder, token: str | None = None) -> bool:
        """Succeed `holder`, alive or not, unless somebody else already has."""
        number = holder.number + 1
        if not self._link(path := self._path(number), token):
            return False
        numbers = {number, *self._numbers()}
        for older in numbers - {max(numbers)}:
            files.discard(self._path(older))
        if max(numbers) == number:
            self._held, self._token = path, token
            self._handle = os.open(self._folder, os.O_PATH)
        return max(numbers) == number

    def beat(self) -> Standing:
        """Show life. A lease is lost to a successor, with its folder, or after a long outage."""
        try:
            standing = self._renew() if self._held else "lost"
        except OSError:
            standing = "doubtful"
        if standing != "doubtful":
            self._patience.renew()
        elif self._patience.has_run_out(OUTAGE_SECONDS):
            return "lost"
        return standing

    def touch(self) -> None:
        """Show life for the holder, from a part of its process that does not have its Lease."""
        with suppress(OSError):
            os.utime(self._path(self.holder().number))

    def release(self) -> None:
        if self._held:
            if not _try_to_empty(self._held, self._content):
                # Others wait for as long as this process lives, which for a launch may be days.
                retry = partial(_try_to_empty, self._held, self._content)
                threading.Thread(
                    target=once_it_shows, args=(retry, OUTAGE_SECONDS), daemon=True
                ).start()
            os.close(self._handle)
        self._held = None

    def _renew(self) -> Standing:
        assert self._held
        with suppress(FileNotFoundError):
            if (content := files.read_bytes(self._held)) == self._content:
                os.utime(self._held)
                return "held"
            # Cut short by a cache, or another's in a folder that was deleted and made again.
            return "doubtful" if self._content.startswith(content) else "lost"
        # A folder that is deleted has no links left, unlike one whose mount is away.
        with suppress(OSError):
            if os.fstat(self._handle).st_nlink == 0:
                return "lost"
        if any(self._path(number) != self._held for number in self._numbers()):
            return "lost"
        return "held" if self._link(self._held, self._token) else "doubtful"  # it was purged

    @files.tried_again
    def _link(self, path: str, token: str | None) -> bool:
        scratch = files.scratch_name(path)
        try:
            with open(scratch, "wb") as file:
                content = {
                    "process": processes.identify(os.getpid()),
                    "job": token,
                    "disk_clock_ahead": os.fstat(file.fileno()).st_mtime - time.time(),
                }
                file.write(written := json.dumps(content).encode())
            # Over NFS a link that worked can report failure; the link count tells.
            with suppress(FileExistsError):
                os.link(scratch, path)
            if is_linked := os.stat(scratch).st_nlink > 1:
                self._content = written
            return is_linked
        except OSError as error:
            raise OSError(error.errno, error.strerror, self._folder) from None
        finally:
            files.discard(scratch)

    def _read(self, number: int) -> Holder:
        for _ in range(3):  # see files.read_json
            # Opening, unlike stat, makes NFS look at the server's copy.
            with open(self._path(number), "rb") as file:
                beat, text = os.fstat(file.fileno()).st_mtime, file.read()
            if not text:
                break
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                content = json.loads(text)
                own_beat = beat - content.get("disk_clock_ahead", 0)
                return Holder(number, own_beat, content["process"], content["job"])
        return Holder(number, beat)

    def _watched(self, holder: Holder) -> Holder:
        if holder.process is None:
            _last_changes.pop(self._folder, None)
            return holder
        now, last = time.monotonic(), _last_changes.get(self._folder)
        if last is None or last[0] != holder:
            last = _last_changes[self._folder] = holder, now, last is not None
        return holder._replace(silence=now - last[1], has_stirred=last[2])

    def _numbers(self) -> list[int]:
        parts = (name.partition(_PREFIX) for name in files.entries(self._folder))
        return [int(number) for before, _, number in parts if not before and number.isdigit()]

    def _path(self, number: int) -> str:
        return os.path.join(self._folder, f"{_PREFIX}{number}")


def _try_to_empty(path: str, content: bytes) -> bool:
    """False if the disk is faltering or away."""
    try:
        _empty(path, content)
    except FileNotFoundError:  # deleted, unless the disk was away; it may just have come back
        return os.path.isdir(os.path.dirname(os.path.dirname(path))) and not os.path.exists(path)
    except OSError as error:
        return error.errno not in files.PASSING_FAULTS
    return True


@files.tried_again
def _empty(path: str, content: bytes) -> None:
    with open(path, "r+b") as file:
        if content.startswith(file.read()):
            file.truncate(0)  # works on a full disk too
