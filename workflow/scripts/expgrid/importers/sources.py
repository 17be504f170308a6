"""Find job files, tell their format, and read them."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from expgrid.errors import UserError, abridge
from expgrid.importers import sbatch

_SCRIPT_SUFFIXES = (".sh", ".slurm", ".sbatch")
_NOT_COMMANDS = (".yaml", ".yml", ".toml", ".csv", ".tsv", ".jsonl", ".ipynb")
# Backups, and logs that begin with a copy of their script.
_LEFTOVER = re.compile(r"(?:~|#|\.(?:bak|orig|old|save|tmp|out|err|log|[oe]\d+))$", re.IGNORECASE)
_HEADER_BYTES = 64 * 1024


def has_directives(path: Path) -> bool:
    return any(map(sbatch.DIRECTIVE.match, _header(path)))


def may_be_script(path: Path) -> bool:
    """Enough for a file that is named by itself. In a folder, a #! line alone is a helper's."""
    if path.suffix.lower() in _SCRIPT_SUFFIXES:
        return True
    return has_directives(path) or "".join(_header(path)[:1]).startswith("#!")


def _is_script(path: Path) -> bool:
    is_named_so = path.suffix.lower() in _SCRIPT_SUFFIXES
    return is_named_so or (not _LEFTOVER.search(path.name) and has_directives(path))


class Kind(NamedTuple):
    """Of the job files in a folder."""

    fits: Callable[[Path], bool]
    plural: str
    misfit: str


JSON = Kind(lambda path: path.suffix.lower() == ".json", ".json files", "does not end in .json")
SCRIPTS = Kind(_is_script, "batch scripts", "is not a batch script")


def recognise(source: Path) -> str:
    if not source.is_dir():
        return _recognise_file(source)
    paths = visible_files(source)
    jsons, scripts = (sum(map(kind.fits, paths)) for kind in (JSON, SCRIPTS))
    if not jsons and not scripts:
        remedy = "name the folder that holds the jobs"
        if (source / "todo").is_dir():
            remedy = f'did you mean "{source / "todo"}"?'
        raise UserError(f"{source}: has no .json or .sh files; {remedy}")
    if jsons == scripts:
        remedy = "pass --format json or --format scripts"
        raise UserError(f"{source}: has as many .json files as batch scripts; {remedy}")
    return "json" if jsons > scripts else "scripts"


def _recognise_file(source: Path) -> str:
    suffix = source.suffix.lower()
    if has_directives(source):
        return "scripts"
    if suffix in _NOT_COMMANDS:
        remedy = "if each line is a shell command, pass --format commands"
        raise UserError(f"{source}: not a known kind of job file; {remedy}")
    by_suffix = {".py": "batches", ".json": "json", ".txt": "commands"}
    return by_suffix.get(suffix) or ("scripts" if may_be_script(source) else "commands")


def visible_files(folder: Path) -> list[Path]:
    """In name order. Hidden files are those of editors and file managers."""
    paths = (folder / name for name in sorted(os.listdir(folder)) if not name.startswith("."))
    return [path for path in paths if not path.is_dir()]


def job_files(source: Path, kind: Kind, warnings: list[str]) -> list[Path]:
    if not source.is_dir():
        return [source]
    paths = visible_files(source)
    if not (jobs := list(filter(kind.fits, paths))):
        raise UserError(f"{source}: has no {kind.plural}; name the folder that holds the jobs")
    if strays := sorted(path.name for path in {*paths} - {*jobs}):
        warnings.append(f"{source}: left out what {kind.misfit}: {abridge(strays)}")
    return jobs


def _header(path: Path) -> list[str]:
    """Empty for what cannot be read, or only once, like a pipe."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return sbatch.header(_with_unix_ends(_decoded(file.read(_HEADER_BYTES), "replace")))
    return []


def read_text(path: Path, errors: str = "strict") -> str:
    """Without a byte-order mark, and with Unix line ends."""
    content = path.read_bytes()
    try:
        text = _decoded(content, errors)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(f"{path}:{line}: has a NUL byte, so it is not text; save it as UTF-8")
    return _with_unix_ends(text)


def _decoded(content: bytes, errors: str) -> str:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors)


def _with_unix_ends(text: str) -> str:
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def in_project(path: Path) -> str:
    """One spelling for a path, however it was typed, since versions cover it."""
    absolute, project = path.resolve(), Path.cwd()
    if not absolute.is_relative_to(project):
        absolute = Path(os.path.abspath(path))
    return str(absolute.relative_to(project) if absolute.is_relative_to(project) else absolute)
