"""The calls that a command and all that it starts make on the files of its folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_LINE = re.compile(r"\d+ +([\d.]+) (\w+)\((.*)")
# A path, and the folder that it is relative to if the call takes one.
_PATH = re.compile(r'(?:<([^>]*)>, )?"([^"]*)"')


class Call(NamedTuple):
    time: float
    name: str
    path: Path
    """From the folder."""

    @property
    def is_open(self) -> bool:
        return self.name.startswith(("open", "creat"))


def traced(command: Sequence[str], log: Path) -> list[str]:
    """Only calls that name a path stop the command, so it keeps most of its speed."""
    options = ["--follow-forks", "--seccomp-bpf", "--trace=%file", "-ttt", "--decode-fds=path"]
    return ["strace", *options, f"--output={log}", *command]


def calls_on(folder: Path, log: Path) -> Iterator[Call]:
    """`folder` is also where the command ran. Calls that fail count, as they do on a server."""
    for line in log.read_text().splitlines():
        if (call := _LINE.match(line)) and call[2] != "getcwd":
            paths = _PATH.findall(call[3])
            base, name = paths[call[2].startswith("symlink")] if paths else ("", "")
            path = Path(os.path.normpath(folder / base / name))
            if name and path.is_relative_to(folder):
                yield Call(float(call[1]), call[2], path.relative_to(folder))
