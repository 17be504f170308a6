"""Kill a command whose runner has died inside a scheduler's job.

The scheduler takes the runner's end for the job's and hands on its GPUs, but not every one finds
the command's session. The next attempt would then start beside this one.
"""

from __future__ import annotations

import json
import subprocess
import sys

from expgrid.runner import command_line
from expgrid.runner.command import Command


class OrphanKiller:
    def __init__(self, command: Command) -> None:
        # A shell that waits costs next to nothing. Its input ends when the runner does.
        killer = [
            *command_line.python_line("expgrid.runner.orphan_killer"),
            json.dumps(command.leader),
        ]
        self._shell = subprocess.Popen(
            ["sh", "-c", 'read _; exec "$@"', "expgrid-guard", *killer],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # a kill of the runner's group must not take it too
        )

    def dismiss(self) -> None:
        self._shell.kill()
        self._shell.communicate()


def main() -> None:
    Command(json.loads(sys.argv[1])).kill()


if __name__ == "__main__":
    main()
