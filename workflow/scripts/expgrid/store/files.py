"""Small files that readers on any host see whole or not at all."""

from __future__ import annotations

import errno
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

_FIRST_READ_BYTES = 4096
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
PASSING_FAULTS = (errno.ESTALE, errno.EIO, errno.ENOTCONN, errno.ETIMEDOUT, errno.ESHUTDOWN)
_PAUSES = (0, 0.1, 0.5)

_Arguments = ParamSpec("_Arguments")
_Answer = TypeVar("_Answer")


def tried_again(call: Callable[_Arguments, _Answer]) -> Callable[_Arguments, _Answer]:
    """NFS answers ESTALE for a file that another host has just replaced."""

    @wraps(call)
    def trying(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Answer:
        for pause in _PAUSES:
            try:
                return call(*args, **kwargs)
            except OSError as error:
                if error.errno not in PASSING_FAULTS:
                    raise
            time.sleep(pause)
        return call(*args, **kwargs)

    return trying


def scratch_name(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".tmp-{os.urandom(4).hex()}-{name}")


def write_text(path: str, text: str, *, durable: bool = False, mode: int = 0o666) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"), durable=durable, mode=mode)


@tried_again
def write_bytes(path: str, content: bytes, *, durable: bool = False, mode: int = 0o666) -> None:
    """`durable` also survives a power cut, and makes a network disk report that it is full."""
    scratch = scratch_name(path)
    try:
        descriptor = os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with open(descriptor, "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(descriptor)
        os.replace(scratch, path)
    except OSError as error:
        discard(scratch)
        raise OSError(error.errno, error.strerror, path) from None


def write_json(path: str, data: object, *, durable: bool = False, mode: int = 0o666) -> None:
    write_text(path, json.dumps(data, indent=1) + "\n", durable=durable, mode=mode)


@tried_again
def read_bytes(path: str) -> bytes:
    """In a third of the time that `open` takes, which tells when there are thousands."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        content = os.read(descriptor, _FIRST_READ_BYTES)
        while more := os.read(descriptor, len(content)):
            content += more
        return content
    finally:
        os.close(descriptor)


def read_json(path: str) -> Any:
    """None if the file is absent or torn. Other faults are raised: they prove nothing."""
    for _ in range(3):  # a size from a cache cuts it short, until it is opened again
        try:
            return json.loads(read_bytes(path))
        except (FileNotFoundError, NotADirectoryError):
            break
        except ValueError:
            continue
    return None


@tried_again
def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def discard(path: str) -> None:
    """Remove it if that can be done."""
    with suppress(OSError):
        os.unlink(path)


@tried_again
def touch(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))


@tried_again
def entries(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except (FileNotFoundError, NotADirectoryError):
        return 0


def tail(path: str, lines: int, start: int = 0) -> list[str]:
    """The last lines of a log from offset `start` on, as a terminal would have left them."""
    try:
        with open(path, "rb") as file:
            file.seek(max(start, size(path) - 64 * 1024))
            text = file.read().decode(errors="replace")
    except FileNotFoundError:
        return []
    shown = (line.rstrip().rpartition("\r")[2] for line in text.split("\n"))
    return [line for line in shown if line][-lines:]


def exists(path: str) -> bool:
    """Unlike `os.path.exists`, it takes no fault of the disk for an answer."""
    try:
        os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True
