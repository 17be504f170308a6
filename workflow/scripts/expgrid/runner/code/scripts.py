"""The project's scripts that shell text names, and those that they name or source in turn.

A shell has no audit hook, so this reads the text. It finds a script that is named but not run,
and misses one whose name is computed.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from expgrid.hook.kinds import PROGRAMS, PYTHON, SHELL, SMALL_BYTES
from expgrid.hook.layout import Layout

_LARGEST_SCRIPT_BYTES = 10 * 1024**2
_WORD = re.compile(r"[^\s'\"`=;&|<>()]+")
_QUOTED = (re.compile(r"'([^'\n]+)'"), re.compile(r'"([^"\n]+)"'))
_COMMENT = re.compile(r"^[ \t]*#.*|[ \t]#[ \t][^'\"\n]*$", re.MULTILINE)
_MODULE = re.compile(r"-m\s+([\w.]+)")
_FOLDER = re.compile(r"\b(?:cd|pushd)\s+['\"]?([\w./-]+)")
_RUN_AS_SHELL = re.compile(r"(?:^|[\s;&|(])(?:source|\.|(?:ba|z|da)?sh)[ \t]+(?=([^;|\n]{1,500}))")
_AFTER_VARIABLES = re.compile(r"\}|\$\w+")
_REDIRECTION = re.compile(
    r"(?:(?<![-=>])(>>?)|\btee[ \t]+(-a)?)[ \t]*['\"]?([\w./+-]+)(?![^\s'\";&|)])"
)
_RUNS_PYTHON = re.compile(r"\b(?:python[\d.]*|torchrun)(?![\w./-])")
_SETS_PYTHON_PATH = re.compile(r"\bPYTHONPATH=(?![\"']?\$\{?PYTHONPATH)")


class Scripts:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.named: list[str] = []
        """Those that the command names itself."""
        self.found: set[str] = set()
        self.written: dict[str, bool] = {}
        """The files that output is redirected to, and whether by appending."""
        self._texts: list[str] = []
        self._followed: set[str] = set()

    @classmethod
    def of(cls, command: str, layout: Layout) -> Scripts:
        scripts = cls(layout)
        scripts.follow(named := scripts._scan(command, [""]))
        scripts.named = sorted(named)
        return scripts

    def follow(self, scripts: dict[str, bool]) -> None:
        """Each with whether it is known to be shell text."""
        waiting = list(scripts.items())
        for name, is_shell in waiting:
            self.found.add(name)
            if name not in self._followed and (text := self._shell_text(name, is_shell)):
                self._followed.add(name)
                folder = os.path.dirname(name)
                waiting += self._scan(text, ["", folder, os.path.dirname(folder)]).items()

    @property
    def runs_python(self) -> bool:
        has_module = any(name.endswith(PYTHON) for name in self.found)
        return has_module and any(map(_RUNS_PYTHON.search, self._texts))

    @property
    def replaces_python_path(self) -> bool:
        """In a script. The command's own assignments have been made to keep the hook."""
        return any(map(_SETS_PYTHON_PATH.search, self._texts[1:]))

    def _shell_text(self, name: str, is_shell: bool) -> str:
        with suppress(OSError), open(f"{self._layout.workdir}/{name}", "rb") as file:
            if is_shell or name.endswith(SHELL) or re.match(rb"#!.*sh\b", file.readline(200)):
                file.seek(0)
                return os.fsdecode(file.read(SMALL_BYTES))
        return ""

    def _scan(self, text: str, folders: list[str]) -> dict[str, bool]:
        self._texts.append(text := _COMMENT.sub("", text))
        folders = [
            *folders,
            *(os.path.join(f, to) for to in _FOLDER.findall(text) for f in folders),
        ]
        words = {*_WORD.findall(text), *(w for quoted in _QUOTED for w in quoted.findall(text))}
        for module in _MODULE.findall(text):
            stems = (root + module.replace(".", "/") for root in ("", "src/"))
            words.update(stem + ending for stem in stems for ending in (".py", "/__main__.py"))
        named = {name: False for name in self._files(words, folders) if self._is_program(name)}
        for rest in _RUN_AS_SHELL.findall(text):
            first = (
                None if rest[0] == "-" else next(self._files(_WORD.findall(rest), folders), None)
            )
            if first and (first.endswith(SHELL) or not first.endswith(PROGRAMS)):
                named[first] = True
        for arrow, option, word in _REDIRECTION.findall(text):
            name = self._layout.name_of(os.path.normpath(os.path.join(self._layout.workdir, word)))
            if name and not name.endswith(PROGRAMS):
                self.written[name] = arrow == ">>" or option == "-a"
        return named

    def _files(self, words: Iterable[str], folders: list[str]) -> Iterator[str]:
        layout = self._layout
        for word in words:
            # What follows "$HERE" or $(dirname "$0") is tried from each of the folders.
            tail = _AFTER_VARIABLES.split(word)[-1]
            paths = (f"{layout.workdir}/{folder}/{tail}" for folder in dict.fromkeys(folders))
            for path in [word] if word.startswith(f"{layout.project}/") else paths:
                if os.path.isfile(path) and (name := layout.name_of(os.path.normpath(path))):
                    yield name

    def _is_program(self, name: str) -> bool:
        path = f"{self._layout.workdir}/{name}"
        with suppress(OSError):
            is_program = name.endswith(PROGRAMS) or os.access(path, os.X_OK)
            return is_program and os.stat(path).st_size < _LARGEST_SCRIPT_BYTES
        return False
