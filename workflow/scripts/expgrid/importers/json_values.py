"""The values of a JSON job as parameters that give the program what it got before."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass
from typing import Any

import yaml

from expgrid.grid import arguments
from expgrid.grid.values import PARAMETER_NAME, Scalar, Value
from expgrid.importers.draft import Settings

_KEYWORDS = {"true": True, "false": False, "null": None}
_ITEM = r"""(?:[\w./:+@%-]+|'[A-Za-z_][\w./-]*'|"[A-Za-z_][\w./-]*")"""
_FLAT_LIST = re.compile(rf"\[\s*(?:{_ITEM}(?:\s*,\s*{_ITEM})*\s*)?\]", re.ASCII)
_HYDRA_MAPPING = re.compile(r"\{\s*(?:[\w.-]+\s*:.*)?\}")


@dataclass(frozen=True)
class Verbatim:
    """A nested value in Hydra's grammar, which no parameter can hold."""

    text: str


def parameter(value: Any, style: str) -> Value | Verbatim:
    if style == "options":
        # The launcher printed each value with Python, so true was the word True.
        if not _is_flat(value if isinstance(value, list) else [value]):
            raise ValueError("is nested, which --key value cannot say; write it as a string")
        return [str(item) for item in value] if isinstance(value, list) else str(value)
    if isinstance(value, str):
        return _as_hydra_read_it(value)
    if isinstance(value, dict) or (isinstance(value, list) and not _is_flat(value)):
        return Verbatim(_nested(value))
    flat: Value = value
    return flat


def fits_parameters(job: Settings, style: str) -> bool:
    return not (style == "hydra" and _order_matters(job)) and all(
        re.fullmatch(PARAMETER_NAME, key) and not isinstance(value, Verbatim)
        for key, value in job.items()
    )


def words(job: Settings, style: str) -> list[str]:
    if style == "options":
        return arguments.option_words(job)
    texts = {
        key: value.text if isinstance(value, Verbatim) else arguments.hydra_value(value)
        for key, value in job.items()
    }
    return [f"{key}={texts[key]}" for key in (job if _order_matters(job) else sorted(job))]


def _as_hydra_read_it(text: str) -> Value | Verbatim:
    """The launcher passed strings unquoted, so "[0,1]" was a list and "true" a boolean."""
    if _FLAT_LIST.fullmatch(text.strip()):
        return [_list_item(item) for item in re.findall(_ITEM, text)]
    if _HYDRA_MAPPING.fullmatch(text) or _is_bracketed_list(text):
        return Verbatim(text)
    return _KEYWORDS.get(text, text)


def _list_item(item: str) -> Scalar:
    return _KEYWORDS.get(item, item.strip("'\""))


def _is_bracketed_list(text: str) -> bool:
    try:
        return text[:1] + text[-1:] == "[]" and isinstance(yaml.compose(text), yaml.SequenceNode)
    except yaml.YAMLError:
        return False


def _is_flat(items: list[Any]) -> bool:
    return not any(isinstance(item, list | dict) for item in items)


def _nested(value: Any) -> str:
    if isinstance(value, dict):
        raise ValueError("holds an object, and a job is flat; use keys like optimizer.lr")
    if isinstance(value, list):
        return f"[{','.join(map(_nested, value))}]"
    return arguments.hydra_value(value)


def _order_matters(job: Settings) -> bool:
    """Whether sorting would swap two overrides of which one adds or deletes what the other sets."""
    for earlier, later in itertools.combinations(job, 2):
        if earlier > later:
            outer, inner = sorted((earlier, later), key=lambda key: len(key.lstrip("+~")))
            path, inner_path = outer.lstrip("+~"), inner.lstrip("+~")
            replaces = outer != path or isinstance(job[outer], Verbatim | list)
            if inner_path == path or (replaces and inner_path.startswith(f"{path}.")):
                return True
    return False
