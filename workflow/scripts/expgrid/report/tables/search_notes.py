"""What a table says about the values that searches have chosen for it."""

from __future__ import annotations

from collections.abc import Iterator

from expgrid.report.searches import outcome
from expgrid.report.tables.pivot import Pivot


def search_notes(pivot: Pivot) -> Iterator[str]:
    yield from (f"Search {search}: {outcome(search)}." for search in pivot.searches)
    if pivot.is_tuned_on:
        yield f"Values were tuned on {pivot.request.metric}, which flatters it."
