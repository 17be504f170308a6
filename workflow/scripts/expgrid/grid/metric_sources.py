"""The forms of a stage's `metrics` and `curves`. Neither is part of the version."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import PlainValidator, WithJsonSchema

from expgrid.errors import suggest
from expgrid.yamlfile.fields import as_text, fault_at

Patterns = dict[str, str]
"""For each metric, a regular expression with one group."""


@dataclass(frozen=True)
class BestRow:
    file: str
    metric: str
    lower_is_better: bool


@dataclass(frozen=True)
class CurvesFile:
    file: str
    step: str | None = None


def file_of(source: str | Patterns | BestRow | CurvesFile | None) -> str | None:
    if source is None or isinstance(source, str):
        return source
    return None if isinstance(source, dict) else source.file


def _metrics(source: Any) -> str | Patterns | BestRow:
    if isinstance(source, str):
        return source
    if not _names_a_file(source, "best"):
        return _patterns(source)
    file = _file(source, "best")
    if "best" not in source:
        return file
    direction, _, metric = as_text(source["best"]).partition(":")
    if direction not in ("min", "max") or not metric.strip():
        raise fault_at("best", 'best: write it like "min:val_loss" or "max:val_acc"')
    return BestRow(file, metric.strip(), direction == "min")


def _curves(source: Any) -> CurvesFile | Patterns:
    if isinstance(source, str):
        return CurvesFile(source)
    if not _names_a_file(source, "file"):
        return _patterns(source)
    return CurvesFile(_file(source, "step"), as_text(source["step"]) if "step" in source else None)


def _names_a_file(source: Any, option: str) -> bool:
    """A metric may be called file or best: its pattern has parentheses."""
    if not isinstance(source, dict):
        raise ValueError(r"write a file name, or a pattern per metric like {acc: 'acc=(\S+)'}")
    return any(key in source and "(" not in as_text(source[key]) for key in ("file", option))


def _file(source: dict[str, Any], option: str) -> str:
    for key in source:
        if key not in ("file", option):
            raise fault_at(key, f'unknown key "{key}"; {suggest(key, ("file", option))}')
    if not source.get("file"):
        raise ValueError("name the log too, like file: metrics.csv")
    return as_text(source["file"])


def _patterns(source: dict[str, Any]) -> Patterns:
    for name, pattern in source.items():
        try:
            groups = re.compile(as_text(pattern)).groups
        except (re.error, ValueError, OverflowError, RecursionError) as error:
            raise fault_at(name, f"{name}: not a regular expression ({error}); mend it") from None
        if groups != 1:
            raise fault_at(name, f"{name}: put one pair of parentheses around the number")
    return dict(source)


_SCHEMA = WithJsonSchema({"type": ["string", "object"], "additionalProperties": {"type": "string"}})
MetricsSource = Annotated[str | Patterns | BestRow, PlainValidator(_metrics), _SCHEMA]
CurvesSource = Annotated[CurvesFile | Patterns | None, PlainValidator(_curves), _SCHEMA]
