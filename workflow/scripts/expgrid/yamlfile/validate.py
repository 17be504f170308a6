"""Check a document against its model, and word the first fault for the person who wrote it."""

from __future__ import annotations

from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from expgrid.errors import UserError, suggest
from expgrid.yamlfile.document import Document

T = TypeVar("T")

# Top-level keys that only hold YAML anchors.
ANCHOR_PREFIXES = ("x-", "_", ".")

_EXPECTED = {
    "dict_type": "key: value pairs",
    "model_type": "key: value pairs",
    "list_type": "a list, such as [a, b]",
    "int_parsing": "a whole number",
    "int_parsing_size": "a smaller number",
    "int_type": "a whole number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
}


def validate(document: Document, model: type[T]) -> T:
    data = {} if document.data is None else document.data
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if not key.startswith(ANCHOR_PREFIXES)}
    try:
        return TypeAdapter(model).validate_python(data)
    except ValidationError as error:
        raise _explain(document, error.errors()[0]) from None


def _explain(document: Document, fault: Any) -> UserError:
    location, kind, given = fault["loc"], fault["type"], fault["input"]
    context = fault.get("ctx", {})
    if kind == "at_key":
        line = document.line((*location, context["key"]))
        return document.error(location, context["problem"], line=line)
    if kind == "missing":
        return document.error(location[:-1], f'"{location[-1]}" is missing; add it')
    if kind == "value_error":
        problem = str(context["error"])
    elif kind == "literal_error":
        choices = context["expected"].split("'")[1::2]
        problem = f"{_describe(given)} is not allowed; {suggest(str(given), choices)}"
    elif kind == "too_short":
        problem = "is empty; give at least one"
    elif kind in _EXPECTED:
        problem = f"found {_describe(given)}; write {_EXPECTED[kind]}"
    else:
        problem = f"found {_describe(given)}; {fault['msg'].replace('Input should', 'it must')}"
    return document.error(location, problem)


def _describe(value: Any) -> str:
    if isinstance(value, dict):
        return "key: value pairs"
    if isinstance(value, list):
        return "a list"
    return "nothing" if value is None else f'"{str(value)[:60]}"'
