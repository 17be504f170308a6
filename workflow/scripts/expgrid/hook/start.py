"""Set the hook up from the variables that a task's command.sh exports."""

from __future__ import annotations

import os
import sys

from .layout import Layout
from .tracker import Tracker


def start() -> None:
    project, workdir = os.environ["EXPGRID_PROJECT"], os.environ["EXPGRID_WORKDIR"]
    layout = Layout(project, workdir, os.environ["EXPGRID_RESULTS"])
    if workdir != project:
        from .redirect import redirect_imports

        redirect_imports(layout)
    sys.addaudithook(Tracker(layout, os.environ["EXPGRID_TRACE"]).listener())
