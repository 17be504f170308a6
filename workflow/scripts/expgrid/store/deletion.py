"""Delete executions, or the bulk of their outputs."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from expgrid.store import markers
from expgrid.store.execution import PRUNED, Execution
from expgrid.store.folder import Store


def delete(store: Store, executions: Sequence[Execution]) -> None:
    # Out of the store first: a half-deleted execution must not pass for a whole one.
    trash = f"{store.results}/store/.trash-{os.getuid()}"
    os.makedirs(trash, exist_ok=True)
    for execution in executions:
        os.rename(execution.path, f"{trash}/{execution.id}-{os.urandom(2).hex()}")
    deleted = {execution.id for execution in executions}
    for stage in store.stages():
        for acceptance in store.acceptances(stage):
            if acceptance.execution in deleted:
                markers.remove(acceptance.path)
    _remove_tree(trash)
    with suppress(OSError):  # an earlier release's, and perhaps another user's
        _remove_tree(f"{store.results}/store/.trash")


def prunable(execution: Execution, kept: Collection[str]) -> list[str]:
    """Its files but for logs, those `kept`, and the links that lead to them."""
    out, real_out = execution.out, os.path.realpath(execution.out)
    targets = {os.path.realpath(path) for path in kept}

    def is_needed(path: str) -> bool:
        if not os.path.islink(path):
            return path.endswith(".log") or real_out + path.removeprefix(out) in targets
        real = os.path.realpath(path)
        return any(f"{target}/".startswith(f"{real}/") for target in targets)

    return [path for path in _files_under(out) if not is_needed(path)]


def prune(execution: Execution, paths: Sequence[str]) -> None:
    markers.put(execution.file(PRUNED))  # first, so that an interruption hides nothing
    _unlock(execution.path)
    for path in paths:
        os.unlink(path)
    for folder, _, _ in os.walk(execution.out, topdown=False):
        if folder != execution.out:
            with suppress(OSError):  # it holds something that is kept
                os.rmdir(folder)


def size_of(paths: Collection[str]) -> int:
    total = 0
    for path in paths:
        with suppress(OSError):
            total += os.lstat(path).st_size
    return total


def disk_use(folder: str) -> int:
    return size_of([*_files_under(folder)])


def _files_under(top: str) -> Iterator[str]:
    """With links to folders, which are never followed."""
    for folder, subfolders, names in () if os.path.islink(top) else os.walk(top):
        yield from (f"{folder}/{name}" for name in names)
        yield from filter(os.path.islink, (f"{folder}/{name}" for name in subfolders))


def _unlock(top: str) -> None:
    """A command may have left its folders read-only."""
    for folder, subfolders, _ in () if os.path.islink(top) else os.walk(top):
        for path in (f"{folder}/{name}" for name in subfolders):
            if not (os.path.islink(path) or os.access(path, os.R_OK | os.W_OK | os.X_OK)):
                with suppress(PermissionError):
                    os.chmod(path, os.stat(path).st_mode | 0o700)


def _remove_tree(folder: str) -> None:
    _unlock(folder)
    shutil.rmtree(folder)
