"""Put a launch's code into the results folder: its snapshot of the project, and the hook."""

from __future__ import annotations

import os
from pathlib import Path

import expgrid.hook
from expgrid.errors import UserError, abridge
from expgrid.hook.kinds import digest_of
from expgrid.hook.layout import is_within
from expgrid.quantities import count
from expgrid.runner.code.loading import PYTHONS, TOOLS
from expgrid.store import files
from expgrid.store.code_archive import CodeArchive, Snapshot
from expgrid.store.folder import Store

_MOST_FILES, _MOST_BYTES = 20_000, 500 * 1024**2
# Read now, since an upgrade may replace them during a long launch.
_HOOK = {
    path.name: path.read_bytes() for path in sorted(Path(expgrid.hook.__path__[0]).glob("*.*"))
}


def take_snapshot(project: str, store: Store) -> tuple[str, str]:
    """Returns its id, and a line about it."""
    from expgrid.control.project_files import ProjectFiles  # few launches need its library

    selection, archive = ProjectFiles(project, store.results).select(), CodeArchive(store.results)
    if len(selection.copied) > _MOST_FILES or selection.size > _MOST_BYTES:
        size = f"{len(selection.copied):,} files and {selection.size / 1024**2:,.0f} MiB"
        problem = f"the project's code has {size}, over the limit of {_MOST_FILES:,} and 500"
        raise UserError(f"snapshot: {problem}; list its data in .gitignore, or set snapshot: false")
    snapshot: Snapshot = {"files": {}, "links": {}, "in_place": selection.in_place, "times": {}}
    for name in selection.copied:
        path = f"{project}/{name}"
        try:
            if not os.path.islink(path):
                info = os.stat(path)
                digest = archive.keep(files.read_bytes(path), info.st_mode)
                snapshot["files"][name] = digest, info.st_mode & 0o777 | 0o600
                snapshot["times"][name] = info.st_mtime_ns
            elif is_within(target := os.path.realpath(path), project):
                snapshot["links"][name] = os.path.relpath(target, os.path.dirname(path))
            else:
                snapshot["in_place"].append(name)
        except (FileNotFoundError, PermissionError) as error:
            if error.filename != path:
                raise
            snapshot["in_place"].append(name)
    line = f"Snapshot: {count(len(snapshot['files']), 'file')}."
    line += f" Read in place, as data: {abridge(selection.data, 5)}." if selection.data else ""
    return archive.add_snapshot(snapshot), line


def install_hook(store: Store) -> str:
    """Returns the folder for PYTHONPATH. It never changes, so queued tasks can rely on it."""
    folder = f"{store.private}/hooks/{digest_of(repr(_HOOK).encode())[:12]}"
    for name, content in _HOOK.items():
        paths, mode = [name if name == "sitecustomize.py" else f"_expgrid_hook/{name}"], 0o666
        if name == "wrapper.sh":
            paths, mode = [f"bin/{program}/{program}" for program in (*PYTHONS, *TOOLS)], 0o777
        for path in (f"{folder}/{path}" for path in paths):
            if not os.path.exists(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                files.write_bytes(path, content, mode=mode)
    return folder
