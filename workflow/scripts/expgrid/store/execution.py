"""One execution of one version of a task: the folder results/store/STAGE/VERSION-ID."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Literal, cast

from expgrid.errors import UserError
from expgrid.store import files, markers, processes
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
"""For Snakemake, and a second name of the record that said so."""
RETIRED = "retired"
OUTDATED = "outdated"
"""Beside `retired`: only its code stood against it, and may come back."""
PRUNED = "pruned"
"""`expgrid gc --outputs` has deleted files of it."""
LOGS = ("stdout.log", "stderr.log")
RUNNER_LOG = "runner.log"
ARGUMENTS = "args.json"
"""The parameters, where the command asks for {args:file}."""
ENVIRONMENT_FILE = "environment.sh"
"""The launch's variables, where a scheduler exports none. It may hold secrets."""
_PRIVATE_ENV = "env.json"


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
        """Raises OSError if the disk does not tell."""
        return files.exists(f"{self.path}/{name}")

    def record(self) -> Record | None:
        """None if it is missing or torn, and no stamp holds it either."""
        if (record := self._read("record.json")) is None and (record := self._stamped()):
            with suppress(OSError):
                os.link(self.file(STAMP), self.file("record.json"))
        return record

    def _stamped(self) -> Record | None:
        record = self._read(STAMP) if files.size(self.file(STAMP)) else None
        return record if record and record["state"] == "done" else None

    def _read(self, name: str) -> Record | None:
        data = files.read_json(path := self.file(name))
        if isinstance(data, dict) and isinstance(data.get("format"), int):
            if data["format"] > FORMAT:
                problem = f"written in format {data['format']} by a newer expgrid"
                raise UserError(f"{path}: {problem}; upgrade expgrid to open it")
            if not data.keys() >= FIELDS_OF_EVERY_RECORD:
                missing = min(FIELDS_OF_EVERY_RECORD - data.keys())
                remedy = "restore the file, or delete its folder to run the task again"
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

    def is_done(self) -> bool:
        return self.has(STAMP) or self.state() == "done"

    def save(self, record: Record) -> None:
        """Only the lease's holder may. A verdict of done stays, and `record` then becomes it."""
        stored = self._stamped() or self._read("record.json")
        if stored is None or stored["state"] != "done":
            return self.replace_record(record)
        if record["state"] == "running":
            raise UserError(f"{self.key}: has finished already; not running it again")
        cast(dict[str, object], record).clear()
        record.update(stored)
        return self.stamp()

    def replace_record(self, record: Record) -> None:
        """Whatever it said: for a new folder, or work that is meant to run again."""
        # Flushing a bare first record would cost each task a disk round trip, to protect nothing.
        files.write_json(
            self.file("record.json"), record, durable=has_verdict(record) or record["attempts"] > 0
        )
        if record["state"] == "done":
            self.stamp()

    def stamp(self) -> None:
        """Call it only when the record is done."""
        try:
            os.link(self.file("record.json"), self.file(STAMP))
        except FileExistsError:
            pass
        except OSError:  # such as another user's record, to which we may make no link
            files.touch(self.file(STAMP))

    def settle_stamp(self) -> bool:
        """Beside a record that is not done, after a merge or a late read. True if it prevails."""
        if not self.has(STAMP):
            return False
        stamped, record = self._stamped(), self._read("record.json")
        if stamped and stamped["attempts"] >= (record["attempts"] if record else 0):
            self.replace_record(stamped)
            return True
        self.unstamp()
        return False

    def unstamp(self) -> None:
        files.remove(self.file(STAMP))

    def task(self) -> TaskFile:
        if (task := self.task_if_kept()) is None:
            raise UserError(f"{self.file('task.json')}: missing or torn; launch again")
        return task

    def task_if_kept(self) -> TaskFile | None:
        """It is the oldest file of a long task, and so the first that a purge takes."""
        data = files.read_json(self.file("task.json"))
        return cast(TaskFile, data) if isinstance(data, dict) else None

    def save_task(self, task: TaskFile) -> None:
        """A site's env may hold secrets, so it goes into a file that only we can read."""
        if task["env"]:
            files.write_json(self.file(_PRIVATE_ENV), task["env"], mode=0o600)
            task = {**task, "env": {}, "has_private_env": True}
        files.write_json(self.file("task.json"), task)

    def env(self, task: TaskFile) -> dict[str, str] | None:
        """The site's. None if it is gone, or another user's."""
        if not task.get("has_private_env"):
            return task["env"]
        with suppress(PermissionError):
            return cast(dict[str, str] | None, files.read_json(self.file(_PRIVATE_ENV)))
        return None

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
        (markers.put if is_outdated else markers.remove)(self.file(OUTDATED))
        markers.put(self.file(RETIRED))

    def is_retired(self) -> bool:
        return markers.is_set(self.file(RETIRED))

    def is_outdated(self) -> bool:
        return markers.is_set(self.file(OUTDATED))

    def reinstate(self) -> None:
        markers.remove(self.file(RETIRED))
        markers.remove(self.file(OUTDATED))

    def reopen(self, aside: Execution) -> None:
        """Have a result made again under the same key. What is left of it moves `aside`."""
        record = self.required_record()
        if files.exists(self.out):
            os.makedirs(aside.path)
            os.rename(self.out, aside.out)
        self.unstamp()
        markers.remove(self.file(PRUNED))
        record["state"], record["detail"], record["remade"] = "queued", "", True
        record["slices_used"], record["slice_seconds"] = 0, 0
        record.pop("outputs", None)
        self.save_submission(None)
        self.replace_record(record)

    def request_cancel(self, *, at_once: bool = False) -> None:
        files.touch(self.file("cancel-now" if at_once else "cancel"))

    def is_cancelled(self, *, at_once: bool = False) -> bool:
        """For those who watch live work, which a disk that falters must not end."""
        with suppress(OSError):
            return self.has("cancel-now" if at_once else "cancel")
        return False

    def clear_cancel(self) -> None:
        files.remove(self.file("cancel"))
        files.remove(self.file("cancel-now"))

    def lease(self) -> Lease:
        return Lease(self.path)

    def exit_code(self) -> int | None:
        """Left by the command's shell if the command ended before any warning."""
        code = files.read_json(self.file("exit"))
        if code is None and self.ended_on_a_full_disk():
            return int(os.readlink(self.file("exit")))
        return code if isinstance(code, int) else None

    def exit_time(self) -> float:
        return os.lstat(self.file("exit")).st_mtime

    def leave_exit_code(self, code: int) -> None:
        """On a full disk, as the target of a link, which takes no block."""
        with suppress(OSError):
            os.symlink(str(code), scratch := files.scratch_name(self.file("exit")))
            os.rename(scratch, self.file("exit"))

    def ended_on_a_full_disk(self) -> bool:
        return os.path.islink(self.file("exit"))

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
            if leader and processes.is_hidden(leader):
                return "silent"
        return presence

    def note(self, message: str) -> None:
        """Add a line of expgrid's own to the command's log, if the disk allows."""
        try:
            with open(self.file("stderr.log"), "a", errors="replace") as log:
                log.write(f"[expgrid] {message}\n")
        except OSError:
            pass
