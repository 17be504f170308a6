"""python -m expgrid.runner EXECUTION_FOLDER [SUBMISSION_TOKEN]"""

from __future__ import annotations

import os
import signal
import sys

from expgrid.errors import UserError, describe
from expgrid.runner.daemonize import detach, supervise
from expgrid.runner.follower import follow
from expgrid.runner.node import node_class
from expgrid.store.execution import Execution
from expgrid.store.lateness import await_task_file


def main(folder: str, token: str | None = None) -> int:
    execution, parent = Execution(os.path.abspath(folder)), os.getppid()
    try:
        if token is not None:
            await_task_file(execution)
            return supervise(execution, token)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # the controller decides what Ctrl-C means
        start = None if node_class(execution.task()).is_the_rules_job else detach
        return follow(execution, start, lambda: os.getppid() == parent)
    except (UserError, OSError) as error:
        print(describe(error), file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
