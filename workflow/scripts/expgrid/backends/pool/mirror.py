"""Without a shared file system: rsync takes a task's files to its host, and brings results back.

The host keeps them in a mirror of this machine's paths, and the container sees them at the paths
that they have here, so one command serves both cases.
"""

from __future__ import annotations

import glob
import hashlib
import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress

from expgrid.backends.pool import ssh
from expgrid.backends.pool.paths import source_files
from expgrid.backends.pool.protocol import Answer, parse_answer, quote_path
from expgrid.backends.pool.ssh import Host, NoAnswer
from expgrid.backends.pool.task_settings import Settings
from expgrid.runner.code.workdir import LEDGER
from expgrid.store import files
from expgrid.store.execution import ARGUMENTS, Execution
from expgrid.store.record_schema import Attempt, TaskFile

_VANISHED = 24  # rsync's status for files that were deleted as it worked
_GONE = "expgrid:gone"
_DELETIONS_PER_CALL = 500
# Nanoseconds count: a checkpoint may be rewritten within a second, at the same size.
_RSYNC = ("rsync", "-rlpt", "--modify-window=-1", "--timeout=600")

Pause = Callable[[], bool]
"""Sleep a moment. False if we should give up."""


class CopyFailed(Exception):
    pass


class MirrorGone(Exception):
    """The host answers, and no longer has the attempt's files."""


