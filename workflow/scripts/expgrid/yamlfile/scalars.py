"""Values are text as typed. Quotes still tell "1.10" from a number, and "True" from a slip."""

from __future__ import annotations

import math
import re

import yaml

# What Python users write for each, and is text here.
PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}

_WHOLE = r"(?:0|[1-9][0-9]{0,99})"  # 010 is a name, or octal
_NUMBER = re.compile(rf"[-+]?(?:{_WHOLE}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


class Quoted(str):
    """Text that was in quotes, and would be taken for something else without them."""

    __slots__ = ()


def as_quoted(text: str) -> str:
    return Quoted(text) if _quotes_matter(text) else text


def as_number(text: str) -> int | float | None:
    if isinstance(text, Quoted) or not _NUMBER.fullmatch(text):
        return None
    number = int(text) if text.lstrip("+-").isdigit() else float(text)
    return number if math.isfinite(number) else None


def _quotes_matter(text: str) -> bool:
    return text in PYTHON_WORDS or _NUMBER.fullmatch(text) is not None


class Dumper(yaml.SafeDumper):
    """Writes what a `Document` reads back the same."""

    def text(self, text: str) -> yaml.Node:
        if isinstance(text, Quoted):
            return self.represent_scalar("tag:yaml.org,2002:str", str(text), "'")
        if _quotes_matter(text):
            tag = self.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
            return self.represent_scalar(tag, text)
        return self.represent_str(text)


Dumper.add_representer(str, Dumper.text)
Dumper.add_representer(Quoted, Dumper.text)
