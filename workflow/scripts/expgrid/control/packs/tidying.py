"""Take packs out of the scheduler's queue once no task waits for them."""

from __future__ import annotations

import shutil
from contextlib import suppress

from expgrid.backends.packed import sweep
from expgrid.control.cancel import cancel
from expgrid.errors import UserError
from expgrid.store import files, packs
from expgrid.store.folder import Store
from expgrid.store.tickets import TicketQueue


def dismiss_idle_packs(store: Store) -> list[str]:
    """Those that are running end by themselves. Returns warnings."""
    warnings = []
    for name in files.entries(store.ticket_queues):
        with suppress(OSError, UserError):
            if sweep(queue := TicketQueue(store.results, name)):
                continue
            ours = list(filter(packs.is_ours, packs.unfinished_packs(store.results, name)))
            warnings += cancel([pack for pack in ours if pack.runner_presence() == "gone"])
            if not (ours or queue.is_tended()):
                shutil.rmtree(queue.folder)
    return warnings
