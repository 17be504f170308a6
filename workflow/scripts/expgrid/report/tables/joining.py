"""Set the tables of several metrics side by side, as groups of columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from expgrid.report.tables.layout import Layout, fits_better_transposed
from expgrid.report.tables.pivot import Pivot
from expgrid.report.tables.sections import Entry, Kind, Row, Section, Table
from expgrid.report.text import printable

_RowKey = tuple[tuple[str, ...], bool]


def lay_out(
    pivots: Sequence[Pivot], *, digits: int | None = None, transpose: bool | None = None
) -> Table:
    """Metrics whose rows are of different kinds, since their stages' are, get a section each."""
    if transpose is None:
        transpose = any(map(fits_better_transposed, pivots))
    tables = {
        printable(pivot.request.metric): Layout(pivot, digits=digits, transpose=transpose).table()
        for pivot in pivots
    }
    if len(tables) == 1:
        return next(iter(tables.values()))
    alike: dict[tuple[str, ...], dict[str, Section]] = {}
    for metric, table in tables.items():
        for section in table.sections:
            alike.setdefault((section.kind, *section.corner), {})[metric] = section
    sections = [joined for own in alike.values() for joined in _joined(own)]
    sections.sort(key=lambda section: get_args(Kind).index(section.kind))
    return Table(sections, merged_notes({metric: own.notes for metric, own in tables.items()}))


def merged_notes(by_metric: dict[str, list[str]]) -> list[str]:
    """One that does not hold for all metrics names those for which it does."""
    holders: dict[str, list[str]] = {}
    for metric, notes in by_metric.items():
        for note in notes:
            holders.setdefault(note, []).append(metric)
    return [
        note
        if len(metrics) == len(by_metric)
        else f"{note.removesuffix('.')} ({', '.join(metrics)})."
        for note, metrics in holders.items()
    ]


def _joined(by_metric: dict[str, Section]) -> list[Section]:
    first, *others = sections = list(by_metric.values())
    if first.kind == "picks":  # they do not depend on the metric that is shown
        return [first, *(other for other in others if other != first)]
    if first.kind == "results" and not others:  # its title names the metric
        return [first]
    entries = [{_key(row): row.entries for row in section.rows} for section in sections]
    groups: dict[_RowKey, dict[_RowKey, None]] = {}
    for group in (group for section in sections for group in section.groups):
        labels, is_average = _key(group[0])
        groups.setdefault((labels[:-1], is_average), {}).update(dict.fromkeys(map(_key, group)))

    def row(key: _RowKey) -> Row:
        parts = zip(entries, sections, strict=True)
        cells = [e for own, s in parts for e in own.get(key, [Entry()] * len(s.headings))]
        return Row(list(key[0]), cells, is_average=key[1])

    is_self_evident = all(section.headings == [metric] for metric, section in by_metric.items())
    subjects = ", ".join(section.subject for section in sections if section.subject)
    joined = replace(
        first,
        title=f"{subjects}: mean ± sd over replicas" if subjects else first.title,
        headings=[heading for section in sections for heading in section.headings],
        groups=[list(map(row, keys)) for keys in groups.values()],
        spans=[] if is_self_evident else [(m, len(s.headings)) for m, s in by_metric.items()],
    )
    return [joined]


def _key(row: Row) -> _RowKey:
    return tuple(row.labels), row.is_average
