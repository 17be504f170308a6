"""Links that a command has left, and that would mislead once its working folder has gone."""

from __future__ import annotations

import os

from expgrid.hook.layout import is_foreign, is_within, link_target
from expgrid.runner.code.moving import copy, files_below, is_folder, move
from expgrid.runner.code.workdir import Ledger
from expgrid.store import files
from expgrid.store.execution import Execution


class StrayLinks:
    def __init__(self, execution: Execution, ledger: Ledger) -> None:
        self._work, self._out = execution.work, execution.out
        self._project, self._linked = ledger["project"], ledger["linked"]
        self.moved: dict[str, str] = {}
        """Where the project's files have gone whose links the command had moved."""

    def candidates(self) -> list[str]:
        paths = (*files_below(self._work), *files_below(self._out))
        return list(filter(os.path.islink, paths))

    def mend(self, path: str) -> None:
        live = link_target(path)
        if not (live and live in self._linked):
            self._lead_past_work(path)
        elif path != self._work + live and os.path.lexists(self.moved.get(live, live)):
            self._make_real(path, live)

    def _lead_past_work(self, path: str) -> None:
        """As after `ln -s "$PWD/data" {dir}`."""
        text = os.readlink(path)
        if text[0] == "/" or not is_within(path, self._work):  # else it moves with its target
            target = os.path.normpath(os.path.join(os.path.dirname(path), text))
            for work in {self._work, os.path.realpath(self._work)}:
                if target.startswith(f"{work}/"):
                    _point(path, target.removeprefix(work))

    def _make_real(self, path: str, live: str) -> None:
        """The command has moved or copied one of our links, and meant what it stands for."""
        if is_foreign(live) or not is_within(live, self._project):
            _point(path, live)
        elif live in self.moved or link_target(self._work + live) == live:
            copy(self.moved.get(live, live), path)
        else:
            if is_folder(live):
                os.unlink(path)
            move(live, path)
            self.moved[live] = path


def _point(link: str, target: str) -> None:
    os.symlink(target, scratch := files.scratch_name(link))
    os.replace(scratch, link)
