"""What a trial tells of the scheduler and the disk: acceptance, late files, clocks, requeueing."""

from __future__ import annotations

import math
import re
import sys
import time
from collections.abc import Iterator

from expgrid.doctor.command_findings import command_findings
from expgrid.doctor.finding import Finding
from expgrid.doctor.trial import Trial
from expgrid.quantities import format_duration
from expgrid.store import files
from expgrid.store.execution import RUNNER_LOG

_ABOUT_GPUS = r"(?i)gres|gpu|generic resource|node configuration|not enough resources"
_HARMLESS_SKEW_SECONDS = 5


def findings(trial: Trial, short: Trial | None) -> Iterator[Finding]:
    """`short` is the one that was added because `trial` had to wait."""
    if short and short.attempt and not (trial.has_shown or trial.has_left_queue):
        limit = format_duration(short.task["time"] or 0)
        text = f"accepted, but {_why_waiting(trial)}; the rest was tried with a time of {limit}"
        yield Finding("warning", "request", text)
        trial = short
    elif trial.attempt:
        job = f"job {trial.status.id}" if trial.status.id else "it"
        waited = _seconds(trial.started_at - trial.submitted_at)
        attempt = trial.attempt
        hosts = ", ".join(attempt.get("hosts") or [attempt.get("node", attempt["host"])])
        yield Finding("ok", "request", f"accepted; {job} started on {hosts} within {waited}")
    else:
        yield _not_started(trial)
        return
    yield from command_findings(trial)
    if not trial.kind.backend.is_this_machine:
        yield from _lateness(trial)
        yield from _clocks(trial)
        yield from _requeueing(trial)


def _not_started(trial: Trial) -> Finding:
    kind, status, backend = trial.kind, trial.status, trial.kind.backend
    placement = kind.where_any(backend.placement_settings)
    log = tuple(files.tail(trial.execution.file(RUNNER_LOG), 3))
    if trial.has_shown or status.outcome:
        said = trial.record["detail"] or status.detail
        remedy = "" if re.search(r"\((see|set) ", said) else f"see {placement}"
        if trial.task["gpus"] and re.search(_ABOUT_GPUS, said):
            remedy = f"for how this site gives out GPUs, see {kind.where_any(backend.gpu_settings)}"
        return Finding("FAILED", "request", said, remedy)
    if fault := trial.python_fault():
        remedy = f"install expgrid in a folder that the nodes share, or choose others: {placement}"
        return Finding(
            "FAILED", "python", f"the node cannot run {sys.executable}", remedy, (fault,)
        )
    if trial.has_left_queue or trial.has_started:
        fate = status.detail if trial.has_left_queue else f"job {status.id} runs"
        silence = _seconds(time.monotonic() - min(trial.left_queue_at, trial.started_at))
        text = f"accepted, but no record has shown for {silence} ({fate})"
        remedy = (
            f"the nodes must see {kind.project.root} and {kind.project.store.results}: move them, "
            f"or choose other nodes: {placement}. If they do, raise {kind.where('file_delay')}"
        )
        return Finding("FAILED", "project", text, remedy, log)
    if not trial.is_submitted:
        text = f"not submitted in time ({status.detail or 'other trials came first'})"
        return Finding("unknown", "request", text, "try again, or with a longer --wait")
    if status.state == "unknown":
        return Finding("unknown", "request", f"no answer: {status.detail}", "try again later")
    remedy = "give it a longer --wait"
    remedy += "" if backend.is_this_machine else f", or try other nodes: {placement}"
    text = f"accepted, but {_why_waiting(trial)}; it is withdrawn, and nothing else is known"
    return Finding("unknown", "request", text, remedy)


def _why_waiting(trial: Trial) -> str:
    if trial.has_started:
        return "it started too late to finish"
    why = trial.record["detail"] or trial.status.detail
    waited = _seconds(time.monotonic() - trial.submitted_at)
    return f"still queued after {waited}{f' ({why})' if why else ''}"


def _lateness(trial: Trial) -> Iterator[Finding]:
    allowed, where = format_duration(trial.file_delay), trial.kind.where("file_delay")
    lag = trial.shown_at - trial.left_queue_at if trial.has_left_queue else 0
    trips = [clocks.round_trip for report in trial.reports.values() if (clocks := report.clocks)]
    # A runner first waits for our files to show on its node.
    longest = max(lag, trial.answered_at - trial.started_at, *trips)
    if lag > trial.file_delay:
        shown = f"showed {_seconds(lag)}" if trial.has_shown else f"has not shown {allowed}"
        text = f"its record {shown} after the job left the queue, so tasks would be called lost"
        enough = f" to {_seconds(2 * longest)}" if trial.has_shown else ""
        yield Finding("FAILED", "files", text, f"raise {where} from {allowed}{enough}")
    elif trips:
        text = f"show within {_seconds(longest)}; file_delay allows {allowed}"
        if longest > trial.file_delay:
            yield Finding("warning", "files", text, f"to be safe, raise {where}")
        else:
            yield Finding("ok", "files", text)


def _clocks(trial: Trial) -> Iterator[Finding]:
    for report in trial.reports.values():
        if not (clocks := report.clocks):
            continue
        distance, whose = abs(clocks.ahead), f"{trial.host_of(report)}'s"
        if distance - clocks.error < _HARMLESS_SKEW_SECONDS:
            yield Finding(
                "ok", "clock", f"{whose} is within {_seconds(distance + clocks.error)} of ours"
            )
        else:
            side = "ahead of" if clocks.ahead > 0 else "behind"
            amount = f"{format_duration(round(distance))} {side} ours"
            text = f"{whose} is {amount}, give or take {_seconds(clocks.error)}"
            remedy = "the times that status shows will be off by that much; tell the administrators"
            yield Finding("warning", "clock", text, remedy)


def _requeueing(trial: Trial) -> Iterator[Finding]:
    backend = trial.kind.backend
    if not trial.tries_requeue:
        yield Finding("ok", "requeue", f"not tried: {backend.how_tasks_continue(trial.task)}")
    elif trial.was_requeued:
        yield Finding("ok", "requeue", "allowed, so slices and retries go on with no launch")
    elif trial.attempt and trial.attempt["outcome"] == "missing-output":
        if not trial.has_left_queue:
            yield Finding("unknown", "requeue", "the job has asked for it, and has no answer yet")
            return
        yield Finding(
            "FAILED" if trial.continues else "warning",
            "requeue",
            "refused, so slices and retries go on only while a launch runs",
            f"set {trial.kind.where(backend.name, backend.requeue_setting)} to false",
            tuple(files.tail(trial.execution.file(RUNNER_LOG), 1)),
        )


def _seconds(seconds: float) -> str:
    return format_duration(math.ceil(seconds))
