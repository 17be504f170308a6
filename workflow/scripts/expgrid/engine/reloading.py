"""Answers `expgrid reload` between two turns of Snakemake's scheduler.

So a request is either taken up, and its tasks are offered before Snakemake looks whether any are
left, or is never answered.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from expgrid.control.console import say
from expgrid.control.reload import Reload
from expgrid.engine import internals
from expgrid.engine.state import SnakemakeJob, State
from expgrid.errors import UserError, describe
from expgrid.report.text import printable
from expgrid.store.reload_requests import Answer

_OWN_RULES = "Rules of your own keep the tasks that they began with, until the next launch."


class Reloader:
    def __init__(
        self,
        workflow: Any,
        state: State,
        fed: Collection[SnakemakeJob],
        forget: Callable[[SnakemakeJob], None],
    ) -> None:
        """`fed` are the jobs that have joined the DAG one by one, and `forget` takes one out."""
        assert state.launch
        self._state, self._launch, self._scheduler = state, state.launch, workflow.scheduler
        self._fed, self._forget = fed, forget
        self._dropped: set[str] = set()
        self._withdrawn: set[str] = set()
        self._failed: dict[str, SnakemakeJob] = {}
        self._excused: set[SnakemakeJob] = set()
        self._launch.mailbox.on_request = lambda: internals.wake(self._scheduler)

    def take_turn(self, failed: Collection[SnakemakeJob]) -> None:
        """With the jobs that have just failed."""
        self._failed |= {job.wildcards.execution: job for job in failed if job in self._fed}
        self._settle_failures()
        if self._launch.mailbox.has_request and not self._launch.was_interrupted:
            self._launch.mailbox.answer(self._reload)
            self._settle_failures()

    def overlook(self, job: SnakemakeJob) -> None:
        """Its failure does not fail the launch."""
        self._excused.add(job)
        if job in self._fed:
            self._forget(job)
        internals.overlook_failures(self._scheduler, self._excused)

    def _settle_failures(self) -> None:
        for key in self._failed.keys() & self._dropped:
            self._launch.give_back(key)
            self._excuse(key)
        if returned := self._failed.keys() & self._withdrawn:
            self._queue_again(returned)

    def _reload(self) -> Answer:
        state, before = self._state, self._launch.agenda
        try:
            reload = Reload(self._launch, self._failed.keys(), self._withdrawn)
        except Exception as error:  # whatever went wrong, the launch has its earlier plan
            return _said(
                False, [describe(error), "Nothing is reloaded. The launch goes on as it was."]
            )
        self._dropped = reload.dropped
        for key in reload.again:
            self._excuse(key)
        lines = list(reload.withdraw_and_report())
        self._withdrawn |= reload.dropped & {found.execution.id for found in reload.withdrawn}
        if state.has_own_rules and reload.has_other_tasks:
            state.agenda_of_own_rules = state.agenda_of_own_rules or before
            lines.append(_OWN_RULES)
        return _said(True, lines)

    def _queue_again(self, keys: set[str]) -> None:
        """They were back in the grid before Snakemake had heard that their jobs were withdrawn."""
        self._withdrawn -= keys
        try:
            self._launch.go_on_with(self._launch.next_agenda(self._launch.project), keys)
        except (UserError, OSError) as error:
            say(f"warning: {describe(error)}")
        else:
            for key in keys:
                self._excuse(key)

    def _excuse(self, key: str) -> None:
        """The failure of a task that runs again, or has left the grid, does not fail the launch."""
        self._withdrawn.discard(key)
        self.overlook(self._failed.pop(key))


def _said(is_taken_up: bool, lines: list[str]) -> Answer:
    lines = [printable(line) for text in lines for line in text.splitlines()]
    say("\n".join(lines))
    return Answer(is_taken_up, lines)
