"""Which of this machine's files a container must see."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from expgrid.backends.pool.task_settings import Mount, Settings
from expgrid.hook.layout import is_within
from expgrid.store import tree
from expgrid.store.record_schema import TaskFile

_NEVER_SENT = (".git", ".snakemake", ".expgrid-removed", "__pycache__", ".ipynb_checkpoints")
# What marks a Python environment, or the results of any grid.
_MARKS = ("pyvenv.cfg", "conda-meta", ".expgrid")


def source_files(task: TaskFile, settings: Settings, results: str) -> Iterator[str]:
    """The project less what is excluded, and every input, excluded or not."""
    project = task["project"]

    def may_be_sent(typed: str) -> bool:
        path = _normal(project, typed)
        is_mounted = any(is_within(path, mount["target"]) for mount in settings["mounts"])
        return not (is_mounted or path == results or os.path.basename(path) in _NEVER_SENT)

    def is_included(path: str) -> bool:
        names = (os.path.basename(path), os.path.relpath(path, project))
        return may_be_sent(path) and not (
            any(fnmatchcase(n, p.rstrip("/")) for n in names for p in settings["exclude"])
            or any(os.path.exists(f"{path}/{mark}") for mark in _MARKS)
        )

    walks = [tree.walk(project, project, is_included)]
    for pattern in task["inputs"]:
        for match in filter(may_be_sent, tree.matches(project, pattern, may_be_sent)):
            if os.path.exists(path := _normal(project, match)):
                walks.append(tree.walk(project, path, may_be_sent))
    return (file.name for walk in walks for file in walk)


def outside_inputs(task: TaskFile, settings: Settings) -> Iterator[str]:
    """The files and folders that hold the inputs which no other mount shows."""
    project = task["project"]
    shown = [project, *(mount["target"] for mount in settings["mounts"])]
    for typed in task["inputs"]:
        path = _normal(project, typed)
        while not os.path.exists(path) and re.search(r"[*?[]", path):
            path = os.path.dirname(path)
        if not settings["mirror"] and is_within(path, project):  # a link may lead out of it
            path = os.path.realpath(path)
            shown.append(os.path.realpath(project))
        if path != "/" and not any(is_within(path, folder) for folder in shown):
            yield path


def covering_mount(typed: str, project: str, settings: Settings) -> Mount | None:
    """A mount through which a container reads, for this input, other files than we have hashed."""
    path = _normal(project, typed)
    for mount in settings["mounts"]:
        target = mount["target"]
        is_ours = not settings["mirror"] and os.path.expanduser(mount["source"]) == target
        if not is_ours and (is_within(path, target) or is_within(target, path)):
            return mount
    return None


def _normal(project: str, typed: str) -> str:
    return os.path.normpath(tree.absolute(project, typed))
