"""The files that made up a result's declared outputs, and which of them have gone since."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from expgrid.store import files, markers
from expgrid.store.execution import PRUNED, Execution
from expgrid.store.record_schema import Record

_LISTING = "outputs.json"
"""The names that are too many for the record, which every launch reads."""
_MOST_IN_RECORD = 20
_MOST_LISTED = 100_000


def unmatched(execution: Execution, patterns: Sequence[str]) -> list[str]:
    if missing := [p for p in patterns if next(_matches(execution.out, p), None) is None]:
        with suppress(PermissionError):  # globs take a fault of the disk for absence
            files.entries(execution.out)
        missing = [p for p in missing if next(_matches(execution.out, p), None) is None]
    return missing


def note(execution: Execution, record: Record, patterns: Sequence[str]) -> None:
    """No fault here may cost a result: it is then checked like one from before such notes."""
    with suppress(OSError):
        found = {pattern: sorted(_files(execution.out, pattern)) for pattern in patterns}
        long = {pattern: names for pattern, names in found.items() if len(names) > _MOST_IN_RECORD}
        if found:
            record["outputs"] = {p: len(own) if p in long else own for p, own in found.items()}
        if long:
            files.write_json(execution.file(_LISTING), long)


def lost(execution: Execution, patterns: Sequence[str]) -> list[str]:
    """What is gone of a finished task's files. `patterns` are the outputs that it declares now."""
    record = execution.record()
    if record and record["state"] != "done":
        return []
    if not patterns:
        return _lost_with_none_declared(execution)
    if record and "outputs" in record:
        noted = ((p, record["outputs"][p]) for p in patterns if p in record["outputs"])
        gone = [name for pair in noted for name in _lost_of(execution, *pair)]
    else:
        gone = _lost_with_no_note(execution, patterns)
    return list(dict.fromkeys(gone))


def _lost_with_none_declared(execution: Execution) -> list[str]:
    if markers.is_set(execution.file(PRUNED)):
        return ["the files that `expgrid gc --outputs` deleted"]
    is_purged = not (execution.has("task.json") or execution.has("command.sh"))
    return ["all of its files"] if is_purged and not _files(execution.out, ".") else []


def _lost_of(execution: Execution, pattern: str, noted: list[str] | int) -> list[str]:
    present = _files(execution.out, pattern)
    if isinstance(count := noted, int):
        noted = (files.read_json(execution.file(_LISTING)) or {}).get(pattern, [])
        if not noted and len(present) < count:
            return [f"{count - len(present):,} of the {count:,} files of {pattern}"]
    assert isinstance(noted, list)
    gone = [n for n in noted if n not in present and not files.exists(f"{execution.out}/{n}")]
    return gone or ([] if present else unmatched(execution, [pattern]))


def _lost_with_no_note(execution: Execution, patterns: Sequence[str]) -> list[str]:
    """All that is known is that each pattern which it declared then had a match."""
    try:
        task = files.read_json(execution.file("task.json"))
    except PermissionError:  # earlier releases kept a site's env in it
        return unmatched(execution, patterns)
    if task is None:  # a purge has been here, and may have left only folders
        return [pattern for pattern in patterns if not _files(execution.out, pattern)]
    is_worker = task["team"] and task["team"]["trainers"]  # it may be done without having run
    return [] if is_worker else unmatched(execution, [p for p in patterns if p in task["outputs"]])


def _matches(out: str, pattern: str) -> Iterator[str]:
    found = chain([pattern], glob.iglob(pattern, root_dir=out, recursive=True))
    return (os.path.normpath(path) for path in found if os.path.exists(f"{out}/{path}"))


def _files(out: str, pattern: str) -> set[str]:
    """It lists folders and opens no file. A link counts as one file, while it leads somewhere."""
    seen: set[str] = set()

    def walk(path: str, is_folder: bool) -> Iterator[str]:
        if path in seen:  # ** matches a folder, and what it holds as well
            return
        seen.add(path)
        if not is_folder:
            yield path
            return
        with suppress(PermissionError), os.scandir(f"{out}/{path}") as entries:
            for entry in entries:
                if not entry.is_symlink() or os.path.exists(entry.path):
                    name = os.path.normpath(f"{path}/{entry.name}")
                    yield from walk(name, entry.is_dir(follow_symlinks=False))

    def is_folder(path: str) -> bool:
        return os.path.isdir(path) and not os.path.islink(path)

    found = (walk(path, is_folder(f"{out}/{path}")) for path in _matches(out, pattern))
    return set(islice(chain.from_iterable(found), _MOST_LISTED))
