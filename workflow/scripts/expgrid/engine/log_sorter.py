"""Tell Snakemake's messages about tasks from those that the user still needs to see."""

from __future__ import annotations

from logging import INFO, LogRecord
from typing import Literal

Kind = Literal["start", "end", "error", "routine", "other"]

_ROUTINE_EVENTS = ("workflow_started", "resources_info", "run_info", "job_started", "progress")
_ROUTINE_MESSAGES = (
    "Building DAG of jobs",
    "Using shell:",
    "Conda environments: ignored",
    "Submitted job ",  # by cluster-generic, whose numbers are not the scheduler's
    "Select jobs to execute",
    "Job rate limit reached",
    "Shutting down, this might",
    "Complete log(s):",
    "Elapsed time:",
)
_EPILOGUE = "Exiting because a job execution failed"  # ours names the failures
_KINDS: dict[str, Kind] = {"job_info": "start", "job_finished": "end", "job_error": "error"}


class Sorter:
    def __init__(self, stages: frozenset[str]) -> None:
        self._stages = stages
        # A worker's stamp is there before its own job starts.
        self._early_stamps = tuple(
            f"Warning: the following output files of rule {stage} were not" for stage in stages
        )
        self._executions: dict[int, str | None] = {}
        """By Snakemake's job id. None for a target such as `all`, which does nothing."""

    def sort(self, record: LogRecord) -> tuple[Kind, str | None]:
        """The kind of a message, and the id of the execution that it is about."""
        fields = vars(record)
        event, message = str(fields.get("event")), str(record.msg)
        if kind := _KINDS.get(event):
            number = fields.get("jobid", fields.get("job_id", -1))
            if kind == "start" and fields["rule_name"] in self._stages:
                self._executions[number] = fields["wildcards"]["execution"]
            elif kind == "start" and fields["rule_name"] == "all" and not fields["shellcmd"]:
                self._executions[number] = None
            if number not in self._executions:
                # Under --immediate-submit a job "finishes" by being submitted.
                is_task = kind == "end" and message.rpartition(" ")[2][:-1] in self._stages
                return "routine" if is_task else "other", None
            return (kind, found) if (found := self._executions[number]) else ("routine", None)
        is_routine = event in _ROUTINE_EVENTS or message.startswith(_EPILOGUE)
        is_routine |= record.levelno == INFO and message.startswith(_ROUTINE_MESSAGES)
        is_routine |= message.startswith(self._early_stamps)
        return "routine" if is_routine else "other", None
