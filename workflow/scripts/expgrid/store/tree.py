"""The files that a path or a glob stands for, through links, as a command would read them."""

from __future__ import annotations

import glob
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

IsWanted = Callable[[str], bool]


class File(NamedTuple):
    name: str
    """As the pattern has it: from the project, from ~ or from the root."""
    location: str
    info: os.stat_result


def absolute(project: str, path: str) -> str:
    return os.path.join(project, os.path.expanduser(path))


def matches(project: str, pattern: str, is_wanted: IsWanted) -> list[str]:
    """Each step that a glob takes must be wanted. What the pattern spells out need not be."""
    if os.path.exists(absolute(project, pattern)):
        return [pattern]
    if pattern.startswith("~/"):
        pattern = glob.escape(os.path.expanduser("~")) + pattern[1:]
    fixed = len(re.split(r"[^/]*[*?\[]", pattern)[0])

    def is_wanted_below(path: str) -> bool:
        ends = (at for at, char in enumerate(f"{path}/") if char == "/" and at > fixed)
        steps = (_literally(path[:end]) for end in ends)
        return all(is_wanted(step) and os.path.exists(absolute(project, step)) for step in steps)

    found = filter(is_wanted_below, glob.glob(pattern, root_dir=project, recursive=True))
    return list(map(_literally, found))


def walk(project: str, top: str, is_wanted: IsWanted) -> Iterator[File]:
    """The regular files at or below `top`."""

    def visit(path: str, above: frozenset[tuple[int, int]]) -> Iterator[File]:
        try:
            info = os.stat(location := absolute(project, path))
        except OSError:
            if above:
                return  # a dangling link, such as an editor's lock
            raise
        if stat.S_ISREG(info.st_mode):
            yield File(os.path.normpath(path), location, info)
        elif stat.S_ISDIR(info.st_mode) and (folder := (info.st_dev, info.st_ino)) not in above:
            for name in os.listdir(location):
                if is_wanted(child := os.path.join(path, name)):
                    yield from visit(child, above | {folder})

    return visit(top, frozenset())


def is_excluded(path: str, patterns: Sequence[str]) -> bool:
    """Whether it is, or lies in, what a pattern names. One with no slash fits at any depth."""
    if not patterns:
        return False
    steps = os.path.normpath(path).split("/")
    return any(
        _begins_with(steps, (own if "/" in own else f"**/{own}").removeprefix("./").split("/"))
        for own in patterns
    )


def _begins_with(steps: Sequence[str], globs: Sequence[str]) -> bool:
    if not (globs and steps):
        return not globs
    if globs[0] == "**":
        return any(_begins_with(steps[skipped:], globs[1:]) for skipped in range(len(steps)))
    return fnmatchcase(steps[0], globs[0]) and _begins_with(steps[1:], globs[1:])


def _literally(path: str) -> str:
    """A folder that is named ~ is not the home folder."""
    return f"./{path}" if path.startswith("~") else path
