"""Before anything starts: refuse what can never run, and show what would."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from expgrid import sbatch_options
from expgrid.backends.answers import Unreachable
from expgrid.backends.api import Backend, Scheduler
from expgrid.backends.requests import Allocation, TaskRequest
from expgrid.control import code_policy, lost_outputs
from expgrid.control.agenda import Agenda
from expgrid.control.packs import shaping
from expgrid.errors import UserError, abridge
from expgrid.gc_pause import gc_paused
from expgrid.grid.advice import advice
from expgrid.plan.unit import Unit
from expgrid.report.text import printable
from expgrid.store import packs
from expgrid.store.team import Member


@gc_paused()
def validate(agenda: Agenda, to_run: Sequence[Unit]) -> list[str]:
    """Returns warnings. In a dry run, a refusal is one of them."""
    project, invocation = agenda.project, agenda.invocation
    warnings = [*project.warnings, *advice(project.grid)]
    if invocation.chains_jobs and project.site.has_job_limits:
        warnings.append("--immediate-submit hands over every job, whatever the site's max_jobs")
    for refusal in refusals(agenda, to_run):
        if invocation.is_real:
            raise UserError(refusal)
        warnings.append(f"a real launch would be refused: {refusal}")
    groups: dict[Backend, list[Unit]] = {agenda.backend: []}
    for unit in to_run:
        if not unit.is_live:
            groups.setdefault(agenda.backend_of(unit), []).append(unit)
    for backend, units in groups.items():
        try:
            warnings += validate_requests(agenda, backend, units)
        except UserError as error:
            if invocation.is_real:
                raise
            warnings.append(f"a real launch would be refused: {error}")
    return [*warnings, *_wait_for_other_jobs(agenda)]


def validate_requests(agenda: Agenda, backend: Backend, units: Sequence[Unit]) -> list[str]:
    """Raise UserError for what this back end can never run. Returns warnings."""
    requests = [agenda.request(unit) for unit in units]
    _validate_nodes(backend, units, requests)
    warnings = backend.validate(requests)
    warnings += () if backend.can_pass_sbatch_options else _lost_options(backend, requests)
    _validate_teams(agenda, backend, units)
    warnings += _pack_warnings(agenda, backend, units, requests) if backend.can_pack else ()
    return warnings


def refusals(agenda: Agenda, to_run: Sequence[Unit]) -> Iterator[str]:
    """Those that come of the results folder, whatever the back end."""
    if refusal := code_policy.refusal(agenda.plan, agenda.wanted):
        yield refusal
    if refusal := lost_outputs.refusal(agenda.project, lost_outputs.needs_of(to_run)):
        yield refusal
    displaced = (found for unit in to_run for found in unit.displaces if found.state == "done")
    owners = {found.label: agenda.plan.owners.of(found.execution) for found in displaced}
    if theirs := {label: owner for label, owner in owners.items() if owner}:
        whose = printable(abridge(dict.fromkeys(theirs.values())))
        remedy = "give this grid its own `results`, or run `expgrid reset --foreign` on them"
        yield f"this would retire work of {whose}: {abridge(theirs)}; {remedy}"


def preview(agenda: Agenda, to_run: Sequence[Unit]) -> Iterator[str]:
    """What `snakemake -n -p` shows."""
    is_asked_for = agenda.invocation.is_dry_run and agenda.invocation.prints_commands
    for unit in (unit for unit in to_run if not unit.task.is_undecided) if is_asked_for else ():
        backend = agenda.backend_of(unit)
        yield f"\n# {unit}\n{agenda.preparer.script(unit.task, backend)}"
        if isinstance(backend, Scheduler) and not unit.is_live:
            allocation = agenda.allocation(unit)
            if allocation and "pack" in allocation.task and not agenda.invocation.chains_jobs:
                allocation = _pack_for(allocation)
                yield "# It goes into a pack such as this, with its like:"
            if allocation and (line := backend.preview(allocation)):
                yield line


def _pack_for(allocation: Allocation) -> Allocation:
    pack = allocation.execution.sibling(f"{packs.STAGE}/ID")
    task = shaping.pack_task(allocation.task, allocation.mem)
    return Allocation(allocation.token, [[Member(pack, task, task["mem"])]])


def _validate_nodes(
    backend: Backend, units: Sequence[Unit], requests: Sequence[TaskRequest[Any]]
) -> None:
    for unit, request in zip(units, requests, strict=True):
        if request.resources.nodes > 1 and (unit.task.team or not backend.can_span_nodes):
            problem = (
                "workers and their trainers each run on one node; set nodes: 1"
                if unit.task.team
                else "only --profile slurm and --profile oar run a task on several nodes, and "
                "not for a local stage; to try it here, set nodes: 1 in the site's stages"
            )
            raise UserError(f"{request.where('nodes')}: {problem}")


def _lost_options(backend: Backend, requests: Sequence[TaskRequest[Any]]) -> Iterator[str]:
    """Under another executor, which may be Slurm's, all matter. Elsewhere only ranks and nodes."""
    distinct = {tuple(request.resources.sbatch): request for request in reversed(requests)}
    lost = {}
    for words, request in reversed(distinct.items()):
        options = dict(sbatch_options.pairs(words))
        if not backend.is_submitted_by_snakemake:
            options = {name: options[name] for name in sbatch_options.spreading(options)}
        if options:
            lost[request.where("sbatch")] = shlex.join(sbatch_options.words(options))
    for where, text in lost.items():
        yield f"{where}: tasks will run without {text}; only --profile slurm passes it on"


