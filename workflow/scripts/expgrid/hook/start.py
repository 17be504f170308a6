"""Set the hook up from the variables that a task's command.sh exports."""

from __future__ import annotations

import os
import sys

from .layout import Layout
from .tracker import Tracker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def start() -> None:
    project, workdir = os.environ["EXPGRID_PROJECT"], os.environ["EXPGRID_WORKDIR"]
    layout = Layout(project, workdir, os.environ["EXPGRID_RESULTS"])
    tracker = Tracker(layout, os.environ["EXPGRID_TRACE"])
    handlers = tracker.handlers()
    handlers["started"] = lambda: tracker.log("package", "python", sys.version.split()[0])
    if workdir != project:
        from .links import Links
        from .redirect import redirect_imports

        redirect_imports(layout)
        handlers.update(Links(layout, tracker).handlers())

    # Called for every event, such as each id(), so it does as little as it can.
    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers:
            try:  # noqa: SIM105
                handlers[event](*arguments)
            except (OSError, ValueError, TypeError, AttributeError, RecursionError):
                pass  # raised here, it would fail the user's own call

    listen("started", ())
    sys.addaudithook(listen)
