"""expgrid init"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from expgrid.cli import scaffold
from expgrid.errors import UserError
from expgrid.grid.locations import (
    DEFAULT_GRID,
    LOCATIONS_FILE,
    SITE_FILE,
    SPARE_SITE_FILE,
    Locations,
)
from expgrid.sites.model import SiteFile
from expgrid.store import files
from expgrid.store.folder import Store
from expgrid.yamlfile.document import Document
from expgrid.yamlfile.validate import validate

_SNAKEFILE = "workflow/Snakefile"
_SPARE_GRID = "workflow/grid.yaml"
_SPARE_RESULTS = "results-expgrid"


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "An empty folder gets an example to run. No file of yours is overwritten."
    parser.add_argument("folder", nargs="?", default=".", type=Path, metavar="DIR")
    parser.add_argument(
        "--grid",
        metavar="FILE",
        help=f"the project's grid, in place of {DEFAULT_GRID}; if it is missing, a starter",
    )
    parser.add_argument(
        "--profile",
        action="append",
        default=[],
        choices=scaffold.profile_names(),
        help="link it, for `snakemake --profile`; default: slurm, and oar on its clusters",
    )


def run(arguments: Namespace) -> None:
    folder: Path = arguments.folder
    grid = None if arguments.grid is None else _grid_name(folder, arguments.grid)
    is_project = _is_project(folder)
    if is_project and not (grid or arguments.profile):
        raise UserError(f"{folder}: already has {_SNAKEFILE}; to change its grid, add --grid FILE")
    if is_project:
        locations = _reconfigure(folder, grid, arguments.profile)
    elif grid or _has_visible_entries(folder):
        locations = _move_in(folder, grid, arguments.profile)
    else:
        locations = _make_example(folder)
    _ignore(folder, locations)
    if not is_project:  # last, so that an init that has failed can be repeated
        _add(folder, {_SNAKEFILE: scaffold.snakefile()})
    print(f"{'Changed the' if is_project else 'Made a'} project. ", end="")
    print(f"Its grid is {locations.grid}. To run it:")
    if not folder.samefile("."):
        print(f"  cd {shlex.quote(str(folder))}")
    print("  snakemake")


def _make_example(folder: Path) -> Locations:
    for part in ("config", "examples/charlm", "profiles", "workflow/schemas"):
        _add(folder, scaffold.copies(part))
    _link_profiles(folder, scaffold.profile_names())
    return Locations()


def _move_in(folder: Path, grid: str | None, profiles: list[str]) -> Locations:
    """Beside the user's own files, as little as possible goes outside workflow/."""
    locations = _locations_beside(folder, grid)
    _save(folder, locations)
    if not (folder / locations.site_file(folder)).exists():
        sites = locations.sites or (
            SITE_FILE if locations.grid == DEFAULT_GRID else SPARE_SITE_FILE
        )
        _add(folder, {sites: scaffold.sample_sites()})
        print(f"Wrote {sites}, for your cluster's account, partition and modules.")
    _add(folder, scaffold.copies("workflow/schemas") | scaffold.copies("profiles", "workflow"))
    _link_profiles(folder, profiles or (["slurm", "oar"] if shutil.which("oarsub") else ["slurm"]))
    return locations


def _reconfigure(folder: Path, grid: str | None, profiles: list[str]) -> Locations:
    locations = Locations.of(folder)
    if grid:
        _save(folder, locations := locations.model_copy(update={"grid": grid}))
    _link_profiles(folder, profiles)
    return locations


def _locations_beside(folder: Path, grid: str | None) -> Locations:
    """The usual ones, except where the user has something else under that name."""
    found = Locations.of(folder)
    grid, sites, results = grid or found.grid, found.sites, found.results
    if _is_other_than_a_grid(folder, grid):
        print(f"Kept your own {grid}, which is not a grid. To name the grid yourself: --grid FILE")
        grid = _SPARE_GRID
    if not sites and _is_other_than_sites(folder / SITE_FILE):
        print(f"Kept your own {SITE_FILE}, which is not a valid site file.")
        sites = SPARE_SITE_FILE
    if _is_users_own(folder / results):
        if "results" not in _keys(folder, grid):
            print(f"Kept your own {results}. Results go to {_SPARE_RESULTS}.")
        results = _SPARE_RESULTS
    return Locations(grid=grid, sites=sites, results=results)


def _save(folder: Path, locations: Locations) -> None:
    if not os.path.lexists(folder / locations.grid):
        _add(folder, {locations.grid: scaffold.starter_grid(folder, locations.grid)})
        print(f"Wrote a starter grid to {locations.grid}. Put your own command there.")
    path = folder / LOCATIONS_FILE
    if path.exists() or locations.model_dump(exclude_defaults=True):
        path.parent.mkdir(exist_ok=True)
        files.write_bytes(str(path), scaffold.locations_file(locations))


def _is_project(folder: Path) -> bool:
    # Snakemake takes the first of these that it finds.
    for name in ("Snakefile", "snakefile", _SNAKEFILE):
        if os.path.lexists(folder / name):
            if name == _SNAKEFILE and scaffold.is_our_snakefile(folder / name):
                return True
            remedy = "choose another folder, or include the grid there as a Snakemake module"
            raise UserError(f"{folder}: already has {name}; {remedy}")
    return False


