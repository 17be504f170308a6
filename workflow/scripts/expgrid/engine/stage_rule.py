"""The values of one stage's rule, in workflow/rules/stages.smk."""

from __future__ import annotations

import math
from typing import Any

from expgrid.engine.state import State, Wildcards
from expgrid.plan.unit import Unit
from expgrid.store.execution import RUNNER_LOG, STAMP


class StageRule:
    def __init__(self, state: State, name: str) -> None:
        self._state, self.name = state, name
        self._folders = f"{state.store}/{name}"
        self.stamp = f"{self._folders}/{{execution}}/{STAMP}"
        self.log = f"{self._folders}/{{execution}}/{RUNNER_LOG}"

    def is_made_by(self, rule: Any) -> bool:
        return any(path.startswith(f"{self._folders}/{{execution") for path in rule.output)

    def needs(self, wildcards: Wildcards) -> list[str]:
        state = self._state
        if not state.is_controller or (state.is_fed and state.is_under_way):
            return []  # a job that joins a running launch is ready already
        unit = self._unit(wildcards)
        # A worker runs with its trainers. Its own job comes after theirs, and only confirms.
        needs = [*(unit.trainers or unit.needs), *state.agenda.searches.trials_before(unit)]
        return [state.stamp(need) for need in needs if state.is_in_dag(need)]

    def folder(self, wildcards: Wildcards) -> str:
        return f"{self._folders}/{wildcards.execution}"

    def task(self, wildcards: Wildcards) -> str:
        return str(self._unit(wildcards)) if self._state.is_controller else self.name

    def cpus(self, wildcards: Wildcards) -> int:
        return int(self._request(wildcards, "cpus") or 1)

    def threads(self, wildcards: Wildcards) -> int:
        """On this machine a trainer's job also stands for its share of the workers."""
        state = self._state
        task = self._unit(wildcards).task if state.is_controller else None
        if task is None or not task.team or task.trainers:
            return self.cpus(wildcards)
        cpus = sum(state.agenda.project.resources(member).cpus or 1 for member in task.team)
        return math.ceil(cpus / sum(not member.trainers for member in task.team))

    def gpus(self, wildcards: Wildcards) -> int:
        return int(self._request(wildcards, "gpus"))

    def mem_mb(self, wildcards: Wildcards) -> int:
        return int(self._request(wildcards, "mem") or 0)

    def minutes(self, wildcards: Wildcards) -> int | None:
        seconds = self._request(wildcards, "time")
        return math.ceil(seconds / 60) if seconds else None

    def gpu_share(self, wildcards: Wildcards) -> int:
        if not self._state.is_controller:
            return 0
        agenda, unit = self._state.agenda, self._unit(wildcards)
        return agenda.backend_of(unit).gpu_share(agenda.request(unit))

    def priority(self, wildcards: Wildcards) -> int:
        state = self._state
        return state.agenda.priority(self._unit(wildcards)) if state.is_controller else 0

    def site_resources(self) -> dict[str, Any]:
        """The site's limits on jobs, and its settings as stock executor plugins read them."""
        site = self._state.project.site
        settings = site.rule_resources(self.name)
        return {
            **dict.fromkeys(site.job_limits(self.name), 1),  # unset too: a reload may set one
            **settings,
            # Snakemake clamps `threads` to the cores of the login node.
            "cpus_per_task": self.cpus,
            "gpu_model": lambda wildcards: self._gpu_model(wildcards, settings.get("gpu_model")),
        }

    def _gpu_model(self, wildcards: Wildcards, default: str | None) -> str | None:
        return (self._request(wildcards, "gpu_type") or default) if self.gpus(wildcards) else None

    def _unit(self, wildcards: Wildcards) -> Unit:
        return self._state.unit(wildcards.execution)

    def _request(self, wildcards: Wildcards, key: str) -> Any:
        state = self._state
        if not state.is_controller:
            return dict(state.project.store.execution(self.name, wildcards.execution).task())[key]
        agenda, unit = state.agenda, self._unit(wildcards)
        if key == "mem" and agenda.backend.is_submitted_by_snakemake:
            record = unit.execution.record()
            if record and record["state"] == "queued" and record["retries_used"]:
                return record["mem"]
        return getattr(agenda.project.resources(unit.task), key)
