"""Under a snapshot, imports that lead into the live project are led to the task's copy of it.

Editable installs and absolute entries of sys.path would otherwise run today's code.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

from .layout import Layout, is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def redirect_imports(layout: Layout) -> None:
    redirect = _Redirect(layout)
    sys.path_hooks.insert(0, redirect.finder_for)
    for entry in list(filter(redirect.copy_of, sys.path_importer_cache)):
        del sys.path_importer_cache[entry]
    finders: list[Any] = sys.meta_path
    finders.insert(finders.index(PathFinder) + 1, redirect)


class _Redirect:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._in_search: set[str] = set()

    def copy_of(self, live: str) -> str | None:
        """None for a folder that is not the live project's."""
        folder = os.path.abspath(live)
        if is_within(os.path.realpath(folder), os.path.realpath(self._layout.workdir)):
            return None
        prefix = self._layout.prefix_of(folder)
        copy = None if prefix is None else os.path.normpath(f"{self._layout.workdir}/{prefix}")
        return None if copy == folder else copy

    def finder_for(self, entry: str) -> Any:
        """A path hook. It serves .pth files, PYTHONPATH and sys.path.insert."""
        copy = self.copy_of(entry)
        for hook in sys.path_hooks if copy and os.path.exists(copy) else ():
            try:
                return hook(copy or entry)
            except ImportError:
                continue
        raise ImportError

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """A finder for what is not on sys.path. Those of editable installs come after it."""
        if name in self._in_search:
            return None
        self._in_search.add(name)
        try:
            finders: list[Any] = sys.meta_path
            for finder in finders[finders.index(self) + 1 :]:
                spec = (
                    finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                )
                if spec:
                    return self._moved(spec)
            return None if path else self._deleted_since(name)
        finally:
            self._in_search.discard(name)

    def _moved(self, spec: ModuleSpec) -> ModuleSpec:
        folder, name = os.path.split(spec.origin or "")
        copy = self.copy_of(folder) if spec.has_location else None
        if copy is None or not os.path.exists(f"{copy}/{name}"):
            return spec
        from importlib.util import spec_from_file_location

        return spec_from_file_location(spec.name, f"{copy}/{name}") or spec

    def _deleted_since(self, name: str) -> ModuleSpec | None:
        """An editable install no longer knows a package that has left the live project."""
        layout = self._layout
        for below in ("/src", ""):
            spec = PathFinder.find_spec(name, [layout.workdir + below])
            origin = spec.origin if spec else None
            if origin and not os.path.exists(layout.project + origin[len(layout.workdir) :]):
                return spec
        return None
