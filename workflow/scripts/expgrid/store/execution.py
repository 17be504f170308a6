"""One execution of one version of a task: the folder results/store/STAGE/VERSION-ID."""

from __future__ import annotations

import os
from typing import Literal, cast

from expgrid.errors import UserError
from expgrid.store import files, processes
from expgrid.store.lease import Lease
from expgrid.store.record_schema import (
    FIELDS_OF_EVERY_RECORD,
    FORMAT,
    Record,
    Submission,
    TaskFile,
    has_verdict,
)

STAMP = "done"
OUTDATED = "outdated"
"""Beside `retired`: only its code stood against it, and may come back."""
LOGS = ("stdout.log", "stderr.log")
RUNNER_LOG = "runner.log"
ARGUMENTS = "args.json"
"""The parameters, where the command asks for {args:file}."""
ENVIRONMENT_FILE = "environment.sh"
"""The launch's variables, where a scheduler exports none. It may hold secrets."""


class Execution:
    __slots__ = ("key", "path")

    def __init__(self, path: str, key: str = "") -> None:
        self.path = path
        self.key = key or "/".join(path.split("/")[-2:])
        """STAGE/VERSION-ID, which names it wherever the results folder is."""

    @property
    def id(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def results(self) -> str:
        return self.path.rsplit("/", 3)[0]

    @property
    def out(self) -> str:
        return f"{self.path}/out"

    @property
    def trace(self) -> str:
        """Where the hook writes during an attempt."""
        return f"{self.path}/trace"

    @property
    def work(self) -> str:
        """Holds an attempt's copy of its snapshot."""
        return f"{self.path}/work"

    def file(self, name: str) -> str:
        return f"{self.path}/{name}"

    def has(self, name: str) -> bool:
        return os.access(f"{self.path}/{name}", os.F_OK)

    def record(self) -> Record | None:
        """None if it is missing or torn."""
        data = files.read_json(path := self.file("record.json"))
        if isinstance(data, dict) and isinstance(data.get("format"), int):
            if data["format"] > FORMAT:
                problem = f"written in format {data['format']} by a newer expgrid"
                raise UserError(f"{path}: {problem}; upgrade expgrid to open it")
            if not data.keys() >= FIELDS_OF_EVERY_RECORD:
                missing = min(FIELDS_OF_EVERY_RECORD - data.keys())
                remedy = "restore the file, or delete it to run the task again"
                raise UserError(f'{path}: its field "{missing}" is missing; {remedy}')
            return cast(Record, data)
        return None

    def required_record(self) -> Record:
        if (record := self.record()) is None:
            raise UserError(f"{self.file('record.json')}: missing or torn; launch again")
        return record

    def state(self) -> str:
        record = self.record()
        return record["state"] if record else "failed"

    def save(self, record: Record) -> None:
        """Only the lease's holder may, or the controller while the folder is new."""
        # Flushing a bare first record would cost each task a disk round trip, to protect nothing.
        files.write_json(
            self.file("record.json"), record, durable=has_verdict(record) or record["attempts"] > 0
        )
        if record["state"] == "done":
            self.stamp()

    def stamp(self) -> None:
        """The stamp is Snakemake's view of a done record, and never evidence by itself."""
        files.touch(self.file(STAMP))

    def unstamp(self) -> None:
        files.remove(self.file(STAMP))

    def task(self) -> TaskFile:
        if not isinstance(data := files.read_json(self.file("task.json")), dict):
            raise UserError(f"{self.file('task.json')}: missing or torn; launch again")
        return cast(TaskFile, data)

    def submission(self) -> Submission | None:
        return cast(Submission | None, files.read_json(self.file("submission.json")))

    def save_submission(self, submission: Submission | None) -> None:
        if submission is None:
            files.remove(self.file(ENVIRONMENT_FILE))
            files.remove(self.file("submission.json"))
        else:
            files.write_json(self.file("submission.json"), submission, durable=True)

    def retire(self, *, is_outdated: bool = False) -> None:
        """A marker rather than a field of the record, so that it survives a merge."""
        (files.touch if is_outdated else files.remove)(self.file(OUTDATED))
        files.touch(self.file("retired"))

    def reinstate(self) -> None:
        files.remove(self.file("retired"))
        files.remove(self.file(OUTDATED))

    def request_cancel(self, *, at_once: bool = False) -> None:
        files.touch(self.file("cancel-now" if at_once else "cancel"))

    def clear_cancel(self) -> None:
        files.remove(self.file("cancel"))
        files.remove(self.file("cancel-now"))

    def lease(self) -> Lease:
        return Lease(self.path)

    def exit_code(self) -> int | None:
        """Left by the command's shell if the command ended before any warning."""
        code = files.read_json(self.file("exit"))
        return code if isinstance(code, int) else None

    def exit_time(self) -> float:
        return os.stat(self.file("exit")).st_mtime

    def sibling(self, key: str) -> Execution:
        return Execution(f"{self.results}/store/{key}")

    def upstream(self) -> list[Execution]:
        """Those that it reads, all the way up."""
        found, seen = [self], set()
        for reader in found:
            for key in record["read"] if (record := reader.record()) else ():
                if key not in seen:
                    seen.add(key)
                    found.append(self.sibling(key))
        return found[1:]

    def team_folder(self) -> str | None:
        lead = files.read_json(self.file("team-lead.json"))
        return self.sibling(lead).file("team") if lead else None

    def runner_presence(self) -> Literal["alive", "silent", "gone"]:
        presence = self.lease().holder().presence()
        if presence == "gone" and (team := self.team_folder()):
            return Lease(team).holder().presence()
        return presence

    def presence(self, record: Record | None) -> Literal["alive", "silent", "gone"]:
        """Whether a runner, or a command that has lost its runner, is at work here."""
        presence = self.runner_presence()
        if presence == "gone" and record and record["state"] == "running":
            leader = record["history"][-1]["process"]
            if leader and processes.family(leader):
                return "alive"
        return presence

    def note(self, message: str) -> None:
        """Add a line of expgrid's own to the command's log, if the disk allows."""
        try:
            with open(self.file("stderr.log"), "a", errors="replace") as log:
                log.write(f"[expgrid] {message}\n")
        except OSError:
            pass
