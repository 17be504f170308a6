"""Take packs out of the scheduler's queue once no task waits for them."""

from __future__ import annotations

import shutil
from contextlib import suppress

from expgrid.backends.endings import record_lost_ending
from expgrid.backends.last_words import LastWords
from expgrid.backends.packed import sweep
from expgrid.backends.queries import query_all
from expgrid.control.cancel import cancel
from expgrid.errors import UserError
from expgrid.store import files, packs
from expgrid.store.execution import Execution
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
            _record_lost_ones([pack for pack in ours if pack.runner_presence() != "gone"])
            warnings += cancel(idle := [pack for pack in ours if pack.runner_presence() == "gone"])
            for pack in idle:
                if pack.record() is None:  # it was purged, so no verdict can close it
                    pack.save_submission(None)
            if not (ours or queue.is_tended()):
                shutil.rmtree(queue.folder)
    return warnings


def _record_lost_ones(started: list[Execution]) -> None:
    """No launch follows a pack whose queue is empty, so one that was killed would stay running."""
    submitted = [(pack, own) for pack in started if (own := pack.submission())]
    jobs = query_all(submitted)
    ended = [
        (pack, own, job) for pack, own in submitted if (job := jobs[pack.key]).state == "ended"
    ]
    LastWords().wait_for(ended)
    for pack, _, job in ended:
        if not pack.lease().holder().is_beating():
            record_lost_ending(pack, job)
