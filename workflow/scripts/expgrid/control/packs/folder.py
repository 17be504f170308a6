"""Write a pack's folder, so that it is submitted and run as any task is."""

from __future__ import annotations

import os
import shlex
import time

from expgrid.runner.command_line import python_line
from expgrid.store import files, packs, verdict
from expgrid.store.execution import Execution
from expgrid.store.folder import Store
from expgrid.store.owners import Owners
from expgrid.store.record_schema import TaskFile, blank_record


def write_pack(results: str, queue: str, task: TaskFile) -> Execution:
    pack = packs.new_pack(results, queue)
    os.makedirs(pack.path)
    packs.save_task(pack, task)
    line = shlex.join([*python_line("expgrid.runner.pack"), pack.path])
    files.write_text(pack.file("command.sh"), f"exec {line}\n")
    record = blank_record(packs.STAGE, pack.id, time.time())
    record["launcher"] = Owners(Store(results), task["project"]).us
    verdict.renew(record, task)
    pack.replace_record(record)
    return pack
