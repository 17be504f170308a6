"""Decisions that are made by a file's being there, such as `retired`, and must outlast a purge.

Each has an empty folder as its twin, and either one is enough. Purges of files leave the folder.
Those that take empty folders too go by the time of last use, so the file is read, not looked for.
"""

from __future__ import annotations

import os
from contextlib import suppress

from expgrid.store import files

TWIN = ".twin"


def put(path: str, content: str = "") -> None:
    files.write_text(path, content or f"{os.path.basename(path)}\n", durable=True)
    add_twin(path)


def add_twin(path: str) -> None:
    with suppress(FileExistsError):
        os.mkdir(path + TWIN)


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.rmdir(path + TWIN)
    files.remove(path)


def is_set(path: str) -> bool:
    try:
        files.read_bytes(path)
    except (FileNotFoundError, NotADirectoryError):
        return files.exists(path + TWIN)
    return True
