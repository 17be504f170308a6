"""Moves that may cross disks, and that leave nothing half done if the runner is killed."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterator

from expgrid.store import files


def move(path: str, target: str) -> None:
    """Over any file that is there."""
    try:
        os.replace(path, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy(path, target)
        (shutil.rmtree if is_folder(path) else os.unlink)(path)


def move_if_free(path: str, target: str) -> bool:
    """A hard link claims the name, so that of two tasks that end at once only one gets it."""
    if os.path.lexists(target):
        return False
    scratch = files.scratch_name(target)
    try:
        if os.lstat(path).st_dev != os.stat(os.path.dirname(target)).st_dev:
            shutil.copy2(path, scratch, follow_symlinks=False)
        os.link(scratch if os.path.lexists(scratch) else path, target, follow_symlinks=False)
    except FileExistsError:
        return False
    except OSError:  # a disk without hard links
        move(path, target)
    finally:
        files.discard(scratch)
    files.remove(path)
    return True


def copy(path: str, target: str) -> None:
    """Over any file or link that is there."""
    scratch = files.scratch_name(target)
    try:
        if is_folder(path):
            shutil.copytree(path, scratch, symlinks=True)
            files.remove(target)
        else:
            shutil.copy2(path, scratch, follow_symlinks=False)
        os.replace(scratch, target)
    finally:
        files.discard(scratch)
        shutil.rmtree(scratch, ignore_errors=True)


def is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def files_below(top: str) -> Iterator[str]:
    """Links to folders are among them."""
    for folder, folders, names in os.walk(top):
        yield from (f"{folder}/{name}" for name in names)
        yield from filter(os.path.islink, (f"{folder}/{name}" for name in folders))
