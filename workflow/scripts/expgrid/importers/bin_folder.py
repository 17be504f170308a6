"""Run a script that works in a fixed folder, bin/NAME, on the files of one version of a run.

    python -m expgrid.importers.bin_folder bin/NAME DIR create COMMAND...
    python -m expgrid.importers.bin_folder bin/NAME DIR copy UPSTREAM COMMAND...
    python -m expgrid.importers.bin_folder bin/NAME DIR use UPSTREAM COMMAND...

The folder's home is in a task's own folder: DIR/NAME, or with `use` UPSTREAM/NAME. It is moved to
bin/NAME for the command, since a link would send the scripts' ../.. paths astray. Afterwards it
goes home, and bin/NAME is a link to whichever version the grid asks for. After an interruption it
stays, with a note that lets the next task of that name take it home. Under `expgrid run`
the script gets a copy, and bin/NAME is left as it was.
"""

from __future__ import annotations

import errno
import fcntl
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from expgrid.errors import UserError, describe
from expgrid.runner.signals import STOP_SIGNALS
from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.folder import Store

_NOTE = ".expgrid-home.json"
# In DIR while `create` runs, since no note can go into a folder that the script has yet to make.
_CREATING = ".creating"


def is_foreign(place: Path) -> bool:
    """Whether something is at bin/NAME that expgrid did not put there."""
    if place.is_symlink():
        return place.readlink().parts[-2:] != ("out", place.name)
    return place.exists() and _read_note(place) is None


class _Loan:
    def __init__(self, place: Path, own: Path, home: Path) -> None:
        self.place, self.own, self.home = place, own, home

    def lock(self) -> None:
        """Until this process ends. Where locks do not work, the check in `vacate` has to do."""
        folder = Path(_execution(self.own).results, ".expgrid", "bin")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(folder / self.place.name, os.O_WRONLY | os.O_CREAT, 0o666)
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise self._in_use() from None
        except OSError:
            return

    def vacate(self) -> Path | None:
        """Leave nothing at bin/NAME. Returns the target of the link that was there."""
        place = self.place
        place.parent.mkdir(parents=True, exist_ok=True)
        if is_foreign(place) and (self.own / _CREATING).exists() and not place.is_symlink():
            self.write_note(place)
        if is_foreign(place):
            problem = "is already there, and belongs to no result of expgrid's"
            raise UserError(f"{place}: {problem}; move it away, or exclude this run in the grid")
        if place.is_symlink():
            target = place.readlink()
            place.unlink()
            return target
        if note := _read_note(place):
            home, borrower = note
            other = _execution(borrower)
            is_other = borrower.resolve() != self.own.resolve()
            if is_other and other.presence(other.record()) != "gone":
                raise self._in_use()
            _take_home(place, home)
        return None

    def fetch(self, prepared: Path | None) -> None:
        if prepared and not self.home.exists():
            _copy(_require(prepared / self.place.name), self.home)
        self.write_note(_require(self.home))
        _move(self.home, self.place)

    def write_note(self, folder: Path) -> None:
        note = {"home": os.path.relpath(self.home), "borrower": os.path.relpath(self.own)}
        files.write_json(str(folder / _NOTE), note)

    def give_back(self, link: Path | None) -> None:
        _take_home(self.place, self.home)
        owner = _execution(self.home.parent)
        if record := owner.record():
            view = Path(owner.results, record["stage"], record["name"], "out", self.place.name)
            self.place.symlink_to(link or os.path.relpath(view, self.place.parent.resolve()))

    def _in_use(self) -> UserError:
        remedy = "wait for it, or stop it with: expgrid cancel --stray"
        return UserError(f"{self.place}: an earlier version of this run is at work there; {remedy}")


