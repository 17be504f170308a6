"""The object that Snakefiles know as `grid`."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from typing import Any

from expgrid.engine.stage_rule import StageRule
from expgrid.engine.state import State, Wildcards
from expgrid.errors import UserError, suggest
from expgrid.plan.selection import select_tasks
from expgrid.plan.unit import Unit
from expgrid.runner import command_line


class GridRules:
    def __init__(self, state: State) -> None:
        self.state = state
        self.stages = [StageRule(state, name) for name in state.project.grid.stages]
        self.runner = shlex.join(command_line.COMMAND)

    def everything(self, _: Wildcards) -> list[str]:
        """The stamps that make the selected part of the grid complete."""
        state = self.state
        units = [unit for unit in state.agenda.wanted if state.is_in_dag(unit)]
        needed = {need for unit in units for need in (*unit.needs, *unit.trainers)}
        return [state.stamp(unit) for unit in units if unit not in needed]

    def everything_in_turn(self, wildcards: Wildcards) -> list[str]:
        """Stands for `everything` in a rule that does nothing, and so need not wait for it."""
        self.state.wants_everything = True
        return [] if self.state.is_fed else self.everything(wildcards)

    def stamps(self, stage: str, names: str = "*") -> Callable[[Wildcards], list[str]]:
        """For the `input:` of a rule of your own: wait for these tasks, and follow their changes.

        `names` is a glob, which may hold your rule's wildcards. A search's trials are left out,
        unless it matches nothing else.
        """
        self._require_stage(stage)
        return lambda wildcards: list(
            dict.fromkeys(map(self.state.stamp, self._units(stage, names, wildcards)))
        )

    def dirs(self, stage: str, names: str = "*") -> Callable[[Wildcards], list[str]]:
        """For the `params:` of a rule of your own: the {dir} of each of those tasks."""
        self._require_stage(stage)
        return lambda wildcards: [
            f"{self.state.folder(unit)}/out" for unit in self._units(stage, names, wildcards)
        ]

    def stage_rules(self, workflow: Any) -> dict[str, str]:
        """The stage of each rule that stands for one, under the name that the workflow gave it."""
        stage_of = {}
        for stage in self.stages:
            rules = [rule.name for rule in workflow.rules if stage.is_made_by(rule)]
            if len(rules) != 1:
                raise UserError(
                    f"the rule of the stage {stage.name} is left out, repeated or moved; use each "
                    "of the module's rules once, and in place of prefix: set results: in the grid"
                )
            stage_of[rules[0]] = stage.name
        return stage_of

    def _units(self, stage: str, names: str, wildcards: Wildcards) -> list[Unit]:
        self.state.has_own_rules = True
        agenda = self.state.agenda_of_own_rules or self.state.agenda
        pattern = f"{stage}/{names.format(**dict(wildcards.items()))}"
        tasks = select_tasks(agenda.plan.tasks, [pattern])
        units = map(agenda.plan.unit, [task for task in tasks if not task.is_trial] or tasks)
        return [unit for unit in units if unit in agenda.wanted]

    def _require_stage(self, stage: str) -> None:
        if stage not in (stages := self.state.project.grid.stages):
            raise UserError(f'no stage "{stage}"; {suggest(stage, stages)}')
