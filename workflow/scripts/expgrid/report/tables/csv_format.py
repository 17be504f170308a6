"""A table for programs: every figure has a column of its own, and is not rounded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from expgrid.report.csv_text import to_csv
from expgrid.report.tables.cells import Block, Cell
from expgrid.report.tables.pivot import Pivot

_Labels = tuple[tuple[tuple[str, str], ...], bool]
"""Those of a row, each after its heading, and whether it is an average."""
_Figures = list[tuple[str, object]]

_TEST_FIELDS = ("pairs", "difference", "low", "high", "p", "p_holm")


def as_csv(pivots: Sequence[Pivot], *, transpose: bool) -> str:
    """With several metrics, the name of each column begins with its metric's."""
    parts = [dict(_rows(pivot, transpose)) for pivot in pivots]
    headings = [[name for name, _ in next(iter(part.values()), ())] for part in parts]
    labels = list(dict.fromkeys(own for part in parts for own in part))
    corner = list(dict.fromkeys(heading for own in labels for heading, _ in own[0]))
    header = [*corner]
    for pivot, names in zip(pivots, headings, strict=True):
        header += [f"{pivot.request.metric} {name}" for name in names] if parts[1:] else names
    rows = []
    for own in labels:
        row: list[object] = [dict(own[0]).get(heading) for heading in corner]
        for part, names in zip(parts, headings, strict=True):
            row += [value for _, value in part[own]] if own in part else [None] * len(names)
        rows.append(row)
    return to_csv(header, rows)


def _rows(pivot: Pivot, transpose: bool) -> Iterator[tuple[_Labels, _Figures]]:
    request = pivot.request
    fields = ["mean", "std", "n", "expected"]
    fields += ["variant", "provisional"] if request.select_on else []
    fields += ["difference", "low", "high"] if request.baseline is not None else []
    fields.append("note")
    headings = ["average" if column is None else column for column in pivot.columns]
    corner = [*request.axes[:-1], (pivot.across or "") if transpose else pivot.model_kind]
    labels, tops = (headings, pivot.models) if transpose else (pivot.models, headings)
    has_tests = any(block.tests for block in pivot.blocks)
    for block in pivot.blocks:
        grid = [[block.cells.get(m, {}).get(c) for c in pivot.columns] for m in pivot.models]
        by_row = map(list, zip(*grid, strict=True)) if transpose else grid
        for position, (label, cells) in enumerate(zip(labels, by_row, strict=True)):
            found = zip(tops, (_figures(cell) if cell else {} for cell in cells), strict=True)
            figures = [(f"{top} {f}".strip(), own.get(f)) for top, own in found for f in fields]
            for model in (pivot.models if transpose else [label]) if has_tests else ():
                prefix = f"{model} paired" if transpose else "paired"
                figures += [(f"{prefix} {field}", own) for field, own in _test(block, model)]
            is_average = transpose and pivot.columns[position] is None
            yield (tuple(zip(corner, (*block.point, label), strict=True)), is_average), figures


def _figures(cell: Cell) -> dict[str, object]:
    difference, interval = cell.difference or (None, None)
    low, high = interval or (None, None)
    notes = [cell.sample.note, f"{cell.diverged} diverged" if cell.diverged else ""]
    return {
        "mean": cell.mean,
        "std": cell.sample.std,
        "n": cell.n,
        "expected": cell.sample.expected,
        "variant": cell.picked,
        "provisional": str(cell.is_provisional).lower(),
        "difference": difference,
        "low": low,
        "high": high,
        "note": "; ".join(filter(None, notes)),
    }


def _test(block: Block, model: str) -> _Figures:
    if (test := block.tests.get(model)) is None:
        return [(field, None) for field in _TEST_FIELDS]
    gap, interval = test.difference
    values = (test.pairs, gap, *(interval or ()), test.p, test.p_holm)
    return list(zip(_TEST_FIELDS, values, strict=True))
