"""Read what a finished task measured. Nothing is cached, so `metrics` can change afterwards."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import Any, TypeGuard

from expgrid.plan.unit import Unit
from expgrid.report import conll
from expgrid.report.text import without_terminal_codes
from expgrid.runner.host_labels import unlabelled

Metric = float | int | str
"""Text is a value that is not a number. It is shown, and never averaged."""

CONLL_2018 = "conll18"
_LARGEST_FILE_BYTES = 64 * 1024**2
_FIRST_CHUNK_BYTES = 16 * 1024
_LARGEST_CHUNK_BYTES = 4 * 1024**2
_LONGEST_MATCH = 4096  # characters, for a match of several lines that straddles two chunks
_NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.I | re.A)
_CRASHES = ("exit", "oom", "gpu-oom")


@dataclass(slots=True)
class Measured:
    values: dict[str, Metric] = field(default_factory=dict)
    problem: str = ""
    is_malformed: bool = False


def read_metrics(unit: Unit) -> Measured:
    settings = unit.task.stage.settings
    try:
        if isinstance(settings.metrics, dict):
            return _from_patterns(_output_backwards(unit), settings.metrics)
        if settings.metrics == CONLL_2018:
            problem = "no CoNLL 2018 table in standard output (its script needs --verbose)"
            return _from_conll(_output_backwards(unit)) or Measured(problem=problem)
        name = settings.metrics.removeprefix("{dir}/")
        if os.path.lexists(path := os.path.join(unit.execution.out, name)):
            return _from_file(path, name)
        if "metrics" in settings.model_fields_set:
            return Measured(problem=f"{name} is missing")
        return _from_conll(islice(_output_backwards(unit), 1)) or Measured()
    except OSError as error:
        return Measured(problem=f"its metrics cannot be read ({error.strerror})")


def metrics_path(unit: Unit) -> str:
    """The file that `read_metrics` would read."""
    folder, metrics = unit.execution.path, unit.task.stage.settings.metrics
    if isinstance(metrics, str):
        path = f"{folder}/out/{metrics.removeprefix('{dir}/')}"
        if os.access(path, os.F_OK):
            return path
    return f"{folder}/stdout.log"


def as_metric(text: str) -> Metric:
    text = text.strip()
    if not _NUMBER.fullmatch(text):
        return text
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 16 else float(text)


def is_number(value: Metric | None) -> TypeGuard[float]:
    return isinstance(value, int | float) and math.isfinite(value)


def _from_file(path: str, name: str) -> Measured:
    content = b""
    try:
        if os.stat(path).st_size > _LARGEST_FILE_BYTES:
            raise ValueError("over 64 MiB")
        with open(path, "rb") as file:
            content = file.read()
        if not isinstance(data := _parse(content), dict):
            raise ValueError("not a JSON object")
        pairs = list(_flatten(data, ""))
        if len(values := dict(pairs)) < len(pairs):
            raise ValueError("a key with a dot repeats a nested one")
        return Measured(values)
    except (ValueError, RecursionError) as error:
        malformed = Measured(problem=f"{name} is malformed ({error})", is_malformed=True)
        return _from_conll([content.decode(errors="replace")]) or malformed


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content, parse_int=as_metric)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
    # JSON Lines, such as one per epoch: the last is the result.
    return json.loads(content.strip().splitlines()[-1], parse_int=as_metric)


def _flatten(data: dict[str, Any], prefix: str) -> Iterator[tuple[str, Metric]]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        elif isinstance(value, str):
            yield prefix + key, as_metric(value)
        elif isinstance(value, bool | list) or value is None:
            yield prefix + key, json.dumps(value)[:200]
        else:
            yield prefix + key, value


def _from_conll(texts: Iterable[str]) -> Measured | None:
    for text in texts:
        if cells := conll.last_table(text):
            return Measured({name: as_metric(cell) for name, cell in cells.items()})
    return None


def _from_patterns(texts: Iterable[str], patterns: dict[str, str]) -> Measured:
    found: dict[str, Metric] = {}
    for text in texts:
        for name, pattern in patterns.items():
            if name not in found and (matches := re.findall(pattern, text, re.MULTILINE)):
                found[name] = as_metric(matches[-1])
        if len(found) == len(patterns):
            break
    missing = ", ".join(name for name in patterns if name not in found)
    values = {name: found[name] for name in patterns if name in found}
    return Measured(values, missing and f"{missing} missing from standard output")


def _output_backwards(unit: Unit) -> Iterator[str]:
    """Overlapping stretches of standard output, the last first, back to the latest crash."""
    start = 0
    for earlier, later in pairwise(unit.history):
        if earlier.outcome in _CRASHES:
            start = later.log_offsets.stdout
    try:
        end = os.stat(path := unit.execution.file("stdout.log")).st_size
    except FileNotFoundError:
        return
    size, overlap = _FIRST_CHUNK_BYTES, ""
    hosts = [host for attempt in unit.history for host in attempt.hosts]
    while end > start:
        with open(path, "rb") as log:
            log.seek(begin := max(end - size, start))
            chunk = log.read(end - begin)
        if begin > start:
            # Begin at a line: a pattern could match the rest of one wrongly.
            line_end = re.search(rb"\r\n?|\n", chunk)
            chunk = chunk[line_end.end() :] if line_end else b""
        text = without_terminal_codes(re.sub(r"\r\n?", "\n", chunk.decode(errors="replace")))
        yield (text := unlabelled(text, hosts) + overlap)
        overlap = text[: text.rfind("\n", 0, _LONGEST_MATCH) + 1]
        end -= len(chunk)
        size = min(4 * size, _LARGEST_CHUNK_BYTES) if chunk else 2 * size
