"""python -m expgrid.runner.pack PACK_FOLDER"""

import os
import sys

from expgrid.runner.pack.pack_leader import PackLeader
from expgrid.store.execution import Execution

if __name__ == "__main__":
    # If the pack's processes are killed, each task's orphan killer must be left to do its work.
    del os.environ["EXPGRID_FAMILY"]
    PackLeader(Execution(sys.argv[1])).run()
