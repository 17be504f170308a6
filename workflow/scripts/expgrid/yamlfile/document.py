"""A YAML file as nested dicts, lists and text, which remembers the line of everything in it."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from expgrid.errors import UserError
from expgrid.yamlfile.scalars import as_quoted

# Each holds with every alias expanded.
MAX_BYTES = 64 * 1024**2
MAX_VALUES = 5_000_000
MAX_DEPTH = 40

Location = tuple[str | int, ...]

_SPECIAL = {"true": True, "false": False, "null": None, "": None}
_STANDARD_TAGS = {"str", "int", "float", "bool", "null", "map", "seq", "merge", "timestamp"}
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep; flatten it"
_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Mapping(dict[str, Any]):
    lines: dict[str | int, int]


class _Sequence(list[Any]):
    lines: dict[str | int, int]


@dataclass(frozen=True)
class Document:
    name: str
    data: Any
    text: str

    @classmethod
    def read(cls, path: Path, name: str) -> Document:
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise UserError(f"{name}: cannot read it: {error.strerror}") from None
        if len(content) > MAX_BYTES:
            raise UserError(f"{name}:1: larger than the limit of 64 MiB; split the grid")
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            return cls.parse(content.decode("utf-16" if is_utf16 else "utf-8-sig"), name)
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise UserError(f"{name}:{line}: not UTF-8 text; save the file as UTF-8") from None

    @classmethod
    def parse(cls, text: str, name: str) -> Document:
        try:
            return cls(name, _Builder(text, name).build(), text)
        except yaml.MarkedYAMLError as error:
            raise UserError(f"{name}:{_explain_syntax(error, text)}") from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
            raise UserError(f"{name}:{line}: a control character; delete it") from None

    def line(self, location: Location, *, quoting: str = "") -> int:
        """Of the deepest part of `location` that the file has, or the next that is `quoting`."""
        line, node = 1, self.data
        for step in location:
            if step in getattr(node, "lines", ()):
                line, node = node.lines[step], node[step]
        following = enumerate(self.text.splitlines()[line - 1 :], line) if quoting else ()
        return next((number for number, text in following if quoting in text), line)

    def error(
        self, location: Location, problem: str, *, line: int = 0, quoting: str = ""
    ) -> UserError:
        """`quoting` picks the line within a text of several lines."""
        line = line or self.line(location, quoting=quoting)
        return UserError(f"{self.where(location, line)}: {problem}")

    def where(self, location: Location, line: int = 0) -> str:
        path = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in location)[1:]
        is_typed = isinstance(self.data, _Mapping) or not isinstance(self.data, dict)
        place = f"{self.name}:{line or self.line(location)}" if is_typed else self.name
        return f"{place}: {path}" if path else place


class _Anchor(NamedTuple):
    value: Any
    values: int
    characters: int
    levels: int


class _Builder:
    """Builds from parser events, so that depth and alias expansion are bounded as it goes."""

    def __init__(self, text: str, name: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, Loader=_PARSER)
        self._name = name
        self._anchors: dict[str, _Anchor] = {}
        self._values = self._characters = self._deepest = 0

    def build(self) -> Any:
        data = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                document = self._node(next(self._events), 0)
                if data is not None and document is not None:
                    raise self._error(event, "a second YAML document begins; remove this ---")
                data = document if data is None else data
        return data

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        tag = (event.tag or "").removeprefix("tag:yaml.org,2002:")
        if tag and tag not in _STANDARD_TAGS:
            raise self._error(event, f'"{tag}" is read as a YAML tag; put the value in quotes')
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = depth
        self._count(event, 1, len(getattr(event, "value", "")), depth)
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(depth)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(depth)
        elif "\0" in event.value:
            raise self._error(event, "a NUL character cannot reach a command; remove it")
        else:
            is_text = event.style or tag == "str"
            value = as_quoted(event.value) if is_text else _SPECIAL.get(event.value, event.value)
        if event.anchor:
            size = self._values - values, self._characters - characters, self._deepest - depth
            self._anchors[event.anchor] = _Anchor(value, *size)
        self._deepest = max(self._deepest, deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            remedy = f"define &{event.anchor} above it, or put the value in quotes"
            raise self._error(event, f"*{event.anchor} is an unknown alias; {remedy}")
        anchor = self._anchors[event.anchor]
        self._count(event, anchor.values, anchor.characters, depth + anchor.levels)
        return anchor.value

    def _sequence(self, depth: int) -> _Sequence:
        items = _Sequence()
        items.lines = {}
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines[len(items)] = _line(event)
            items.append(self._node(event, depth + 1))
        return items

    def _mapping(self, depth: int) -> _Mapping:
        mapping = _Mapping()
        mapping.lines = {}
        own: set[str] = set()
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._node(event, depth + 1)
            key = event.value if isinstance(event, yaml.ScalarEvent) else key
            if not isinstance(key, str):
                raise self._error(event, "a key must be a word; quote text that begins with {")
            deepest = self._deepest
            value = self._node(next(self._events), depth + 1)
            if key == "<<" and not getattr(event, "style", None):
                # What is merged joins this level, however long the chain of merges.
                self._deepest = max(deepest, self._deepest - 1 - isinstance(value, list))
                self._merge(mapping, value, event)
            elif key in own:
                first = mapping.lines[key]
                raise self._error(event, f'key "{key}" is repeated from line {first}; keep one')
            else:
                own.add(key)
                mapping[key], mapping.lines[key] = value, _line(event)
        return mapping

    def _merge(self, mapping: _Mapping, sources: Any, event: Any) -> None:
        for source in sources if isinstance(sources, list) else [sources]:
            if not isinstance(source, _Mapping):
                raise self._error(event, "<< merges mappings only; give it an alias of one")
            for key in source:
                if key not in mapping:
                    mapping[key], mapping.lines[key] = source[key], source.lines[key]

    def _count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, _TOO_DEEP)
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            limit = f"{MAX_VALUES:,} values" if self._values > MAX_VALUES else "64 MiB"
            problem = f"over the limit of {limit} once aliases are expanded"
            raise self._error(event, f"{problem}; use fewer nested aliases")

    def _error(self, event: Any, problem: str) -> UserError:
        return UserError(f"{self._name}:{_line(event)}: {problem}")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _explain_syntax(error: yaml.MarkedYAMLError, text: str) -> str:
    lines = text.splitlines() or [""]
    mark = error.problem_mark
    if re.search("flow|quoted|simple key", error.context or ""):
        mark = error.context_mark  # where the unclosed thing began
    number = min(mark.line if mark else 0, len(lines) - 1)
    if "nesting depth" in (error.problem or ""):  # libyaml looks ahead, and has a limit of its own
        return f"{number + 1}: {_TOO_DEEP}"
    line = lines[number]
    if re.match(r" *[\t\xa0]", line):
        remedy = "indent with plain spaces, not tabs or no-break spaces"
    elif re.search(r":\s+\{\w+\}|\[[^\[\]]*\{\w+\}", line):
        remedy = "put quotes around text that begins with a {placeholder} or has one inside [ ]"
    elif line.count(": ") > 1 and not re.search(r":\s+[\[{]", line):
        remedy = 'put quotes around text that contains ": ", or write it as a block after |'
    else:
        remedy = "check the indentation, brackets and quotes here and on the line above"
    return f"{number + 1}: not valid YAML ({error.problem}); {remedy}"
