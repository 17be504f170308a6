"""A live launch scores the trials that have ended, and queues what follows from them."""

from __future__ import annotations

from expgrid.control.console import say
from expgrid.control.launch import Launch
from expgrid.report.searches import outcome, rung_size
from expgrid.report.text import printable


def take_up_choices(launch: Launch) -> None:
    known = {(str(rung.search), rung.number): rung.kept for rung in launch.agenda.searches.rungs}
    launch.plan_again(launch.project)
    for rung in launch.agenda.searches.rungs:
        search, kept = rung.search, rung.kept
        if kept is not None and kept != known.get((str(search), rung.number)):
            goes_on = kept and rung is not search.rungs[-1]
            words = f"{len(kept):,} of {rung_size(rung)} go on" if goes_on else outcome(search)
            say(printable(f"Search {search}: {words}."))
