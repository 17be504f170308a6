"""Each model against a baseline: cell by cell over replicas, and paired over axis values."""

from __future__ import annotations

from expgrid.report.aggregation import figures_of
from expgrid.report.tables.cells import Block, Cell
from expgrid.report.tables.inference import holm, paired_test, welch


def add_differences(blocks: list[Block], baseline: str, confidence: float) -> None:
    for block in blocks:
        for column, base in block.cells.get(baseline, {}).items():
            for cell in block.column(column).values():
                if cell is not base and cell.mean is not None and base.mean is not None:
                    gap = cell.mean - base.mean
                    cell.difference = welch(cell.sample, base.sample, gap, confidence)


def add_paired_tests(blocks: list[Block], confidence: float) -> None:
    """A pair is a model's mean and the baseline's at one value. All tests are one family."""
    rows = [(block, model, _gaps(row)) for block in blocks for model, row in block.cells.items()]
    figures = figures_of([gaps for _, _, gaps in rows])
    tested = [
        (block, model, test)
        for (block, model, gaps), own in zip(rows, figures, strict=True)
        if (test := paired_test(own, len(gaps), confidence))
    ]
    adjusted = holm([test.p for _, _, test in tested])
    for (block, model, test), p_holm in zip(tested, adjusted, strict=True):
        block.tests[model] = test._replace(p_holm=p_holm)


def _gaps(row: dict[str | None, Cell]) -> list[float]:
    return [c.difference.value for value, c in row.items() if value is not None and c.difference]
