"""Arrange a pivot's numbers in sections, with notes."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator

from expgrid.errors import abridge
from expgrid.quantities import count
from expgrid.report.tables.cells import Block, Cell, Column
from expgrid.report.tables.code_notes import code_marks, code_notes
from expgrid.report.tables.inference import Difference
from expgrid.report.tables.pivot import Pivot
from expgrid.report.tables.search_notes import search_notes
from expgrid.report.tables.sections import Entry, Kind, Row, Section, Table
from expgrid.report.text import printable

PROVISIONAL = "†"
_MOST_COLUMNS = 6  # of mean ± sd, across a page
_FLAWS = ("failed", "blocked", "NaN", "infinite", "malformed", "missing")


class Layout:
    def __init__(
        self, pivot: Pivot, *, digits: int | None = None, transpose: bool | None = None
    ) -> None:
        """With `transpose` the models are the columns; by default, if that is the better fit."""
        self._pivot, self._request = pivot, pivot.request
        self._digits = _fitting_digits(pivot) if digits is None else digits
        self._is_transposed = fits_better_transposed(pivot) if transpose is None else transpose

    def table(self) -> Table:
        sections = [self.results()]
        if any(cell.picked for _, cell in self._pivot.cells()):
            sections.append(self._picks())
        if self._request.baseline is not None and len(self._pivot.models) > 1:
            sections.append(self._differences(self._request.baseline))
            if any(block.tests for block in self._pivot.blocks):
                sections.append(self._tests(self._request.baseline))
        return Table(sections, [printable(note) for note in self._notes()])

    def number(self, value: float, sign: str = "-") -> str:
        if abs(value) >= 1e9 or self._digits > 9:
            return f"{value:{sign}z.3e}"
        return f"{value:{sign}z.{self._digits}f}"

    def results(self) -> Section:
        request = self._request
        title, subject = f"{request.metric}: mean ± sd over replicas", request.metric
        if request.lower_is_better is not None:
            direction = f"{'lower' if request.lower_is_better else 'higher'} is better"
            title, subject = f"{title}, {direction}", f"{subject} ({direction})"
        pivot = self._pivot
        section = self._section("results", title, self._results, pivot.models, pivot.columns)
        section.subject = printable(subject)
        return section

    def _results(self, cells: dict[str, Cell]) -> dict[str, Entry]:
        rivals = [cell for cell in cells.values() if cell.mean is not None or cell.diverged]
        means = [cell.mean for cell in rivals if cell.mean is not None and not cell.diverged]
        best = None
        if means and len(rivals) > 1 and self._request.lower_is_better is not None:
            # Compared as printed: a reader could not tell why only one of two equals is bold.
            best = self.number(min(means) if self._request.lower_is_better else max(means))
        entries = {}
        for model, cell in cells.items():
            number = "" if cell.mean is None else self.number(cell.mean)
            spread = "" if (std := cell.sample.std) is None else self.number(std)
            is_best = number == best and not cell.diverged
            entry = Entry(number, spread, is_bold=is_best, mean=cell.mean)
            entries[model] = _remarked(entry, cell)
        return entries

    def _picks(self) -> Section:
        def entries(cells: dict[str, Cell]) -> dict[str, Entry]:
            return {
                model: Entry(name=cell.picked.removeprefix(f"{model}_"), diverged=cell.diverged)
                for model, cell in cells.items()
                if cell.picked
            }

        pivot, criterion = self._pivot, self._request.select_on
        assert criterion
        rows = [row for block in pivot.blocks for row in block.cells.items()]
        swept = {model for model, row in rows if any(cell.picked for cell in row.values())}
        best = "lowest" if criterion.lower_is_better else "highest"
        title = f"Variants picked by the {best} mean {criterion.metric}"
        models = [model for model in pivot.models if model in swept]
        decided = {value for _, row in rows for value, cell in row.items() if cell.picked}
        values: list[Column] = [value for value in pivot.values if value in decided]
        return self._section("picks", title, entries, models, values)

    def _differences(self, baseline: str) -> Section:
        def entry(cell: Cell, base: Cell | None) -> Entry:
            diverged = cell.diverged + (base.diverged if base and cell.difference else 0)
            return _remarked(self._difference(cell.difference), cell)._replace(diverged=diverged)

        def entries(cells: dict[str, Cell]) -> dict[str, Entry]:
            return {model: entry(cell, cells.get(baseline)) for model, cell in cells.items()}

        title = f"Difference from {baseline}, with Welch's {self._level} confidence interval"
        models = [model for model in self._pivot.models if model != baseline]
        return self._section("differences", title, entries, models, self._pivot.columns)

    def _difference(self, difference: Difference | None) -> Entry:
        if difference is None:
            return Entry()
        entry = Entry(self.number(difference.value, "+"))
        if difference.interval is None:
            return entry
        low, high = difference.interval
        interval = self.number(low, "+"), self.number(high, "+")
        return entry._replace(interval=interval, is_bold=low > 0 or high < 0)

    def _tests(self, baseline: str) -> Section:
        pivot = self._pivot

        def row(block: Block, model: str) -> Row:
            test = block.tests[model]
            both = (block.cells[name].items() for name in (model, baseline))
            cells = [cell for own in both for value, cell in own if value is not None]
            marks = "".join(sorted({mark for cell in cells for mark in _marks(cell)}))
            gap = self._difference(test.difference)._replace(
                is_bold=False, marks=marks, diverged=sum(cell.diverged for cell in cells)
            )
            is_significant = test.p_holm < 1 - self._request.confidence
            p_values = Entry(_p_value(test.p)), Entry(_p_value(test.p_holm), is_bold=is_significant)
            labels = [printable(label) for label in (*block.point, model)]
            return Row(labels, [Entry(str(test.pairs)), gap, *p_values])

        title = f"Paired t-test against {baseline} over the values of {pivot.across}"
        return Section(
            "tests",
            printable(f"{title}, at the {self._level} level"),
            [*self._request.axes[:-1], pivot.model_kind],
            ["pairs", "difference", "p", "Holm's p"],
            [[row(block, model) for model in block.tests] for block in pivot.blocks if block.tests],
        )

    @property
    def _level(self) -> str:
        return f"{100 * self._request.confidence:g}%"

    def _section(
        self,
        kind: Kind,
        title: str,
        entries_of: Callable[[dict[str, Cell]], dict[str, Entry]],
        models: list[str],
        columns: list[Column],
    ) -> Section:
        pivot, groups = self._pivot, []
        names = [printable(model) for model in models]
        for block in pivot.blocks:
            point = [printable(value) for value in block.point]
            by_column = [entries_of(block.column(column)) for column in columns]
            if self._is_transposed:
                rows = [
                    Row(
                        [*point, self._heading(column)],
                        [own.get(m, Entry()) for m in models],
                        is_average=column is None,
                    )
                    for column, own in zip(columns, by_column, strict=True)
                    if column is not None or block.averaged
                ]
                has_own_average = block.averaged and None in columns and len(pivot.blocks) == 1
                groups += [rows[:-1], rows[-1:]] if has_own_average else [rows]
            else:
                groups.append(
                    [
                        Row([*point, name], [own.get(model, Entry()) for own in by_column])
                        for model, name in zip(models, names, strict=True)
                        if model in block.cells
                    ]
                )
        corner = [*self._request.axes[:-1]]
        if self._is_transposed:
            corner, headings = [*corner, pivot.across or "metric"], names
        else:
            corner.append(pivot.model_kind)
            headings = [self._heading(column) for column in columns]
        return Section(
            kind, printable(title), corner, headings, [group for group in groups if group]
        )

    def _heading(self, column: Column) -> str:
        if column is None:
            return "average"
        return printable(column if self._pivot.across else self._request.metric)

    def _notes(self) -> Iterator[str]:
        pivot, cells = self._pivot, list(self._pivot.cells())
        if any(not cell.is_complete for _, cell in cells):
            expected = max(cell.sample.expected for _, cell in cells)
            yield f"n: replicas with a value, where fewer than the {expected} expected."
        flawed = defaultdict(list)
        for name, cell in cells:
            for flaw, n in cell.sample.left_out.items():
                flawed[flaw].append((name, n))
        for flaw in _FLAWS:
            if places := flawed.get(flaw):
                names = abridge(name for name, _ in places)
                yield f"Left out: {sum(n for _, n in places):,} {flaw}, in {names}."
        if any(cell.diverged for _, cell in cells):
            yield "A mean that leaves out diverged replicas (NaN or infinite) is never the best."
        if pivot.passed_over:
            yield f"Not picked, since replicas diverged: {abridge(pivot.passed_over)}."
        if any(cell.is_provisional for _, cell in cells):
            yield f"{PROVISIONAL} Picked while some replicas of some variants have no value."
        if tests := sum(len(block.tests) for block in pivot.blocks):
            yield f"Holm's correction is for {count(tests, 'test')} of one metric."
        yield from search_notes(pivot)
        yield from code_notes(pivot)
        yield from dict.fromkeys(filter(None, map(self._average_note, pivot.blocks)))

    def _average_note(self, block: Block) -> str:
        pivot = self._pivot
        if not block.averaged:
            covered = {frozenset(v for v in row if row[v].n) for row in block.cells.values()}
            unlike = f"No average where models have results for different values of {pivot.across}."
            return unlike if len(covered) > 1 and len(pivot.values) > 1 else ""
        if block.averaged < len(pivot.values):
            where = f" for {', '.join(block.point)}" if block.point else ""
            share = f"{block.averaged} of the {len(pivot.values)}"
            return f"The average{where} covers {share} values of {pivot.across}."
        return ""


def _marks(cell: Cell) -> str:
    return PROVISIONAL * cell.is_provisional + code_marks(cell.sample) if cell.n else ""


def _remarked(entry: Entry, cell: Cell) -> Entry:
    n = None if cell.is_complete else cell.n
    return entry._replace(n=n, marks=_marks(cell), diverged=cell.diverged)


def _p_value(p: float) -> str:
    return f"{p:.4f}" if p >= 0.0001 else f"{p:.1e}" if p else "0"


def fits_better_transposed(pivot: Pivot) -> bool:
    return len(pivot.values) > max(_MOST_COLUMNS, len(pivot.models))


def _fitting_digits(pivot: Pivot) -> int:
    """Four significant digits of a typical cell."""
    sizes = [abs(cell.mean) for _, cell in pivot.cells() if cell.mean]
    return max(3 - math.floor(math.log10(statistics.median_high(sizes))), 0) if sizes else 2