def _grid_name(folder: Path, typed: str) -> str:
    """From the project's root. `init repo --grid repo/grid.yaml` means repo's grid.yaml too."""
    root, path = Path(os.path.abspath(folder)), Path(os.path.abspath(os.path.expanduser(typed)))
    if not path.is_relative_to(root):
        path = Path(os.path.abspath(root / os.path.expanduser(typed)))
    if not path.is_relative_to(root):  # either may be spelt through a link
        root, path = root.resolve(), path.parent.resolve() / path.name
    leads_out = not (path.exists() or path.resolve().is_relative_to(root.resolve()))
    if leads_out or not path.is_relative_to(root):
        remedy = "name a file in it, like experiments.yaml"
        raise UserError(f"--grid: {typed!r} is outside the project; {remedy}")
    name = str(path.relative_to(root))
    is_taken = name in (LOCATIONS_FILE, SITE_FILE, SPARE_SITE_FILE) or path.is_dir()
    is_named_well = name.isprintable() and (path.exists() or path.suffix in (".yaml", ".yml"))
    if is_taken or not is_named_well:
        raise UserError(f"--grid: {typed!r} cannot be a grid; name a file like experiments.yaml")
    if path.exists():
        Document.read(path, name)  # says where a grid is not valid YAML
    if _is_other_than_a_grid(folder, name):
        problem = 'is not a grid, which has "experiments" and "stages"'
        raise UserError(f"{name}: {problem}; give --grid a new name, such as experiments.yaml")
    if _would_be_ignored(folder, name):
        remedy = "name a file that you can commit, like experiments.yaml"
        raise UserError(f"--grid: git would ignore {typed!r}; {remedy}")
    return name


def _would_be_ignored(folder: Path, grid: str) -> bool:
    """By the lines that init adds to .gitignore, or by the user's own."""
    results = _results(folder, grid, Locations.of(folder).results)
    if _is_users_own(folder / results):
        results = _SPARE_RESULTS
    path = Path(grid)
    if path.is_relative_to(results) or {".git", ".snakemake", "__pycache__"} & {*path.parts}:
        return True
    if not shutil.which("git"):
        return False
    command = ["git", "-C", str(folder), "check-ignore", "--", f"./{grid}", _SNAKEFILE]
    ignored = subprocess.run(command, capture_output=True, check=False).stdout
    # A repository further up may ignore the whole project.
    return bool(ignored) and _SNAKEFILE.encode() not in ignored


def _results(folder: Path, grid: str, default: str) -> str:
    typed = _keys(folder, grid).get("results")
    return os.path.normpath(typed if isinstance(typed, str) else default)


def _keys(folder: Path, name: str) -> dict[str, Any]:
    """Empty for a file that is missing or cannot be understood."""
    try:
        data = Document.read(folder / name, name).data
    except UserError:
        return {}
    return data if isinstance(data, dict) else {}


def _is_other_than_a_grid(folder: Path, name: str) -> bool:
    try:
        has_content = (folder / name).stat().st_size > 0
    except FileNotFoundError:
        return False
    return has_content and not _keys(folder, name).keys() >= {"experiments", "stages"}


def _is_other_than_sites(path: Path) -> bool:
    try:
        validate(Document.read(path, SITE_FILE), SiteFile)
    except UserError:
        return path.exists()
    return False


def _is_users_own(results: Path) -> bool:
    store = Store(results)
    is_ours = os.path.isdir(store.private) or store.stages()
    return results.is_file() or (_has_visible_entries(results) and not is_ours)


def _has_visible_entries(folder: Path) -> bool:
    return any(not name.startswith(".") for name in files.entries(str(folder)))


def _add(folder: Path, contents: dict[str, bytes]) -> None:
    for name, content in contents.items():
        if not os.path.lexists(path := folder / name):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        elif not (path.is_file() and path.read_bytes() == content):
            print(f"Kept your own {name}")


def _link_profiles(folder: Path, names: list[str]) -> None:
    """Snakemake looks for --profile NAME in the project's root, never in profiles/."""
    is_example = not (folder / "workflow/profiles").is_dir()
    for name in names:
        target = f"profiles/{name}"
        if not (is_example and (folder / target).is_dir()):
            _add(folder, scaffold.copies(target, "workflow"))
            target = f"workflow/{target}"
        if not os.path.lexists(link := folder / name):
            link.symlink_to(target)
        elif link.resolve() != (folder / target).resolve():
            print(f"Kept your own {name}; use --profile {target}")


def _ignore(folder: Path, locations: Locations) -> None:
    """Add the lines that .gitignore lacks."""
    results = _results(folder, locations.grid, locations.results)
    wanted = [".snakemake/", "__pycache__/"]
    if not re.match(r"/|~|\.\.?(/|$)", results):
        pattern = re.sub(r"[][*?\\]", r"\\\g<0>", results)
        ours = ["store/", ".expgrid/"] if _is_users_own(folder / results) else [""]
        # With its slash, a line would miss a link to another disk.
        is_link = (folder / results).is_symlink()
        wanted[:0] = [f"/{pattern}"] if is_link else [f"/{pattern}/{part}" for part in ours]
    path = folder / ".gitignore"
    text = os.fsdecode(path.read_bytes()) if path.exists() else ""
    present = {line.strip().strip("/") for line in text.splitlines()}
    if missing := [line for line in wanted if line.strip("/") not in present]:
        ending = "\r\n" if "\r\n" in text else "\n"
        lines = ["", *missing] if text and not text.endswith("\n") else missing
        with path.open("ab") as file:
            file.write(os.fsencode("".join(line + ending for line in lines)))
        if text:
            print(f"Added to .gitignore: {' '.join(missing)}")