def _pack_warnings(
    agenda: Agenda, backend: Backend, units: Sequence[Unit], requests: Sequence[TaskRequest[Any]]
) -> Iterator[str]:
    site, kinds = agenda.project.site, {}
    for unit, request in zip(units, requests, strict=True):
        if site.settings(unit.task.stage.name).pack:
            kinds[unit.task.stage, repr(request.resources)] = unit
    said = {}
    for unit in kinds.values():
        stage, task = unit.task.stage.name, agenda.preparer.task_file(unit, backend)
        command = unit.task.stage.settings.command
        if agenda.invocation.chains_jobs:
            remark: str | None = "get a job each under --immediate-submit"
        elif (pack := site.pack(stage)) and (why := shaping.obstacle(task, command, pack)):
            remark = f"get a job each, since {why}"
        else:
            remark = shaping.caveat(task)
        if remark:
            said[f"{site.where(stage, 'pack')}: tasks such as {unit} {remark}"] = stage, remark
    yield from {about: line for line, about in said.items()}.values()


def _validate_teams(agenda: Agenda, backend: Backend, units: Sequence[Unit]) -> None:
    """A team that could never start would otherwise wait for ever."""
    for unit in (unit for unit in units if unit.task.team):
        if not backend.can_run_teams:
            workers = unit.task.team[-1].stage
            where = agenda.project.grid.document.where(workers.location("during"))
            remedy = "run this grid on one machine or with --profile slurm"
            raise UserError(f"{where}: this back end cannot run workers; {remedy}")
        if team := agenda.allocation(unit):
            backend.validate_team(agenda.request(unit), team)


def _wait_for_other_jobs(agenda: Agenda) -> list[str]:
    if (key := agenda.project.options.after) is None:
        return []
    assert isinstance(agenda.backend, Scheduler)
    store = agenda.project.store
    submissions = (e.submission() for e in (*store.executions(), *packs.all_packs(store.results)))
    try:
        ids = agenda.backend.wait_for_others(key, [s["token"] for s in submissions if s])
    except Unreachable:
        return []  # looked up again before the first submission
    if ids:
        return [f'tasks will wait for your "{key}" jobs: {abridge(ids, 9)}']
    return [f'--config after: none of your jobs has "{key}" in its name; not waiting']
