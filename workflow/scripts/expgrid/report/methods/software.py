"""The commits and package releases that the finished tasks ran."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from expgrid.plan.code import counted_attempts
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.quantities import count
from expgrid.report.code_lines import outdated_line
from expgrid.report.methods.document import Part


def software(plan: Plan, units: Sequence[Unit]) -> Part:
    commits, releases, unseen = Counter[str](), defaultdict[str, Counter[str]](Counter), 0
    for unit in (unit for unit in units if unit.state == "done"):
        attempts = counted_attempts(unit)
        counted = {attempt.started for attempt in attempts}
        history = unit.execution.required_record()["history"]  # a plan keeps no commits
        commits.update(sorted({_commit(a.get("git")) for a in history if a["started"] in counted}))
        uses = [plan.code.uses[i] for attempt in attempts for i in attempt.code or ()]
        for name, release in {tuple(p) for use in uses if use for p in use.get("packages", ())}:
            releases[name][release] += 1
        is_untracked = any(attempt.code is None for attempt in attempts)
        unseen += is_untracked or any(use is None or "is_unseen" in use for use in uses)
    part = Part("Code and packages")
    lines = [f"{commit}: {count(n, 'task')}" for commit, n in commits.items()]
    part.add_list("The finished tasks were launched at these git commits:", lines)
    if outdated := outdated_line(plan, units):
        part.blocks.append(outdated)
    if releases:
        listed = ", ".join(_package(name, own) for name, own in sorted(releases.items()))
        part.blocks.append(f"They imported these Python packages: {listed}.")
    if unseen:
        part.blocks.append(f"The packages of {count(unseen, 'task')} are not on record.")
    return part


def _commit(described: str | None) -> str:
    if described and described.endswith("-dirty"):
        return f"{described.removesuffix('-dirty')}, with uncommitted changes"
    return described or "none on record"


def _package(name: str, releases: Counter[str]) -> str:
    if len(releases) == 1:
        return f"{name} {next(iter(releases))}"
    each = (f"{release} ({count(n, 'task')})" for release, n in sorted(releases.items()))
    return f"{name} {' and '.join(each)}"
