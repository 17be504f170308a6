"""A task's standard output: backwards for its last values, forwards for its curves."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from expgrid.plan.unit import Unit
from expgrid.report.readers.content import Column, Log, as_metric
from expgrid.report.text import without_terminal_codes
from expgrid.runner.host_labels import unlabelled

_FIRST_CHUNK_BYTES = 16 * 1024
_LARGEST_CHUNK_BYTES = 4 * 1024**2
_LONGEST_MATCH = 4096  # characters, for a match of several lines that straddles two chunks
_CRASHES = ("exit", "oom", "gpu-oom")


def output_backwards(unit: Unit) -> Iterator[str]:
    """Overlapping stretches of it, the last first, back to the latest crash."""
    start = 0
    for earlier, later in pairwise(unit.history):
        if earlier.outcome in _CRASHES:
            start = later.log_offsets.stdout
    try:
        # NFS may give an old size, and so an earlier epoch's value, until the file is opened.
        with open(path := unit.execution.file("stdout.log"), "rb") as log:
            end = os.fstat(log.fileno()).st_size
    except FileNotFoundError:
        return
    size, overlap = _FIRST_CHUNK_BYTES, ""
    while end > start:
        with open(path, "rb") as log:
            log.seek(begin := max(end - size, start))
            chunk = log.read(end - begin)
        if begin > start:
            # Begin at a line: a pattern could match the rest of one wrongly.
            line_end = re.search(rb"\r\n?|\n", chunk)
            chunk = chunk[line_end.end() :] if line_end else b""
        text = re.sub(r"\r\n?", "\n", chunk.decode(errors="replace"))
        yield (text := _plain(text, unit) + overlap)
        overlap = text[: text.rfind("\n", 0, _LONGEST_MATCH) + 1]
        end -= len(chunk)
        size = min(4 * size, _LARGEST_CHUNK_BYTES) if chunk else 2 * size


def output_log(unit: Unit, patterns: dict[str, str]) -> Log:
    """A row for each line on which a match ends, in every attempt."""
    columns: dict[str, Column] = {name: {} for name in patterns}
    for offset, text in _output_forwards(unit):
        for name, pattern in patterns.items():
            for match in re.finditer(pattern, text, re.MULTILINE):
                if match[1]:
                    row = offset + text.find("\n", match.end(1) - 1)
                    columns[name][row] = as_metric(match[1])
    return Log({name: column for name, column in columns.items() if column})


def _output_forwards(unit: Unit) -> Iterator[tuple[int, str]]:
    """Overlapping stretches of whole lines, each with the position of its first character."""
    offset, text = 0, ""
    path = unit.execution.file("stdout.log")
    with suppress(FileNotFoundError), open(path, encoding="utf-8", errors="replace") as log:
        while chunk := log.read(_LARGEST_CHUNK_BYTES) + log.readline(_LARGEST_CHUNK_BYTES):
            if unit.state == "done" and not chunk.endswith("\n"):
                chunk += "\n"
            overlap = text.find("\n", -_LONGEST_MATCH) + 1
            offset += overlap
            text = text[overlap:] + _plain(chunk[: chunk.rfind("\n") + 1], unit)
            yield offset, text


def _plain(text: str, unit: Unit) -> str:
    hosts = [host for attempt in unit.history for host in attempt.hosts]
    return unlabelled(without_terminal_codes(text), hosts)