def main(place: str, own: str, action: str, *words: str) -> int:
    upstream, command = (None, words) if action == "create" else (Path(words[0]), words[1:])
    if _is_scratch(Path(own)):
        return _try_out(Path(place), Path(own), upstream, command)
    owner = upstream if upstream and action == "use" else Path(own)
    loan = _Loan(Path(place), Path(own), owner / Path(place).name)
    loan.lock()
    link = loan.vacate()
    if action == "create":
        # A script that finds the remains of its failed attempt may take them for finished.
        _set_aside(loan.home)
        (loan.own / _CREATING).touch()
    else:
        loan.fetch(upstream if action == "copy" else None)

    status, was_warned = _run(command)
    if loan.place.is_dir():
        loan.write_note(loan.place)
    (loan.own / _CREATING).unlink(missing_ok=True)
    if was_warned:  # the script's children may still be saving there
        return status or 1
    if loan.place.is_dir() and not loan.place.is_symlink():
        # Preparing again must not turn the link away from the trained files.
        loan.give_back(link if action == "create" else None)
        return status
    if link and not os.path.lexists(loan.place):
        loan.place.symlink_to(link)
    if status == 0:
        raise UserError(f"{place}: {command[0]} left no such folder; see what it printed")
    return status


def _try_out(place: Path, own: Path, upstream: Path | None, command: tuple[str, ...]) -> int:
    loan = _Loan(place, own, own / place.name)
    loan.lock()
    interrupted = None if place.is_symlink() else _read_note(place)
    link = loan.vacate()
    try:
        if upstream:
            loan.fetch(upstream)
        else:
            (own / _CREATING).touch()
        return _run(command)[0]
    finally:
        (own / _CREATING).unlink(missing_ok=True)
        if os.path.lexists(place):
            _take_home(place, loan.home)
        if link:
            place.symlink_to(link)
        elif interrupted:
            home, borrower = interrupted
            _Loan(place, borrower, home).fetch(None)


def _is_scratch(out: Path) -> bool:
    execution = _execution(out)
    return os.path.dirname(execution.path) == Store(execution.results).scratch


def _run(command: tuple[str, ...]) -> tuple[int, bool]:
    """A handler here would shield the script from the warning, so signals are held instead."""
    held = {signal.Signals[f"SIG{name}"] for name in STOP_SIGNALS}
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, held)
    status = subprocess.call(
        ["bash", "-c", '"$@"', "bash", *command],  # a shell also runs scripts with no #! line
        close_fds=False,
        preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, usual),
    )
    return 128 - status if status < 0 else status, bool(held & signal.sigpending())


def _execution(out: Path) -> Execution:
    return Execution(os.path.abspath(out.parent))


def _read_note(place: Path) -> tuple[Path, Path] | None:
    """The home and the borrower, unless the folder is a copy of another or its home is gone."""
    match files.read_json(str(place / _NOTE)):
        case {"home": str(home), "borrower": str(borrower)}:
            if Path(home).name == place.name and Path(home).parent.is_dir():
                return Path(home), Path(borrower)
    return None


def _require(folder: Path) -> Path:
    if not folder.is_dir():
        record = _execution(folder.parent).record()
        task = f"{record['stage']}/{record['name']}" if record else "TASK"
        raise UserError(f"{folder}: is gone; to make it again: expgrid reset {task}")
    return folder


def _take_home(place: Path, home: Path) -> None:
    _set_aside(home)
    _move(place, home)
    (home / _NOTE).unlink(missing_ok=True)


def _set_aside(folder: Path) -> None:
    with suppress(FileNotFoundError):
        folder.rename(f"{folder}.earlier-{os.urandom(3).hex()}")


def _move(source: Path, target: Path) -> None:
    """Wherever this is killed, one of the two is whole, and neither is there in part."""
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy(source, target)
        shutil.rmtree(source.rename(files.scratch_name(str(source))), ignore_errors=True)


def _copy(source: Path, target: Path) -> None:
    partial = target.with_name(f".partial-{target.name}")
    shutil.rmtree(partial, ignore_errors=True)
    shutil.copytree(source, partial, symlinks=True)
    partial.rename(target)


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except (UserError, OSError) as fault:
        sys.exit(describe(fault))
