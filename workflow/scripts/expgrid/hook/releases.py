"""The installed package that a module belongs to.

importlib.metadata knows too, but would take a task's whole allowance of time to say so.
"""

from __future__ import annotations

import os

_SITE_FOLDERS = ("/site-packages/", "/dist-packages/")
_METADATA = (".dist-info", ".egg-info")


class Releases:
    def __init__(self) -> None:
        self._sites: dict[str, _Site] = {}

    def news(self, module: str) -> tuple[str, str] | None:
        """The name and release of the package that holds this file, when it is first met."""
        for mark in _SITE_FOLDERS:
            above, found, below = module.rpartition(mark)
            if found:
                folder = above + mark
                if folder not in self._sites:
                    self._sites[folder] = _Site(folder)
                return self._sites[folder].news(below)
        return None


class _Site:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._met: tuple[str, ...] = ()
        entries = os.listdir(folder)
        metadata = [entry for entry in entries if entry.endswith(_METADATA) and "-" in entry[:-9]]
        self._by_name = {entry.partition("-")[0].lower(): entry for entry in metadata}
        # Most packages are named after their module. The others are searched first.
        modules = {entry.partition(".")[0].lower() for entry in entries}
        self._order = sorted(metadata, key=lambda entry: entry.partition("-")[0].lower() in modules)
        self._contents: dict[str, bytes] = {}

    def news(self, module: str) -> tuple[str, str] | None:
        if module.startswith(self._met):
            return None
        # A package's first file is its __init__.py, at whatever depth a namespace puts that.
        self._met += (module[: -len("__init__.py")] if module.endswith("/__init__.py") else module,)
        top = module.partition("/")[0].partition(".")[0]
        entry = self._by_name.get(top.lower()) if module.count("/") < 2 else None
        entry = entry or next((own for own in self._order if self._holds(own, module, top)), None)
        if entry is None:
            return None
        name, release = entry.rpartition(".")[0].split("-")[:2]
        return name.lower().replace("_", "-"), release

    def _holds(self, entry: str, module: str, top: str) -> bool:
        listing, line = ("RECORD", f"\n{module},")
        if entry.endswith(".egg-info"):
            listing, line = ("top_level.txt", f"\n{top}\n")
        if entry not in self._contents:
            try:
                with open(f"{self._folder}{entry}/{listing}", "rb") as file:
                    self._contents[entry] = b"\n" + file.read()
            except OSError:
                self._contents[entry] = b""
        return os.fsencode(line) in self._contents[entry]
