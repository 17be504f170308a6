"""expgrid init"""

from __future__ import annotations

import re
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from expgrid import bundled
from expgrid.errors import UserError, abridge
from expgrid.grid.load import DEFAULT_GRID

_COPIED = ("config", "examples/charlm", "profiles", "workflow/schemas")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", type=Path, metavar="DIR")


def run(arguments: Namespace) -> None:
    folder: Path = arguments.folder
    contents = _project_files()
    # Snakemake looks for --profile NAME in the project's root, never in profiles/.
    profiles = sorted(path.name for path in Path(bundled("profiles")).iterdir())
    clashes = [name for name in ("workflow/Snakefile", "Snakefile") if (folder / name).exists()]
    if clashes:
        raise UserError(f"{folder}: already has {abridge(clashes)}; choose another folder")
    kept = [name for name in (*contents, *profiles) if _is_taken(folder / name)]
    for name, content in contents.items():
        if name not in kept:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    for name in profiles:
        if name not in kept:
            (folder / name).symlink_to(f"profiles/{name}")
    for name in kept:
        hint = f"; use --profile profiles/{name}" if name in profiles else ""
        print(f"Kept your own {name}{hint}")
    if DEFAULT_GRID in kept:  # probably Hydra's
        print(
            "Made a project. Write a grid, or `expgrid import` one, under another name. To run it:"
        )
    else:
        print(f"Made a project. Its grid is {DEFAULT_GRID}. To run it:")
    if not folder.samefile("."):
        print(f"  cd {shlex.quote(str(folder))}")
    print("  snakemake --configfile FILE" if DEFAULT_GRID in kept else "  snakemake")


def _is_taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _project_files() -> dict[str, bytes]:
    root = Path(bundled(""))
    contents = {
        str(path.relative_to(root)): path.read_bytes()
        for folder in _COPIED
        for path in sorted((root / folder).rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    contents["workflow/Snakefile"] = _snakefile().encode()
    contents[".gitignore"] = b"/results/\n.snakemake/\n__pycache__/\n"
    return contents


def _snakefile() -> str:
    """The rules stay in the installed package, so that upgrading expgrid upgrades them."""
    text = Path(bundled("workflow/Snakefile")).read_text()
    text = re.sub(r'include: "(.+)"', r'include: bundled("workflow/\1")', text)
    return f"from expgrid import bundled\n\n{text}"