class Mirror:
    def __init__(self, host: Host, settings: Settings, execution: Execution) -> None:
        assert settings["mirror"]
        self._host, self._settings, self._execution = host, settings, execution
        self._root = settings["mirror"]
        self._make_root = f"(umask 077; mkdir -p {quote_path(self._root)})"

    def send(self, task: TaskFile, pause: Pause) -> None:
        self._send_sources(task, pause)
        execution = self._execution
        options = ["--delete"]
        if glob.glob(".*.stop", root_dir=execution.path):  # a container was given up unfetched
            kept = f"{execution.path[1:]}/unfetched/{_attempts(execution)}"
            options += ["--backup", f"--backup-dir={kept}"]
        os.makedirs(execution.out, exist_ok=True)
        # All the way up, since a folder may link to files of those that it read.
        upstream = [found for found in execution.upstream() if os.path.isdir(found.out)]
        # Running tasks may keep caches there, and only an earlier attempt leaves stale files.
        stale = [found.out for found in upstream if _attempts(found) > 1]
        revived = list(filter(os.path.islink, (found.work + task["project"] for found in upstream)))
        others = [found.out for found in upstream if found.out not in stale]
        if others := others + revived:
            self._push(others, [], pause)
        code = filter(os.path.isdir, (task.get("hook", ""), execution.trace, execution.work))
        written = map(execution.file, ["command.sh", *filter(execution.has, [ARGUMENTS])])
        self._push([*written, execution.out, *code, *stale], options, pause)

    def fetch(self, attempt: Attempt, pause: Pause, *, is_whole: bool) -> None:
        """If the host's copy `is_whole`, what the command deleted there is deleted here.

        Raises MirrorGone if that copy has since vanished.
        """
        execution, prefix = self._execution, f".{attempt['job_id']}."
        folders = ["out", *filter(execution.has, ("trace", "work"))]
        filters = [f"--include=/{name}/***" for name in folders]
        filters += [f"--include=/{prefix}std*.log", "--exclude=*"]
        options = [*filters, "--delay-updates", *(["--delete-delay"] if is_whole else [])]
        ends = [f"{self._host.name}:./", f"{execution.path}/"]
        mode = os.stat(execution.path).st_mode
        try:
            witness = f"{prefix}clock" if is_whole else None
            self._rsync(execution.path, [*options, *ends], pause, witness=witness)
        finally:
            os.chmod(execution.path, mode)
        self._fetch_written(pause)
        for log, offset in attempt["log_offsets"].items():
            with (
                suppress(FileNotFoundError),
                open(execution.file(prefix + log), "rb") as part,
                open(execution.file(log), "ab") as whole,
            ):
                whole.truncate(min(offset, whole.tell()))  # an earlier runner may have begun
                shutil.copyfileobj(part, whole)
            files.remove(execution.file(prefix + log))

    def _fetch_written(self, pause: Pause) -> None:
        """Under a snapshot, what earlier slices wrote is linked, and so changes in the mirror."""
        if (ledger := files.read_json(self._execution.file(LEDGER))) and ledger["written"]:
            names = (name for name in ledger["written"] if not name.startswith("../"))
            options = ["--from0", "--files-from=-", "--update", "--ignore-missing-args"]
            ends = [f"{self._host.name}:./", f"{ledger['project']}/"]
            self._rsync(ledger["project"], [*options, *ends], pause, "\0".join(names))

    def _send_sources(self, task: TaskFile, pause: Pause) -> None:
        """A ledger on the host tells what we sent, so what commands left there is never deleted."""
        digest = hashlib.sha256(os.fsencode(task["project"])).hexdigest()[:16]
        ledger = quote_path(f"{self._root}/.sent-{digest}")
        sent: dict[str, bool] = {}
        for row in self._ask(f"sed 's/^/expgrid:row /' {ledger} 2>/dev/null; echo")["row"]:
            with suppress(ValueError):
                sent |= json.loads(row)

        def append(row: dict[str, bool]) -> None:
            if row:
                text = shlex.quote(json.dumps(row))
                self._ask(f"{self._make_root}; printf '\\n%s' {text} >>{ledger}")

        sources = set(source_files(task, self._settings, self._execution.results))
        deleted = [path for path, is_there in sent.items() if is_there and not os.path.isfile(path)]
        for first in range(0, len(deleted), _DELETIONS_PER_CALL):
            self._delete(batch := deleted[first : first + _DELETIONS_PER_CALL])
            append(dict.fromkeys(batch, False))
        append({path: True for path in sources if not sent.get(path)})
        self._push(sorted(sources), ["--copy-links"], pause)

    def _delete(self, paths: Sequence[str]) -> None:
        """Not by rsync's --delete-missing-args, which skips a file whose folder is gone too."""
        folders = set()
        for path in paths:
            while not os.path.isdir(path := os.path.dirname(path)):
                folders.add(path)
        script = ['drop() { [ -d "$1" ] || said=$(rm -f -- "$1" 2>&1) || say failed "$said"; }']
        script += [f"drop {quote_path(self._root + path)}" for path in paths]
        # An empty folder is still a class of a data set, or a package. The deepest go first.
        for folder in sorted(folders, reverse=True):
            there = quote_path(self._root + folder)
            script.append(f"{{ rm -rf -- {there}/__pycache__; rmdir -- {there}; }} 2>/dev/null")
        if failures := self._ask("\n".join(script))["failed"]:
            raise CopyFailed(failures[0])

    def _ask(self, script: str) -> Answer:
        try:
            answer = parse_answer(ssh.ask(self._host, script))
        except NoAnswer as silence:
            raise CopyFailed(str(silence)) from None
        assert answer is not None
        return answer

    def _push(self, paths: Sequence[str], options: list[str], pause: Pause) -> None:
        listing = ["--from0", "--files-from=-", "--force", "--partial-dir=.rsync-partial"]
        ends = ["/", f"{self._host.name}:./"]
        self._rsync("", [*listing, *options, *ends], pause, "\0".join(paths))

    def _rsync(
        self,
        folder: str,
        words: list[str],
        pause: Pause,
        listing: str = "",
        witness: str | None = None,
    ) -> None:
        """A `witness` is a file in the host's folder without which nothing is copied."""
        there = quote_path(self._root + folder)
        ready = f"{self._make_root} && mkdir -p {there}"
        if witness:
            ready = f"[ -e {there}/{shlex.quote(witness)} ] || {{ echo {_GONE} >&2; false; }}"
        remote = f'{ready} && cd {there} && exec rsync "$@"'
        shell = shlex.join(self._host.ssh("copies"))
        with (
            open(os.memfd_create("listing"), "w+b", buffering=0) as source,
            open(os.memfd_create("rsync"), "w+", errors="replace") as said,
        ):
            source.write(os.fsencode(listing))
            source.seek(0)
            rsync = subprocess.Popen(
                [*_RSYNC, f"--rsh={shell}", f"--rsync-path=sh -c {shlex.quote(remote)} sh", *words],
                stdin=source,
                stdout=said,
                stderr=said,
            )
            try:
                while rsync.poll() is None:
                    if not pause():
                        raise CopyFailed("interrupted")
            finally:
                rsync.terminate()
                rsync.wait()
            if rsync.returncode and (witness or rsync.returncode != _VANISHED):
                said.seek(0)
                if _GONE in said.read().splitlines():
                    raise MirrorGone
                said.seek(0)
                raise CopyFailed(said.readline().strip() or f"rsync ended with {rsync.returncode}")


def _attempts(execution: Execution) -> int:
    return record["attempts"] if (record := execution.record()) else 0
