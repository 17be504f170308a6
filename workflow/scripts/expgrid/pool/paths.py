"""Which of this machine's files a container must see."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from expgrid.pool.settings import Mount, Settings
from expgrid.store.formats import TaskFile

_NEVER_SENT = (".git", ".snakemake", "__pycache__", ".ipynb_checkpoints")
# What marks a Python environment, or the results of any grid.
_MARKS = ("pyvenv.cfg", "conda-meta", ".expgrid")


def source_files(task: TaskFile, settings: Settings, results: str) -> Iterator[str]:
    """The project less what is excluded, and every input, excluded or not."""
    project = task["project"]

    def is_never_sent(path: str) -> bool:
        is_mounted = any(_is_within(path, mount["target"]) for mount in settings["mounts"])
        return is_mounted or path == results or os.path.basename(path) in _NEVER_SENT

    def is_excluded(path: str) -> bool:
        names = (os.path.basename(path), os.path.relpath(path, project))
        return (
            is_never_sent(path)
            or any(fnmatchcase(n, p.rstrip("/")) for n in names for p in settings["exclude"])
            or any(os.path.exists(f"{path}/{mark}") for mark in _MARKS)
        )

    for name in os.listdir(project):
        yield from _walk(f"{project}/{name}", is_excluded, frozenset([os.path.realpath(project)]))
    for typed in task["inputs"]:
        pattern = os.path.expanduser(typed)
        is_literal = os.path.exists(os.path.join(project, pattern))
        for match in (
            [pattern] if is_literal else glob.glob(pattern, root_dir=project, recursive=True)
        ):
            path = os.path.normpath(os.path.join(project, match))
            yield from _walk(path, is_never_sent, frozenset())


def outside_inputs(task: TaskFile, settings: Settings) -> Iterator[str]:
    """The files and folders that hold the inputs which no other mount shows."""
    project = task["project"]
    shown = [project, *(mount["target"] for mount in settings["mounts"])]
    for typed in task["inputs"]:
        path = os.path.normpath(os.path.join(project, os.path.expanduser(typed)))
        while not os.path.exists(path) and re.search(r"[*?[]", path):
            path = os.path.dirname(path)
        if not settings["mirror"] and _is_within(path, project):  # a link may lead out of it
            path = os.path.realpath(path)
            shown.append(os.path.realpath(project))
        if path != "/" and not any(_is_within(path, folder) for folder in shown):
            yield path


def covering_mount(typed: str, project: str, settings: Settings) -> Mount | None:
    """A mount through which a container reads, for this input, other files than we have hashed."""
    path = os.path.normpath(os.path.join(project, os.path.expanduser(typed)))
    for mount in settings["mounts"]:
        target = mount["target"]
        is_ours = not settings["mirror"] and os.path.expanduser(mount["source"]) == target
        if not is_ours and (_is_within(path, target) or _is_within(target, path)):
            return mount
    return None


def _walk(path: str, is_left_out: Callable[[str], bool], above: frozenset[str]) -> Iterator[str]:
    """Through links, as a command would read them."""
    if is_left_out(path):
        return
    if os.path.isfile(path):
        yield path
    elif os.path.isdir(path) and (real := os.path.realpath(path)) not in above:
        for name in os.listdir(path):
            yield from _walk(f"{path}/{name}", is_left_out, above | {real})


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")
