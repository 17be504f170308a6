"""The content of the files that `expgrid init` writes."""

from __future__ import annotations

import os
import re
from pathlib import Path

import yaml

from expgrid import bundled
from expgrid.grid.locations import SITE_FILE, Locations

_SCHEMA_HINT = "# yaml-language-server: $schema="
_STOP_AFTER = """\
stop_after: 5 # hold back an experiment's stage once 5 of its tasks fail alike and none succeeds

"""
_STARTER = """\
replicas: 1 # a command says {seed}: 0, 1, ...

experiments: # named sets of parameters; a command says {lr}, or {args} for all of them
  baseline:
    params: {lr: 1e-3}

snapshot: true # tasks run the code as it was at their launch, so you can go on editing

%sstages:
  train:
    # {dir} is the task's own folder, and tables read {dir}/metrics.json.
    command: echo your command here --seed {seed} --out {dir} {args}
    # resources: {gpus: 1, cpus: 4, mem: 16G, time: 3h}
"""


def profile_names() -> list[str]:
    return sorted(os.listdir(bundled("profiles")))


def copies(folder: str, under: str = "") -> dict[str, bytes]:
    """The files of a bundled folder, by their paths in the project."""
    root = Path(bundled(""))
    return {
        os.path.join(under, path.relative_to(root)): path.read_bytes()
        for path in sorted((root / folder).rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }


def snakefile() -> bytes:
    """The rules stay in the installed package, so that upgrading expgrid upgrades them."""
    text = Path(bundled("workflow/Snakefile")).read_text()
    text = re.sub(r'include: "(.+)"', r'include: bundled("workflow/\1")', text)
    return f"from expgrid import bundled\n\n{text}".encode()


def is_our_snakefile(path: Path) -> bool:
    return path.is_file() and b"rules/stages.smk" in path.read_bytes()


def starter_grid(project: Path, name: str) -> bytes:
    schema = project / "workflow/schemas/config.schema.json"
    hint = _SCHEMA_HINT + os.path.relpath(schema, (project / name).parent)
    return f"{hint}\n\n{_STARTER % _STOP_AFTER}".encode()


def is_untouched_starter(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    hint, _, rest = path.read_bytes().partition(b"\n\n")
    # That of an earlier release has no stop_after.
    is_starter = rest in ((_STARTER % lines).encode() for lines in (_STOP_AFTER, ""))
    return hint.startswith(_SCHEMA_HINT.encode()) and b"\n" not in hint and is_starter


def sample_sites() -> bytes:
    return Path(bundled(SITE_FILE)).read_bytes()


def locations_file(locations: Locations) -> bytes:
    paths = yaml.safe_dump(locations.model_dump(exclude_none=True), allow_unicode=True, width=4096)
    heading = "# Where `snakemake` and `expgrid` look, from the project's root."
    return f"{heading} `expgrid init --grid FILE` rewrites it.\n{paths}".encode()
