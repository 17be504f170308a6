"""Parameters as a command gets them, in each form of {args}."""

from __future__ import annotations

import json
import re
from collections.abc import Collection

from expgrid.grid.template import Placeholder, PlaceholderError
from expgrid.grid.values import Scalar, Value
from expgrid.yamlfile.fields import as_text
from expgrid.yamlfile.scalars import as_number

FORMS_REMEDY = (
    "write {args}, {args:hydra}, {args:file}, or any of equals, dashes and values with commas "
    "between them, like {args:equals,dashes}"
)
_STYLES = {"equals", "dashes", "values"}
_HYDRA_PLAIN = re.compile(r"[A-Za-z0-9_./:+@%-]+")


def is_known_form(mode: str | None) -> bool:
    return mode in (None, "hydra", "file") or _STYLES.issuperset(str(mode).split(","))


def is_file(slot: Placeholder) -> bool:
    return slot.kind == "args" and slot.mode == "file"


def argument_words(slot: Placeholder, params: dict[str, Value]) -> list[str]:
    """For {args:file}, the one word is the file's content."""
    if slot.mode == "file":
        return [json.dumps({key: _json_value(value) for key, value in sorted(params.items())})]
    if slot.mode == "hydra":
        return [f"{key}={hydra_value(value)}" for key, value in sorted(params.items())]
    styles = slot.mode.split(",") if slot.mode else ()
    if "dashes" in styles:
        keys: dict[str, str] = {}
        for key in sorted(params):
            if (twin := keys.setdefault(dashed := key.replace("_", "-"), key)) != key:
                raise PlaceholderError(slot, f'"{twin}" and "{key}" are both --{dashed}; keep one')
        params = {dashed: params[key] for dashed, key in keys.items()}
    return option_words(params, styles)


def option_words(params: dict[str, Value], styles: Collection[str] = ()) -> list[str]:
    words = []
    for key, value in sorted(params.items()):
        if value is None or (isinstance(value, bool) and "values" not in styles):
            words += [f"--{key}"] if value else []
        elif "equals" in styles and not isinstance(value, list):  # parsers take one word after =
            words.append(f"--{key}={as_text(value)}")
        else:
            words += [f"--{key}", *value_words(value)]
    return words


def value_words(value: Value) -> list[str]:
    return [as_text(item) for item in value] if isinstance(value, list) else [as_text(value)]


def _json_value(value: Value) -> object:
    if isinstance(value, list):
        return list(map(_json_value, value))
    number = as_number(value) if isinstance(value, str) else None
    return value if number is None else number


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
