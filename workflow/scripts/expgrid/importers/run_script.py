"""Run a batch script as sbatch would: a copy of it, under the interpreter of its #! line.

    python -m expgrid.importers.run_script DIR FOLDER CHECKSUM [ARRAY_INDEX]

The script is found by its checksum, not its name, because scripts are reordered by renaming them,
and that must not run a finished one again.
"""

from __future__ import annotations

import hashlib
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

from expgrid.errors import UserError, describe
from expgrid.importers.sbatch import Directives
from expgrid.importers.script_variables import environment
from expgrid.importers.sources import may_be_script, read_text, visible_files
from expgrid.store import files

_READS_ITS_NAME = re.compile(r"\$\{?(?:0|BASH_SOURCE|SLURM_JOB_NAME)")


def read_script(path: Path) -> str:
    return read_text(path, errors="surrogateescape")


def checksum(path: Path, text: str) -> str:
    name = path.name if _READS_ITS_NAME.search(text) else ""
    return hashlib.sha256(f"{name}\0{text}".encode(errors="surrogateescape")).hexdigest()[:12]


def main(own: str, folder: str, wanted: str, index: str | None = None) -> None:
    # Later slices run the first one's copy, whatever has become of the original.
    path, text = _find(Path(own), wanted) or _copy(Path(folder), wanted, Path(own))
    directives = Directives.read(path, text)
    env = {"SLURM_SUBMIT_DIR": os.getcwd()} | environment(directives, wanted, index, os.environ)
    path = path.absolute()
    os.chdir(directives.values.get("--chdir") or ".")
    _become([*directives.interpreter(), str(path)], env)


def _find(folder: Path, wanted: str) -> tuple[Path, str] | None:
    for path in filter(may_be_script, visible_files(folder)):
        with suppress(UserError, OSError):  # another script's fault
            if checksum(path, text := read_script(path)) == wanted:
                return path, text
    return None


def _copy(folder: Path, wanted: str, own: Path) -> tuple[Path, str]:
    if not (found := _find(folder, wanted)):
        problem = "this script was edited or removed since it was imported"
        raise UserError(f"{folder}: {problem}; import the folder again")
    original, text = found
    files.write_text(str(own / original.name), text)
    return own / original.name, text


def _become(command: list[str], env: dict[str, str]) -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, env)
    except OSError as error:
        raise UserError(f"{command[-1]}:1: {command[0]}: {error.strerror}; mend #!") from None


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (UserError, OSError) as fault:
        sys.exit(describe(fault))
