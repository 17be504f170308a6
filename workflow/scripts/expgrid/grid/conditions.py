"""Which runs fit a condition of `exclude`, `only` or an override."""

from __future__ import annotations

import glob
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Protocol

from expgrid.errors import suggest
from expgrid.yamlfile.document import Document, Location

When = Mapping[str, Sequence[str]]

_REFERENCE = re.compile(r"\{([^{}\s]+)\}")


class Point(Protocol):
    def lookup(self, key: str) -> str | None: ...


class Conditions:
    def __init__(
        self,
        document: Document,
        keys: Sequence[str],
        runs: Sequence[Point],
        tuned: Collection[str] = (),
    ) -> None:
        """Whether any run fits a condition on a `tuned` key is a matter of luck."""
        self._tuned = tuned
        self._document, self._keys, self._runs = document, keys, runs
        self._indices: dict[str, dict[str, list[int]]] = {}

    def fitting(self, location: Location, when: When) -> set[int]:
        """The positions of the runs that fit. A condition that none fits is taken for a slip."""
        for key in when:
            if not self._is_key(key):
                problem = f'unknown key "{key}"; {suggest(key, self._keys)}'
                line = self._document.line((*location, key))
                raise self._document.error(location, problem, line=line)
        if any(key.removeprefix("params.") in self._tuned for key in when):
            return set.intersection(*(self._lucky(key, own) for key, own in when.items()))
        by_key = [
            set().union(*(self._matching(location, key, pattern) for pattern in patterns))
            for key, patterns in when.items()
        ]
        if not (fitting := set.intersection(*by_key)):
            problem = "no run matches all of these at once; change one, or remove the entry"
            raise self._document.error(location, problem)
        return fitting

    def _lucky(self, key: str, patterns: Sequence[str]) -> set[int]:
        return {
            position
            for position, run in enumerate(self._runs)
            if any(_agrees(run, key, own, _REFERENCE.findall(own)) for own in patterns)
        }

    def _matching(self, location: Location, key: str, pattern: str) -> list[int]:
        """As text first, so that a value with braces of its own can still be named."""
        by_value = self._by_value(key)
        found = [i for value, own in by_value.items() if fits(value, pattern) for i in own]
        if found := found or self._compared(location, key, pattern):
            return found
        problem = f'"{pattern}" matches nothing; {suggest(pattern, by_value)}'
        raise self._document.error((*location, key), problem)

    def _compared(self, location: Location, key: str, pattern: str) -> list[int]:
        if not (names := _REFERENCE.findall(pattern)):
            return []
        for name in (name for name in names if not self._is_key(name)):
            problem = f'unknown key "{name}" in "{pattern}"; {suggest(name, self._keys)}'
            raise self._document.error((*location, key), problem)
        found = [i for i, run in enumerate(self._runs) if _agrees(run, key, pattern, names)]
        if not found:
            problem = f'no run has a {key} that fits its "{pattern}"; change it, or remove it'
            raise self._document.error((*location, key), problem)
        return found

    def _by_value(self, key: str) -> dict[str, list[int]]:
        if key not in self._indices:
            index = self._indices[key] = {}
            for position, run in enumerate(self._runs):
                if (value := run.lookup(key)) is not None:
                    index.setdefault(value, []).append(position)
        return self._indices[key]

    def _is_key(self, key: str) -> bool:
        return key in self._keys or key.removeprefix("params.") in self._keys


def fits(value: str, pattern: str) -> bool:
    return value == pattern or fnmatchcase(value, pattern)


def keys_in(when: When) -> set[str]:
    """Those that it tests, and those that it compares them with."""
    patterns = (pattern for own in when.values() for pattern in own)
    return {*when, *(name for pattern in patterns for name in _REFERENCE.findall(pattern))}


def _agrees(run: Point, key: str, pattern: str, names: Collection[str]) -> bool:
    values = {name: own for name in (key, *names) if (own := run.lookup(name)) is not None}
    if not values.keys() >= {key, *names}:
        return False

    def filled(escape: Callable[[str], str]) -> str:
        return _REFERENCE.sub(lambda found: escape(values[found[1]]), pattern)

    return values[key] == filled(str) or fnmatchcase(values[key], filled(glob.escape))
