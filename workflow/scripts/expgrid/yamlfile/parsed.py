"""Python values as a document, with the text back that another YAML reader has lost.

Snakemake's turns `no` into False, `1.10` into 1.1 and `12:00:00` into 43200.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any

import yaml

from expgrid.errors import UserError
from expgrid.yamlfile.document import MAX_DEPTH, Document
from expgrid.yamlfile.fields import as_text
from expgrid.yamlfile.scalars import Dumper, as_quoted


def as_document(values: Mapping[Any, Any], name: str, origins: Sequence[Document]) -> Document:
    """`origins` are the files that the values may have come from, at any depth."""
    nodes = [(origin.name, node) for origin in origins for node in _walk(origin.data)]
    changed = {
        _reading(text): f'"{text}" in {origin}'
        for origin, text in nodes
        if isinstance(text, str) and _is_changed_by_reading(text)
    }

    def as_typed(value: Any, typed: list[Any], depth: int) -> Any:
        """`typed` is what the files have in the place of `value`."""
        if depth > MAX_DEPTH or isinstance(value, set | frozenset):
            problem = "a set has no order" if depth <= MAX_DEPTH else f"over {MAX_DEPTH} levels"
            raise UserError(f"{name}: {problem}; write plain lists and mappings")
        if isinstance(value, Mapping):
            mappings, result = [node for node in typed if isinstance(node, dict)], {}
            for key, child in value.items():
                text = key if isinstance(key, str) else as_text(scalar(key, chain(*mappings)))
                result[text] = as_typed(child, [m[text] for m in mappings if text in m], depth + 1)
            return result
        if isinstance(value, list | tuple | range):
            lists = [node for node in typed if isinstance(node, list) and len(node) == len(value)]
            return [as_typed(v, [n[i] for n in lists], depth + 1) for i, v in enumerate(value)]
        if isinstance(value, str):  # the file knows whether 1e-4 was in quotes
            return next((text for text in typed if text == value), as_quoted(value))
        return scalar(value, typed)

    def scalar(value: Any, typed: Iterable[Any]) -> Any:
        for text in typed:
            if (_reading(text) if isinstance(text, str) else repr(text)) == repr(value):
                return text
        if origin := changed.get(repr(value)):  # code of the user's may have moved it here
            problem = f"{value} may be what Snakemake has made of {origin}"
            raise UserError(f"{name}: {problem}; put that in quotes, or write it as {_text(value)}")
        return value if value is None or isinstance(value, bool) else str(value)

    data = as_typed(values, [node for _, node in nodes if isinstance(node, dict)], 0)
    return Document(name, data, yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True))


def _walk(node: Any) -> Iterator[Any]:
    yield node
    children = chain(*node.items()) if isinstance(node, dict) else node
    for child in children if isinstance(node, dict | list) else ():
        yield from _walk(child)


def _read(text: str) -> Any:
    try:
        return yaml.safe_load(text) if re.fullmatch(r"[\w:.+-]{1,40}", text) else text
    except (yaml.YAMLError, ValueError):
        return text


@cache
def _reading(text: str) -> str:
    """As a repr, which tells 1 from 1.0 and from True."""
    return repr(_read(text))


@cache
def _is_changed_by_reading(text: str) -> bool:
    return _text(_read(text)) != text


def _text(value: Any) -> str:
    return as_text(value) if value is None or isinstance(value, bool) else str(value)
