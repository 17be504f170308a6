"""Parameters as command-line words: {args} and {args:hydra}."""

from __future__ import annotations

import re

from expgrid.grid.model import Scalar, Value
from expgrid.yamlfile.fields import as_text

_HYDRA_PLAIN = re.compile(r"[A-Za-z0-9_./:+@%-]+")


def value_words(value: Value) -> list[str]:
    return [as_text(item) for item in value] if isinstance(value, list) else [as_text(value)]


def option_words(params: dict[str, Value]) -> list[str]:
    words = []
    for key, value in sorted(params.items()):
        if value is True:
            words.append(f"--{key}")
        elif value is not False and value is not None:
            words += [f"--{key}", *value_words(value)]
    return words


def hydra_words(params: dict[str, Value]) -> list[str]:
    return [f"{key}={hydra_value(value)}" for key, value in sorted(params.items())]


def hydra_value(value: Value) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_hydra_scalar, value))}]"
    return _hydra_scalar(value)


def _hydra_scalar(value: Scalar) -> str:
    if not isinstance(value, str):
        return as_text(value)
    if _HYDRA_PLAIN.fullmatch(value) and value not in ("true", "false", "null"):
        return value
    # OmegaConf would resolve ${...} even in quotes.
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    # Hydra reads a backslash as an escape only before a quote, the closing one included.
    text = re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), text)
    return f"'{text}'"
