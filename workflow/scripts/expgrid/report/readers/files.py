"""Find the files that a stage names, and read each in its format."""

from __future__ import annotations

import glob
import json
import math
import os
import re
import stat
from contextlib import suppress

from expgrid.plan.unit import Unit
from expgrid.report import conll
from expgrid.report.readers.content import Content, CutShort, as_metric
from expgrid.report.readers.delimited_text import read_delimited
from expgrid.report.readers.event_files import MissingLibrary, read_events
from expgrid.report.readers.json_text import read_json

_MIB = 1024**2
_CLOCK_SKEW_SECONDS = 600


class Unreadable(Exception):
    """Its text names the file and the cause."""

    def __init__(self, problem: str, *, is_malformed: bool = False, is_cut_short: bool = False):
        super().__init__(problem)
        self.is_malformed, self.is_cut_short = is_malformed, is_cut_short


def matches(unit: Unit, pattern: str) -> list[str]:
    """Their names under its {dir}, the newest last. Of equals, version_10 follows version_9."""
    folder, pattern = unit.execution.out, pattern.removeprefix("{dir}/")
    if os.access(f"{folder}/{pattern}", os.F_OK, follow_symlinks=False):
        return [pattern]
    if not glob.has_magic(pattern):
        return []
    # Times from after the task's end are those of a copy, and tell nothing.
    ended = unit.history[-1].ended if unit.history and not unit.is_live else None
    latest, ages = (ended or math.inf) + _CLOCK_SKEW_SECONDS, {}
    for name in glob.iglob(pattern, root_dir=folder, recursive=True):
        with suppress(FileNotFoundError):  # an old checkpoint, deleted just now
            if not stat.S_ISDIR((info := os.stat(f"{folder}/{name}")).st_mode):
                ages[name] = min(info.st_mtime, latest), by_numbers(name)
    return sorted(ages, key=ages.__getitem__)


def by_numbers(name: str) -> str:
    """A key for sorting."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def read_file(folder: str, name: str, *, most_mib: int, is_whole: bool = True) -> Content:
    path = f"{folder}/{name}"
    try:
        if not stat.S_ISREG((info := os.stat(path)).st_mode):
            raise Unreadable(f"{name} is not a file; name one, or write a glob like {name}/*.csv")
        if "tfevents" in os.path.basename(name):
            return read_events(path)
        if info.st_size > most_mib * _MIB:
            raise ValueError(f"over {most_mib} MiB")
        with open(path, "rb") as file:
            text = _decoded(file.read())
        return _read_text(text, os.path.splitext(name)[1].lower(), is_whole)
    except OSError as error:
        raise Unreadable(f"{name} cannot be read ({error.strerror})") from None
    except MissingLibrary as error:
        raise Unreadable(f"{name} {error}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        is_cut_short = isinstance(error, CutShort)
        problem = f"{name} is malformed ({error})"
        raise Unreadable(problem, is_malformed=True, is_cut_short=is_cut_short) from None


def _decoded(content: bytes) -> str:
    text = content.decode(json.detect_encoding(content), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _read_text(text: str, suffix: str, is_whole: bool) -> Content:
    if not (first_line := re.search(r"\S.*", text)):
        raise CutShort("empty")
    try:
        if first_line[0].startswith(("{", "[")):
            return read_json(text)
        if suffix in (".csv", ".tsv") or "\t" in first_line[0]:
            return _read_conll(text) or read_delimited(text, is_whole=is_whole)
        raise ValueError("not a JSON object; a CSV file's name must end in .csv")
    except ValueError:
        if content := _read_conll(text):
            return content
        raise


def _read_conll(text: str) -> Content | None:
    cells = conll.last_table(text)
    return Content({name: as_metric(cell) for name, cell in cells.items()}) if cells else None
