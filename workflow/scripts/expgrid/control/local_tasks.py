"""A launch's tasks on this machine: a forked supervisor runs each, and a thread follows it."""

from __future__ import annotations

import resource
import threading
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from functools import partial

from expgrid.backends.registry import backend_named
from expgrid.control.cancel import cancel
from expgrid.control.console import say
from expgrid.errors import UserError, describe
from expgrid.runner.follower import follow
from expgrid.runner.forkserver import ForkServer
from expgrid.store.execution import Execution

_SPARE_FILES = 100


class LocalTasks:
    def __init__(
        self, executions: Callable[[], Iterable[Execution]], withdrawn: Container[str]
    ) -> None:
        """`executions` are those that the launch has begun or adopted, wherever they run.

        Those whose ids come to be in `withdrawn` end without a word.
        """
        self._executions, self._withdrawn, self._fork_server = executions, withdrawn, ForkServer()
        self.interrupts = 0

    def follow(
        self, execution: Execution, variables: dict[str, str], on_end: Callable[[bool], None]
    ) -> None:
        def is_wanted() -> bool:
            return not self.interrupts and execution.id not in self._withdrawn

        def see_through() -> None:
            is_done = False
            try:
                start = partial(self._fork_server.start, variables=variables)
                is_done = follow(execution, start, is_wanted) == 0
            except (UserError, OSError) as error:
                say(describe(error))
            finally:
                on_end(is_done)

        _allow_open_files(_SPARE_FILES + 2 * threading.active_count())
        threading.Thread(target=see_through, name="follower", daemon=True).start()

    def on_interrupt(self, *_: object) -> None:
        """The first Ctrl-C lets commands save, the second kills them, the third stops waiting."""
        self.interrupts += 1
        with suppress(OSError):
            for execution in self._live():
                execution.request_cancel(at_once=self.interrupts > 1)
        if self.interrupts != 2:
            raise KeyboardInterrupt

    def close(self) -> None:
        self._fork_server.close()
        if self.interrupts and (stopping := self._live()):
            say("Waiting for local tasks to save and stop; press Ctrl-C again to kill them.")
            cancel(stopping)
        for thread in threading.enumerate():
            if self.interrupts and thread.name == "follower":
                thread.join()  # so that its report does not come after the launch's last lines

    def _live(self) -> list[Execution]:
        return [
            execution
            for execution in self._executions()
            if execution.state() in ("queued", "running") and runs_here(execution)
        ]


def _allow_open_files(needed: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(needed, hard), hard))


def runs_here(execution: Execution) -> bool:
    """By its task file, since a launch adopts work of any back end."""
    return backend_named(execution.task()["backend"]).is_this_machine
