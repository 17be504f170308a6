"""What a trial tells of a command's surroundings: setup, wrapper, project, Python and GPUs."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from expgrid.doctor.finding import Finding
from expgrid.doctor.node_report import NodeReport
from expgrid.doctor.trial import Trial
from expgrid.gpus.choice import Request, suitable
from expgrid.gpus.probe import parse
from expgrid.quantities import count
from expgrid.store import files

_LOG_LINES = 4


def command_findings(trial: Trial) -> Iterator[Finding]:
    """Those that several hosts have in common come once."""
    found = [
        each for _, report in sorted(trial.reports.items()) for each in _on_host(trial, report)
    ]
    if not found and trial.has_shown:
        where = trial.kind.where_any(trial.kind.backend.placement_settings)
        text = f"its shell never began: {trial.record['detail']}"
        found = [Finding("FAILED", "command", text, f"see {where}", _log(trial))]
    elif not found:
        found = [Finding("unknown", "command", "it has not answered", "give it a longer --wait")]
    elif trial.has_shown and all(each.level != "FAILED" for each in found):
        found += _afterwards(trial)
    yield from dict.fromkeys(found)


def _afterwards(trial: Trial) -> Iterator[Finding]:
    """What can still be wrong when every report is sound."""
    kind, nodes = trial.kind, trial.task.get("nodes", 1)
    if len(trial.reports) < nodes:
        remedy = f"see {kind.where_any(kind.backend.placement_settings)}"
        text = f"began on only {len(trial.reports)} of its {nodes} nodes"
        yield Finding("FAILED", "command", text, remedy, _log(trial))
    elif trial.attempt and trial.attempt["exit_code"]:
        key = "wrapper" if trial.task["wrapper"].strip() else "setup"
        text = f"turns the command's success into exit status {trial.attempt['exit_code']}"
        yield Finding("FAILED", key, text, f"mend {kind.where(key)}", _log(trial))


def _on_host(trial: Trial, report: NodeReport) -> Iterator[Finding]:
    kind, wrapper = trial.kind, trial.task["wrapper"].strip()
    if "after-setup" not in report:
        yield _stopped_in(trial, "setup", f"mend {kind.where('setup')}")
        return
    yield Finding("ok", "setup", "works" if trial.setup.strip() else "there is none")
    if "devices" not in report:
        needs = f"it must run the words that follow it, and show {kind.project.store.results}"
        yield _stopped_in(trial, "wrapper", f"mend {kind.where('wrapper')}; {needs}")
        return
    if "variables" in report:
        yield Finding("ok", "wrapper", "works" if wrapper else "there is none")
    else:
        text = "drops the environment, and with it the site's env, {gpu_ids}, {host} and {port}"
        yield Finding("FAILED", "wrapper", text, f"let {kind.where('wrapper')} pass it on")
    if "end" not in report:
        remedy = "see that its Python and nvidia-smi answer on that node"
        yield _stopped_in(trial, "command", f"{remedy}, or change {kind.where('python')}")
        return
    yield _project(trial, report)
    yield _python(trial, report)
    yield _gpus(trial, report)


def _stopped_in(trial: Trial, step: str, remedy: str) -> Finding:
    if not (trial.has_shown and trial.attempt):
        remedy = f"give it a longer --wait, or {remedy}"
        return Finding("unknown", step, "had not ended when the time was up", remedy, _log(trial))
    code, outcome = trial.attempt["exit_code"], trial.attempt["outcome"]
    if outcome in ("preempted", "cancelled"):
        return Finding("unknown", step, f"the job was {outcome} meanwhile", "try again")
    how = f"as {outcome}" if code is None else f"with exit status {code}"
    return Finding("FAILED", step, f"ends the task early, {how}", remedy, _log(trial))


def _project(trial: Trial, report: NodeReport) -> Finding:
    kind = trial.kind
    if "project" in report:
        return Finding("ok", "project", f"the command sees {kind.project.root}")
    remedy = f"move the project, or see {kind.where_any(kind.backend.placement_settings)}"
    if trial.task["wrapper"].strip():
        remedy = f"let {kind.where('wrapper')} mount it at that path"
    return Finding("FAILED", "project", f"the command does not see {kind.project.root}", remedy)


def _python(trial: Trial, report: NodeReport) -> Finding:
    plain = f"python is {report['plain-python']}" if report["plain-python"] else "no python on PATH"
    if "python" in report:
        ours = ", as here" if trial.python == sys.executable else ""
        found = report["python"].rpartition("\n")[2]
        return Finding("ok", "python", f"{{python}} is {found}{ours}; {plain}")
    fault = "fails" if "python-fault" in report else "is not there"
    return Finding(
        "FAILED" if trial.needs_python else "warning",
        "python",
        f"{{python}} is {trial.python}, which {fault}; {plain}",
        f"name one that the command can run in {trial.kind.where('python')}",
        tuple(report["python-fault"].splitlines()[-_LOG_LINES:]),
    )


def _gpus(trial: Trial, report: NodeReport) -> Finding:
    kind, wanted = trial.kind, trial.task["gpus"]
    granted, devices, cards = report["granted"], report["devices"], parse(report["cards"])
    if devices != granted and granted != "unset":
        key = "setup" if report["after-setup"] != granted else "wrapper"
        # A container that is given just these cards numbers them anew.
        if not (key == "wrapper" and len(cards) == wanted > 0):
            change = f'changes CUDA_VISIBLE_DEVICES from "{granted}" to "{devices}"'
            text = f"{key} {change}, so tasks may take GPUs that are not theirs"
            return Finding("FAILED", "GPUs", text, f"let {kind.where(key)} leave it alone")
    ids = f"{report['ids']} on {trial.host_of(report)}" if report["ids"] else ""
    if not wanted:
        return Finding("ok", "GPUs", ids or "none, as asked")
    if "cards" in report:
        return _among_cards(trial, report, ids)
    if "outer-cards" in report:
        remedy = f"let {kind.where('wrapper')} pass them on, as apptainer's --nv does"
        return Finding("FAILED", "GPUs", "nvidia-smi works only outside the wrapper", remedy)
    if "cards-fault" in report:
        remedy = f"have its driver mended, or see {kind.where_any(kind.backend.placement_settings)}"
        log = tuple(report["cards-fault"].splitlines()[:_LOG_LINES])
        return Finding(
            "FAILED", "GPUs", f"nvidia-smi fails on {trial.host_of(report)}", remedy, log
        )
    if ids:
        return Finding("ok", "GPUs", f"{ids}; it has no nvidia-smi to confirm that")
    remedy = f"see {kind.where_any(kind.backend.gpu_settings)}"
    return Finding("warning", "GPUs", "none is named, and there is no nvidia-smi to ask", remedy)


def _among_cards(trial: Trial, report: NodeReport, ids: str) -> Finding:
    kind, wanted, devices = trial.kind, trial.task["gpus"], report["devices"]
    listed = parse(report["cards"])
    if devices.startswith("MIG-"):  # nvidia-smi lists only the card that they are part of
        return Finding("ok", "GPUs", f"{ids}, of {listed[0].name if listed else 'a card'}")
    cards = [gpu for gpu in listed if devices == "unset" or gpu.is_among(devices.split(","))]
    remedy = f"see {kind.where_any(kind.backend.gpu_settings)}"
    if len(cards) < wanted:
        numbers = ",".join(str(gpu.number) for gpu in listed) or "none"
        text = f'CUDA_VISIBLE_DEVICES is "{devices}", but nvidia-smi lists {numbers}'
        return Finding("FAILED", "GPUs", f"{len(cards)} of {wanted}: {text}", remedy)
    text = f"{ids or len(cards)}: {', '.join(dict.fromkeys(gpu.name for gpu in cards))}"
    if len(cards) > wanted:
        text = f"sees {count(len(cards), 'GPU')} and asked for {wanted}, so tasks may collide"
        return Finding("warning", "GPUs", text, remedy)
    if len(suitable(cards, Request(wanted, None, trial.task["gpu_mem"]))) < wanted:
        request = kind.project.request(kind.backend, kind.units[0].task)
        remedy = f"name a larger model in {request.where('gpu_type')}"
        return Finding("FAILED", "GPUs", f"{text}, with less memory than gpu_mem", remedy)
    return Finding("ok", "GPUs", text)


def _log(trial: Trial) -> tuple[str, ...]:
    lines = files.tail(trial.execution.file("stderr.log"), 2 * _LOG_LINES)
    return tuple(line for line in lines if not line.startswith("[expgrid]"))[-_LOG_LINES:]
