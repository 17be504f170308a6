"""The names and values of parameters and metrics, as the grid file's sections have them."""

from __future__ import annotations

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from expgrid.yamlfile.fields import Many, Text, as_list

Scalar = str | bool | None
Value = Scalar | list[Scalar]

# Dots, slashes and the prefixes are there for Hydra's override keys.
PARAMETER_NAME = r"[+~]{0,2}\w[\w./@-]*"
PARAMETER_REMEDY = "write it like lr, batch-size or model.depth, with a space after its colon"


def plain_value(value: Any) -> Value:
    if isinstance(value, dict):
        raise ValueError("a parameter cannot hold key: value pairs; use names like optimizer.lr")
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        raise ValueError("a list parameter holds plain values; put a nested one in quotes")
    return list(value) if isinstance(value, list) else value


def alternatives(value: Any) -> Any:
    if value is None or value == []:
        raise ValueError("has no values; list them like [a, b]")
    if isinstance(value, str) and re.search(r", |^-\S+ -", value):
        raise ValueError(f'"{value}" is one value; write a list like [a, b]')
    return as_list(value)


def split_direction(typed: str) -> tuple[str, bool | None]:
    """The metric, and whether lower is better if min: or max: says so."""
    prefix, _, rest = typed.partition(":")
    return (rest, prefix == "min") if rest and prefix in ("min", "max") else (typed, None)


Values = Annotated[Many[Text], BeforeValidator(alternatives)]
