"""expgrid doctor"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Sequence

from expgrid.cli.common import add_patterns, add_project_options, chosen_tasks, open_project
from expgrid.control.agenda import Agenda
from expgrid.control.console import say
from expgrid.control.invocation import Invocation
from expgrid.control.preflight import validate_requests
from expgrid.doctor.examination import Examination
from expgrid.doctor.finding import Finding
from expgrid.doctor.job_findings import findings
from expgrid.doctor.kinds import Kind, kinds_of
from expgrid.engine.profile import read_profile
from expgrid.errors import UserError
from expgrid.quantities import count, format_duration, parse_duration
from expgrid.report.text import printable

_UNANSWERED_STATUS = 3


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "It exits with 1 if anything failed, and else with 3 if a job did not answer."
    add_patterns(parser)
    parser.add_argument("--profile", metavar="NAME", help="as for snakemake, such as slurm")
    parser.add_argument(
        "--wait", default="1m", metavar="TIME", help="how long jobs may stay queued (default: 1m)"
    )
    add_project_options(parser)


def run(arguments: Namespace) -> int:
    try:
        wait = parse_duration(arguments.wait)
    except ValueError as error:
        raise UserError(f"--wait: {error}") from None
    profile = read_profile(arguments.profile)
    arguments.config = arguments.config or profile.config
    arguments.configfile = arguments.configfile or profile.configfile
    project = open_project(arguments)
    agenda = Agenda(project, Invocation(profile.backend))
    kinds = kinds_of(agenda, dict.fromkeys(map(agenda.plan.unit, chosen_tasks(project, arguments))))
    if not kinds:
        raise UserError("no task is chosen; leave out TASKS or --config select")
    say(
        f"Trying {count(len(kinds), 'kind')} of request on {profile.backend}, at the site "
        f'"{printable(project.site.name)}". Jobs get {format_duration(wait)} to start.'
    )
    found = [list(_before_submitting(agenda, kind)) for kind in kinds]
    fit = [n for n, own in enumerate(found) if all(each.level != "FAILED" for each in own)]
    examination = Examination(agenda, wait)
    with examination.running([kinds[n] for n in fit]):
        for n, trial in zip(fit, examination.trials, strict=True):
            found[n] += findings(trial, examination.short_trials.get(trial))
        for kind, own in zip(kinds, found, strict=True):
            print("\n".join(["", *map(printable, _lines(kind, own))]), flush=True)
    levels = Counter(each.level for own in found for each in own)
    print(f"\n{_summary(levels['FAILED'], levels['unknown'], levels['warning'])}")
    return 1 if levels["FAILED"] else _UNANSWERED_STATUS if levels["unknown"] else 0


def _before_submitting(agenda: Agenda, kind: Kind) -> Iterator[Finding]:
    try:
        for warning in validate_requests(agenda, kind.backend, kind.units):
            yield Finding("warning", "request", warning)
    except UserError as error:
        yield Finding("FAILED", "request", str(error))


def _lines(kind: Kind, found: Sequence[Finding]) -> Iterator[str]:
    yield str(kind)
    for finding in found:
        yield f"  {finding.level:8} {finding.subject:8} {finding.text}"
        for line in filter(None, [*(f"| {line}" for line in finding.log), finding.remedy]):
            yield f"{'':20}{line}"


def _summary(failures: int, unknown: int, warnings: int) -> str:
    parts = [
        count(failures, "failure") if failures else "No failure",
        f"{count(unknown, 'question')} unanswered" if unknown else "",
        count(warnings, "warning") if warnings else "",
    ]
    return f"{', '.join(filter(None, parts))}."
