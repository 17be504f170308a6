"""Read what a finished task measured. Nothing is cached, so `metrics` can change afterwards."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from expgrid.plan.jobs import Job
from expgrid.store import files

Metric = float | int | str
"""Text is a value that is not a number. It is shown, and never averaged."""

_LARGEST_FILE_BYTES = 64 * 1024**2
_CHUNK_BYTES = 4 * 1024**2
_NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.I | re.A)
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CRASHES = ("exit", "oom", "gpu-oom")


@dataclass(slots=True)
class Measured:
    values: dict[str, Metric] = field(default_factory=dict)
    problem: str = ""


def read_metrics(job: Job) -> Measured:
    settings = job.task.stage.settings
    try:
        if isinstance(settings.metrics, dict):
            return _from_output(job, settings.metrics)
        return _from_file(job.execution.out, settings.metrics.removeprefix("{dir}/"))
    except (FileNotFoundError, NotADirectoryError):
        is_declared = "metrics" in settings.model_fields_set
        source = settings.metrics if isinstance(settings.metrics, str) else "stdout.log"
        return Measured(problem=f"{source} is missing" if is_declared else "")
    except OSError as error:
        return Measured(problem=f"its metrics cannot be read ({error.strerror})")


def as_metric(text: str) -> Metric:
    text = text.strip()
    if not _NUMBER.fullmatch(text):
        return text
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 16 else float(text)


def _from_file(folder: str, name: str) -> Measured:
    with open(os.path.join(folder, name), "rb") as file:
        content = file.read(_LARGEST_FILE_BYTES + 1)
    try:
        if len(content) > _LARGEST_FILE_BYTES:
            raise ValueError("over 64 MiB")
        data = _parse(content)
        if not isinstance(data, dict):
            raise ValueError("not a JSON object")
        return Measured(dict(_flatten(data, "")))
    except (ValueError, RecursionError) as error:
        return Measured(problem=f"{name} is malformed ({error})")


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


def _from_output(job: Job, patterns: dict[str, str]) -> Measured:
    found: dict[str, Metric] = {}
    for text in _output_backwards(job):
        for name, pattern in patterns.items():
            if name not in found and (matches := re.findall(pattern, text, re.MULTILINE)):
                found[name] = as_metric(matches[-1])
        if len(found) == len(patterns):
            break
    missing = ", ".join(name for name in patterns if name not in found)
    values = {name: found[name] for name in patterns if name in found}
    return Measured(values, missing and f"{missing} missing from standard output")


def _output_backwards(job: Job) -> Iterator[str]:
    """Whole lines of standard output, last chunk first, back to the last attempt that crashed."""
    start = 0
    history = job.record["history"] if job.record else []
    for earlier, later in pairwise(history):
        if earlier["outcome"] in _CRASHES:
            start = later["log_offsets"]["stdout.log"]
    with open(path := job.execution.file("stdout.log"), "rb") as log:
        end = files.size(path)
        while end > start:
            log.seek(begin := max(end - _CHUNK_BYTES, start))
            chunk = log.read(end - begin)
            if begin > start and (line_end := re.search(rb"[\r\n](?=.)", chunk, re.DOTALL)):
                chunk = chunk[line_end.end() :]
            end -= len(chunk)
            yield _TERMINAL_CODE.sub("", re.sub(r"\r\n?", "\n", chunk.decode(errors="replace")))
