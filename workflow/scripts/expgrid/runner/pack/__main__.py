"""python -m expgrid.runner.pack PACK_FOLDER"""

import os
import sys
from contextlib import suppress

from expgrid.runner.pack.pack_leader import PackLeader
from expgrid.store.execution import Execution
from expgrid.store.patience import FILE_DELAY_SECONDS, once_it_shows


def _is_readable(pack: Execution) -> bool:
    with suppress(OSError):
        return bool(pack.task_if_kept() and pack.record())
    return False


if __name__ == "__main__":
    # If the pack's processes are killed, each task's orphan killer must be left to do its work.
    del os.environ["EXPGRID_FAMILY"]
    pack = Execution(sys.argv[1])
    once_it_shows(lambda: _is_readable(pack), FILE_DELAY_SECONDS)
    PackLeader(pack).run()
