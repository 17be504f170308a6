"""python -m expgrid.runner EXECUTION_FOLDER [SUBMISSION_TOKEN]"""

from __future__ import annotations

import os
import sys

from expgrid.errors import UserError, describe
from expgrid.runner.follower import follow, supervise
from expgrid.store.execution import Execution


def main(folder: str, token: str | None = None) -> int:
    execution = Execution(os.path.abspath(folder))
    try:
        if token is None:
            return follow(execution)
        return supervise(execution, token)
    except (UserError, OSError) as error:
        print(describe(error), file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
