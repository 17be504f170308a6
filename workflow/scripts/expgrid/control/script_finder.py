"""Guess which of the project's own programs a command runs."""

from __future__ import annotations

import itertools
import os
import re

from expgrid.plan.project import Project
from expgrid.store import files

_SCRIPT_ENDINGS = (".py", ".sh", ".bash", ".r", ".jl", ".pl", ".lua", ".js", ".ipynb")
_LARGEST_SCRIPT_BYTES = 10 * 1024**2


class ScriptFinder:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._is_script: dict[str, bool] = {}

    def named_in(self, script: str) -> list[str]:
        quoted = re.findall(r"'([^'\n]+)'", script) + re.findall(r'"([^"\n]+)"', script)
        modules = [
            f"{root}{name.replace('.', '/')}{ending}"
            for name in re.findall(r"-m\s+([\w.]+)", script)
            for root, ending in itertools.product(("", "src/"), (".py", "/__main__.py"))
        ]
        words = {*re.findall(r"[^\s'\"=;&|<>()]+", script), *quoted, *modules}
        for folder in re.findall(r"\b(?:cd|pushd)\s+['\"]?([\w./-]+)", script):
            words |= {os.path.join(folder, word) for word in words}
        paths = {os.path.normpath(word).removeprefix(f"{self._project.root}/") for word in words}
        return sorted(filter(self._is_project_script, paths))

    def _is_project_script(self, word: str) -> bool:
        path = os.path.join(self._project.root, word)
        if os.path.isabs(word) or path.startswith(f"{self._project.store.results}/"):
            return False
        if word not in self._is_script:
            self._is_script[word] = (
                os.path.isfile(path)
                and (word.lower().endswith(_SCRIPT_ENDINGS) or os.access(path, os.X_OK))
                and not os.path.exists(os.path.join(os.path.dirname(path), "..", "pyvenv.cfg"))
                and files.size(path) < _LARGEST_SCRIPT_BYTES
            )
        return self._is_script[word]
