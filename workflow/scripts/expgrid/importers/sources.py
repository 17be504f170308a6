"""Find job files, tell their format, and read them."""

from __future__ import annotations

import codecs
import os
from pathlib import Path

from expgrid.errors import UserError, abridge

_IN_FOLDERS = {"json": ".json", "scripts": ".sh"}
_BY_SUFFIX = {".py": "batches", ".json": "json", ".sh": "scripts"}
_NOT_COMMANDS = (".yaml", ".yml", ".toml", ".csv", ".tsv", ".jsonl", ".ipynb")


def recognise(source: Path) -> str:
    if not source.is_dir():
        if source.suffix.lower() in _NOT_COMMANDS:
            remedy = "if each line is a shell command, pass --format commands"
            raise UserError(f"{source}: not a known kind of job file; {remedy}")
        return _BY_SUFFIX.get(source.suffix.lower(), "commands")
    counts = {name: len(files_ending(source, suffix)) for name, suffix in _IN_FOLDERS.items()}
    if not any(counts.values()):
        remedy = "name the folder that holds the jobs"
        if (source / "todo").is_dir():
            remedy = f'did you mean "{source / "todo"}"?'
        raise UserError(f"{source}: has no .json or .sh files; {remedy}")
    if counts["json"] == counts["scripts"]:
        remedy = "pass --format json or --format scripts"
        raise UserError(f"{source}: has as many .json files as .sh files; {remedy}")
    return max(counts, key=counts.__getitem__)


def files_ending(folder: Path, suffix: str) -> list[Path]:
    """In name order. Hidden files are those of editors and file managers."""
    paths = (folder / name for name in sorted(os.listdir(folder)) if not name.startswith("."))
    return [path for path in paths if path.name.lower().endswith(suffix) and not path.is_dir()]


def job_files(source: Path, suffix: str, warnings: list[str]) -> list[Path]:
    if not source.is_dir():
        return [source]
    if not (jobs := files_ending(source, suffix)):
        raise UserError(f"{source}: has no {suffix} files; name the folder that holds the jobs")
    if strays := sorted(path.name for path in {*files_ending(source, "")} - {*jobs}):
        warnings.append(f"{source}: left out what does not end in {suffix}: {abridge(strays)}")
    return jobs


def read_text(path: Path, errors: str = "strict") -> str:
    """Without a byte-order mark, and with Unix line ends."""
    content = path.read_bytes()
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(f"{path}:{line}: has a NUL byte, so it is not text; save it as UTF-8")
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def in_project(path: Path) -> str:
    """One spelling for a path, however it was typed, since versions cover it."""
    absolute, project = path.resolve(), Path.cwd()
    if not absolute.is_relative_to(project):
        absolute = Path(os.path.abspath(path))
    return str(absolute.relative_to(project) if absolute.is_relative_to(project) else absolute)
