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
_FOLDERS_REMEMBERED = 2  # those that cd has entered last
_WORD = re.compile(r"[^\s'\"`=;&|<>()]+")
_QUOTED = (re.compile(r"'([^'\n]+)'"), re.compile(r'"([^"\n]+)"'))
_COMMENT = re.compile(r"^[ \t]*#.*|[ \t]#[ \t][^'\"\n]*$", re.MULTILINE)
_MODULE = re.compile(r"-m\s+([\w.]+)")
_FOLDER = re.compile(r"\b(?:cd|pushd)\s+['\"]?([\w./-]+)")
_RUN_AS_SHELL = re.compile(
    r"(?:^|[\s;&|(])(?:source|\.|(?:ba|z|da)?sh)[ \t]+(?=([^-;|][^;|]{0,500}))"
)
_AFTER_VARIABLES = re.compile(r"\}|\$\w+")
_TARGET = r"['\"]?([\w./+-]+)['\"]?"
_REDIRECTION = re.compile(
    rf"((?<![-=>])>>?|\btee(?:[ \t]+-a)?(?=[ \t]))[ \t]*{_TARGET}(?![^\s;&|)])"
)
_COPY = re.compile(rf"\b(cp|mv|ln|sed -i)[ \t][^;&|]{{0,500}}[ \t]{_TARGET}[ \t]*(?![^;&|)])")
_RUNS_PYTHON = re.compile(r"\b(?:python[\d.]*|torchrun)(?![\w./-])")
_SETS_PYTHON_PATH = re.compile(r"\bPYTHONPATH=(?![\"']?\$\{?PYTHONPATH)")
# For anything but joining it to other folders, or printing it.
_READS_PYTHON_PATH = re.compile(
    r"^(?![ \t]*(?:echo|printf) ).*?(?<!:)(?<!:\")"
    r"\$(?:PYTHONPATH\b(?!\"?:)|\{PYTHONPATH(?!(?::?-)?\}\"?:|:\+))",
    re.MULTILINE,
)
_CHOOSES_PYTHON = re.compile(r"\bactivate\b|/python[\d.]*\b")


class Scripts:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._workdir = layout, layout.workdir
        self.named: list[str] = []
        """Those that the command names itself."""
        self.found: set[str] = set()
        self.written: dict[str, bool] = {}
        """The files that are copied or redirected to, and whether by appending."""
        self.texts: list[str] = []
        """Of the command, and of the shell scripts that were found."""
        self._names: dict[str, str | None] = {}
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
        return any(name.endswith(PYTHON) for name in self.found) and self._has(_RUNS_PYTHON)

    @property
    def sets_python_path(self) -> bool:
        return self._has(_SETS_PYTHON_PATH)

    @property
    def reads_python_path(self) -> bool:
        return self._has(_READS_PYTHON_PATH)

    @property
    def may_evade_wrappers(self) -> bool:
        """A script, unlike the command, is not made to keep the hook in PYTHONPATH."""
        return any(map(_SETS_PYTHON_PATH.search, self.texts[1:])) and self._has(_CHOOSES_PYTHON)

    def _has(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.search, self.texts))

    def _shell_text(self, name: str, is_shell: bool) -> str:
        with suppress(OSError), open(f"{self._workdir}/{name}", "rb") as file:
            if is_shell or name.endswith(SHELL) or re.match(rb"#!.*sh\b", file.readline(200)):
                file.seek(0)
                return os.fsdecode(file.read(SMALL_BYTES))
        return ""

    def _scan(self, text: str, bases: list[str]) -> dict[str, bool]:
        self.texts.append(text := _COMMENT.sub("", text))
        named: dict[str, bool] = {}
        entered: list[str] = []
        for line in text.replace("\\\n", " ").split("\n"):
            entered = [*entered, *_FOLDER.findall(line)][-_FOLDERS_REMEMBERED:]
            below = ("", *entered, "/".join(entered))
            folders = {os.path.join(base, folder) for base in bases for folder in below}
            for name in filter(self._is_program, self._files(_words(line), folders)):
                named.setdefault(name, False)
            for rest in _RUN_AS_SHELL.findall(line):
                first = next(self._files(_WORD.findall(rest), folders), "")
                if first and not first.endswith(PROGRAMS):
                    named[first] = True
            for how, word in (*_REDIRECTION.findall(line), *_COPY.findall(line)):
                target = self._layout.name_of(os.path.normpath(os.path.join(self._workdir, word)))
                if target and not target.endswith(PROGRAMS):
                    self.written[target] = how.endswith((">>", "-a"))
        return named

    def _files(self, words: Iterable[str], folders: set[str]) -> Iterator[str]:
        for word in words:
            # What follows "$HERE" or $(dirname "$0") is tried from each of the folders.
            tail = _AFTER_VARIABLES.split(word)[-1]
            if not tail or tail.startswith("-"):  # an option, of which a trainer has dozens
                continue
            paths = (f"{self._workdir}/{folder}/{tail}" for folder in sorted(folders))
            for path in [word] if word.startswith(f"{self._layout.project}/") else paths:
                if path not in self._names:
                    is_file = os.path.isfile(path)
                    self._names[path] = (
                        self._layout.name_of(os.path.normpath(path)) if is_file else None
                    )
                if name := self._names[path]:
                    yield name

    def _is_program(self, name: str) -> bool:
        path = f"{self._workdir}/{name}"
        with suppress(OSError):
            is_program = name.endswith(PROGRAMS) or os.access(path, os.X_OK)
            return is_program and os.stat(path).st_size < _LARGEST_SCRIPT_BYTES
        return False


def _words(line: str) -> set[str]:
    words = {*_WORD.findall(line), *(word for quoted in _QUOTED for word in quoted.findall(line))}
    stems = (
        root + module.replace(".", "/") for module in _MODULE.findall(line) for root in ("", "src/")
    )
    return words | {stem + ending for stem in stems for ending in (".py", "/__main__.py")}
