"""Under a snapshot, the calls that treat a link otherwise than the folder that it stands for.

wrapper.sh does the same for the shell's tools.
"""

from __future__ import annotations

import os

from .layout import Layout, is_within, link_target
from .tracker import Tracker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Links:
    def __init__(self, layout: Layout, tracker: Tracker) -> None:
        self._project, self._tracker = layout.project, tracker
        self._workdir = os.path.realpath(layout.workdir)
        self._walked: set[str] = set()

    def handlers(self) -> dict[str, Callable[..., object]]:
        """By audit event."""
        return {
            "shutil.rmtree": self._removing,
            "os.remove": self._unlinking,
            "os.walk": lambda top, _, __, follows_links: self._walking(top, not follows_links),
            "pathlib.Path.rglob": lambda top, _: self._walking(top, True),
            "pathlib.Path.glob": lambda top, pattern: self._walking(top, "**" in str(pattern)),
        }

    def _removing(self, typed: Any, descriptor: int | None = None) -> None:
        """It refuses a link, so that becomes an empty folder. The runner sees to the project."""
        path = os.path.abspath(os.fsdecode(typed))
        if descriptor is not None or not os.path.isdir(path):
            return
        live = link_target(path)
        if live and is_within(live, self._project):
            self._unlinking(path, -1)
            os.unlink(path)
            os.mkdir(path)
        elif not os.path.islink(path) and (name := self._name_of(os.path.realpath(path))):
            self._tracker.log("removed", name)

    def _unlinking(self, typed: Any, descriptor: int) -> None:
        live = link_target(os.fsdecode(typed)) if descriptor < 0 else None
        if live and is_within(live, self._project):
            self._tracker.log("removed", os.path.relpath(live, self._project))

    def _walking(self, top: Any, skips_links: bool) -> None:
        name = self._name_of(os.path.realpath(os.fsdecode(top))) if skips_links else None
        if name is not None and name not in self._walked:
            self._walked.add(name)
            self._tracker.log("walked", name)

    def _name_of(self, real: str) -> str | None:
        return real[len(self._workdir) + 1 :] if is_within(real, self._workdir) else None
