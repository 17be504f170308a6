"""Read a failure as it happens, for `stop_after` and `notify`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from expgrid.control.doom import Failure
from expgrid.control.holdback import Holdback
from expgrid.control.messages import failure_lines
from expgrid.control.notifier import Notifier
from expgrid.errors import UserError
from expgrid.plan.inventory import ExecutionState
from expgrid.plan.summary import read_summary
from expgrid.plan.unit import Unit
from expgrid.report.overview.failures import Cause, failures_by_cause


class FailureNews:
    def __init__(self, holdback: Holdback, notifier: Notifier) -> None:
        self._holdback, self._notifier = holdback, notifier
        self.wake_driver: Callable[[], None] = lambda: None

    def failed(self, unit: Unit, suspect: str | None = None) -> None:
        """From any thread. The driver has yet to hear of it if a host is a `suspect`."""
        if not (self._holdback.is_on or self._notifier.awaits_failure):
            return
        if (cause := _cause_on_record(unit)) is None:
            self._notifier.failed(str(unit), ["It has no record of why; see the launch's output."])
        elif cause.units[0].reason != "cancelled":
            self._notifier.failed(str(unit), failure_lines(cause))
            self._holdback.failed(Failure(cause, suspect))
            if suspect:
                self.wake_driver()

    def excused(self, unit: Unit) -> None:
        self._holdback.excused(unit)
        self.wake_driver()


def _cause_on_record(unit: Unit) -> Cause | None:
    with suppress(OSError, UserError):
        if (now := read_summary(unit.execution)) and now.state == "failed":
            stored = ExecutionState(unit.execution, now, False, now.state, now.reason, now.detail)
            return failures_by_cause([replace(unit, stored=stored, state="failed")])[0]
    return None
