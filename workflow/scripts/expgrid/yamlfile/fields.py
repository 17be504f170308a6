"""The building blocks of the file models. Each accepts the text that `Document` delivers."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import PydanticCustomError

from expgrid.errors import suggest
from expgrid.quantities import parse_duration, parse_memory

T = TypeVar("T")
SCALAR_SCHEMA = {"type": ["string", "number", "boolean", "null"]}


class Section(BaseModel):
    """A mapping with known keys. A key left empty counts as not given."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                problem = f'unknown key "{key}"; {_remedy_for_key(key, cls)}'
                raise fault_at(key, problem)
        return {key: value for key, value in data.items() if value not in (None, "~")}


def _remedy_for_key(key: str, section: type[Section]) -> str:
    if "\xa0" in key:
        return "replace its no-break space with a plain one"
    if ":" in key:
        return "put a space after the colon"
    return suggest(key, section.model_fields)


def fault_at(key: str, problem: str) -> PydanticCustomError:
    """A validation error that points at the line of one key of the mapping being checked."""
    return PydanticCustomError("at_key", "{problem}", {"key": key, "problem": problem})


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        raise ValueError('expected text; put quotes around text that begins with { or has ": "')
    if isinstance(value, list):
        raise ValueError("expected text, not a list; put quotes around text that begins with [")
    return "null" if value is None else str(value).lower()


def as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_lines(value: Any) -> str:
    return "\n".join(map(as_text, as_list(value)))


def _as_options(value: Any) -> list[str]:
    try:
        return shlex.split(_as_lines(value))
    except ValueError:
        raise ValueError("has an unclosed quote; close it") from None


def _not_boolean(value: Any) -> Any:
    return as_text(value) if isinstance(value, bool) else value


def _positive(parse: Callable[[str], float]) -> Callable[[Any], float]:
    def validate(value: Any) -> float:
        if (amount := parse(as_text(value))) <= 0:
            raise ValueError("must be more than zero; leave the key out for no limit")
        return amount

    return validate


def keys_match(pattern: str, remedy: str) -> AfterValidator:
    def validate(mapping: dict[str, T]) -> dict[str, T]:
        for key in mapping:
            if not re.fullmatch(pattern, key):
                raise fault_at(key, f'"{key}" is not a valid name; {remedy}')
        return mapping

    return AfterValidator(validate)


class _OneOrMany:
    """Tells editors that a single value may stand for a list of one."""

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        many = handler(schema)
        return {"anyOf": [many, many["items"]]}


Text = Annotated[str, PlainValidator(as_text), WithJsonSchema(SCALAR_SCHEMA)]
Many = Annotated[list[T], BeforeValidator(as_list), _OneOrMany()]
Lines = Annotated[str, PlainValidator(_as_lines), WithJsonSchema({"type": ["string", "array"]})]
Options = Annotated[
    list[str], PlainValidator(_as_options), WithJsonSchema({"type": ["string", "array"]})
]
Whole = Annotated[int, BeforeValidator(_not_boolean)]
Duration = Annotated[
    float, PlainValidator(_positive(parse_duration)), WithJsonSchema({"type": "string"})
]
Memory = Annotated[
    int, PlainValidator(_positive(parse_memory)), WithJsonSchema({"type": ["string", "integer"]})
]
Environment = Annotated[
    dict[str, Text], keys_match(r"[A-Za-z_][A-Za-z0-9_]*", "use letters, digits and _")
]
