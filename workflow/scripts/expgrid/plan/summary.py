"""What a plan keeps of each record. Whole, 30,000 of them take three times the memory."""

from __future__ import annotations

from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from expgrid.errors import UserError
from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.record_schema import FORMAT, Outcome, Reason


class LogOffsets(Struct, gc=False):
    stdout: int = field(name="stdout.log")
    stderr: int = field(name="stderr.log")


class AttemptSummary(Struct, gc=False):
    """The fields mean what those of `store.record_schema.Attempt` do."""

    host: str
    gpus: tuple[str, ...]
    job: str | None
    job_id: str | None
    started: float
    ended: float | None
    outcome: Outcome | None
    scripts: dict[str, str]
    log_offsets: LogOffsets
    exit_code: int | None = None
    code: tuple[str, ...] | None = None
    wrote: tuple[str, ...] = ()
    snapshot: str | None = None
    continues: bool = False
    hosts: tuple[str, ...] = ()
    saved_nothing: bool = False
    trouble: str = ""


class Summary(Struct, gc=False):
    """The fields mean what those of `store.record_schema.Record` do."""

    format: int
    name: str
    grid: str
    version: str
    definition: str
    command_digest: str
    read: tuple[str, ...]
    created: float
    state: Literal["queued", "running", "done", "failed"]
    reason: Reason | None
    detail: str
    attempts: int
    history: tuple[AttemptSummary, ...]
    defaults: dict[str, Any] | None = None
    tuned: dict[str, Any] | None = None
    remade: bool = False


_decode = msgspec.json.Decoder(Summary).decode


def read_summary(execution: Execution) -> Summary | None:
    """None if the record is missing or torn."""
    path = f"{execution.path}/record.json"
    try:
        if (summary := _decode(files.read_bytes(path))).format <= FORMAT:
            return summary
    except (OSError, ValueError, msgspec.DecodeError):
        pass
    # This reader explains what is wrong, and also takes file names that are not UTF-8.
    if (record := execution.record()) is None:
        return None
    try:
        return msgspec.convert(record, Summary)
    except msgspec.ValidationError as error:
        remedy = "restore the file, or delete its folder to run the task again"
        raise UserError(f"{path}: {error}; {remedy}") from None
