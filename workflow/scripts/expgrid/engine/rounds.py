"""Searches, where Snakemake must know every job beforehand, as behind a user's own rule.

The jobs that await a choice are held back, with all that follows them. When the others have ended,
Snakemake builds its DAG again. It does so too for jobs that `stop_after` has held back in vain.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError

from expgrid.control.choosing import take_up_choices
from expgrid.engine.state import State


def in_rounds(execute: Callable[[], Any], state: State) -> Any:
    """A failure in any round is the launch's."""
    launch, failure, outcome = state.launch, None, None
    assert launch
    while True:
        trials_before = launch.trials_ended
        try:
            outcome = execute()
        except WorkflowError as error:
            if launch.was_interrupted or not state.is_under_way:
                raise
            failure = error
        may_choose = launch.trials_ended > trials_before and (
            state.awaits_searches or launch.agenda.searches.has_news
        )
        if launch.was_interrupted or not (may_choose or state.held_back - launch.holdback.held):
            break
        take_up_choices(launch)
        state.follow(launch, is_fed=state.is_fed)
    if failure:
        raise failure
    return outcome
