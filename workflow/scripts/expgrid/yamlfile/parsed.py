"""Python values as a document, with the text back that another YAML reader has lost.

Snakemake's turns `no` into False, `1.10` into 1.1 and `12:00:00` into 43200.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import yaml

from expgrid.errors import UserError
from expgrid.yamlfile.document import MAX_DEPTH, Document
from expgrid.yamlfile.fields import as_text


def as_document(values: Mapping[Any, Any], name: str, origins: Sequence[Document]) -> Document:
    """`origins` are the files that the values may have come from, at any depth."""
    typed = [mapping for origin in origins for mapping in _mappings(origin.data)]
    data = _as_typed(values, typed, name, 0)
    return Document(name, data, yaml.safe_dump(data, sort_keys=False, allow_unicode=True))


def _mappings(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
        for child in node.values():
            yield from _mappings(child)


def _as_typed(value: Any, typed: list[Any], name: str, depth: int) -> Any:
    """`typed` is what the files have in the place of `value`."""
    if depth > MAX_DEPTH:
        raise UserError(f"{name}: nested more than {MAX_DEPTH} deep; flatten it")
    if isinstance(value, Mapping):
        mappings, result = [node for node in typed if isinstance(node, dict)], {}
        for key, child in value.items():
            text = as_text(_scalar(key, (each for node in mappings for each in node)))
            below = [node[text] for node in mappings if text in node]
            result[text] = _as_typed(child, below, name, depth + 1)
        return result
    if isinstance(value, list | tuple | range):
        lists = [node for node in typed if isinstance(node, list) and len(node) == len(value)]
        return [
            _as_typed(item, [node[index] for node in lists], name, depth + 1)
            for index, item in enumerate(value)
        ]
    if isinstance(value, set | frozenset):
        raise UserError(f"{name}: a set has no fixed order; write a list")
    return _scalar(value, iter(typed))


def _scalar(value: Any, typed: Iterator[Any]) -> str | bool | None:
    for text in () if isinstance(value, str) else typed:
        with suppress(yaml.YAMLError, ValueError):
            if isinstance(text, str) and repr(yaml.safe_load(text)) == repr(value):
                return text
    return value if value is None or isinstance(value, bool) else str(value)
