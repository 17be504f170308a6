"""python -m expgrid.runner.team TOKEN FOLDER...: supervise one member for one round.

The process's rank picks its folder. TOKEN is empty where there is no scheduler.
"""

from __future__ import annotations

import os
import sys

from expgrid.runner.node import node_for
from expgrid.runner.supervisor import Supervisor
from expgrid.runner.team.member import MemberNode
from expgrid.store.execution import RUNNER_LOG, Execution


def main(token: str, *folders: str) -> int:
    execution = Execution(folders[0])
    if len(folders) > 1:
        execution = Execution(folders[node_for(execution, execution.task()).rank()])
    log = os.open(execution.file(RUNNER_LOG), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    os.dup2(log, 2)
    Supervisor(execution, token or None, MemberNode(execution, execution.task())).run()
    return 0  # a site may have its scheduler kill every member when one fails


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
