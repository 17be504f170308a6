"""Arrange a pivot's numbers in rows and columns, the same for every format."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from expgrid.errors import abridge
from expgrid.report.tables.code_notes import code_marks, code_notes
from expgrid.report.tables.pivot import Block, Cell, Column, Pivot
from expgrid.report.text import printable

PROVISIONAL = "†"
_MOST_COLUMNS = 6  # of mean ± sd, across a page
_FLAWS = ("failed", "blocked", "NaN", "infinite", "malformed", "missing")


class Entry(NamedTuple):
    """What one cell shows. Only `name` can hold the user's text."""

    number: str = ""
    spread: str = ""
    interval: tuple[str, str] | None = None
    name: str = ""
    n: int | None = None
    """Set where it is less than expected."""
    marks: str = ""
    is_bold: bool = False
    mean: float | None = None

    @property
    def figures(self) -> str:
        spread = f" ± {self.spread}" if self.spread else ""
        return self.number + spread + (f" [{', '.join(self.interval)}]" if self.interval else "")

    @property
    def remarks(self) -> str:
        count = "" if self.n is None else f"(n={self.n})"
        return f"{self.marks} {count}".rstrip() if self.number else count + self.marks


class Row(NamedTuple):
    labels: list[str]
    entries: list[Entry]


@dataclass
class Section:
    title: str
    corner: list[str]
    """The headings above the rows' labels."""
    headings: list[str]
    groups: list[list[Row]]
    """A rule separates one from the next."""

    @property
    def rows(self) -> list[Row]:
        return [row for group in self.groups for row in group]

    def number_widths(self) -> list[int]:
        """Of each column's longest number. Padded to that, the decimal points line up."""
        columns = zip(*(row.entries for row in self.rows), strict=True)
        return [max(len(entry.number) for entry in column) for column in columns]


@dataclass
class Table:
    sections: list[Section]
    notes: list[str]


class Layout:
    def __init__(
        self, pivot: Pivot, *, digits: int | None = None, transpose: bool | None = None
    ) -> None:
        """With `transpose` the models are the columns; by default, if that is the better fit."""
        self._pivot, self._request = pivot, pivot.request
        self._digits = _fitting_digits(pivot) if digits is None else digits
        is_too_wide = len(pivot.values) > max(_MOST_COLUMNS, len(pivot.models))
        self._is_transposed = is_too_wide if transpose is None else transpose

    def table(self) -> Table:
        sections = [self.results()]
        if any(cell.picked for _, cell in self._pivot.cells()):
            sections.append(self._picks())
        if self._request.baseline is not None and len(self._pivot.models) > 1:
            sections.append(self._differences(self._request.baseline))
        return Table(sections, [printable(note) for note in self._notes()])

    def number(self, value: float, sign: str = "-") -> str:
        if abs(value) >= 1e9 or self._digits > 9:
            return f"{value:{sign}z.3e}"
        return f"{value:{sign}z.{self._digits}f}"

    def results(self) -> Section:
        request = self._request
        title = f"{request.metric}: mean ± sd over replicas"
        if request.lower_is_better is not None:
            title += f", {'lower' if request.lower_is_better else 'higher'} is better"
        return self._section(title, self._results, self._pivot.models, self._pivot.columns)

    def _results(self, cells: dict[str, Cell]) -> dict[str, Entry]:
        means = [cell.mean for cell in cells.values() if cell.mean is not None]
        best = None
        if len(means) > 1 and self._request.lower_is_better is not None:
            # Compared as printed: a reader could not tell why only one of two equals is bold.
            best = self.number(min(means) if self._request.lower_is_better else max(means))
        entries = {}
        for model, cell in cells.items():
            number = "" if cell.mean is None else self.number(cell.mean)
            spread = "" if (std := cell.sample.std) is None else self.number(std)
            entry = Entry(number, spread, is_bold=number == best, mean=cell.mean)
            entries[model] = _remarked(entry, cell)
        return entries

    def _picks(self) -> Section:
        def entries(cells: dict[str, Cell]) -> dict[str, Entry]:
            return {
                model: Entry(name=cell.picked.removeprefix(f"{model}_"))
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
        return self._section(title, entries, models, [v for v in pivot.values if v in decided])

    def _differences(self, baseline: str) -> Section:
        def entry(cell: Cell) -> Entry:
            if cell.difference is None:
                return Entry()
            value, interval = cell.difference
            if interval is None:
                return Entry(self.number(value, "+"))
            low, high = interval
            return Entry(
                self.number(value, "+"),
                interval=(self.number(low, "+"), self.number(high, "+")),
                is_bold=low > 0 or high < 0,
            )

        def entries(cells: dict[str, Cell]) -> dict[str, Entry]:
            return {model: _remarked(entry(cell), cell) for model, cell in cells.items()}

        level = f"{100 * self._request.confidence:g}%"
        title = f"Difference from {baseline}, with Welch's {level} confidence interval"
        models = [model for model in self._pivot.models if model != baseline]
        return self._section(title, entries, models, self._pivot.columns)

    def _section(
        self,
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
                    Row([*point, self._heading(column)], [own.get(m, Entry()) for m in models])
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
            corner.append("experiment" if self._request.select_on else "variant")
            headings = [self._heading(column) for column in columns]
        return Section(printable(title), corner, headings, [group for group in groups if group])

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
        if any(cell.is_provisional for _, cell in cells):
            yield f"{PROVISIONAL} Picked while some replicas of some variants have no value."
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


def _remarked(entry: Entry, cell: Cell) -> Entry:
    marks = PROVISIONAL * cell.is_provisional + code_marks(cell.sample)
    return entry._replace(n=None if cell.is_complete else cell.n, marks=marks if cell.n else "")


def _fitting_digits(pivot: Pivot) -> int:
    """Four significant digits of a typical cell."""
    sizes = [abs(cell.mean) for _, cell in pivot.cells() if cell.mean]
    return max(3 - math.floor(math.log10(statistics.median_high(sizes))), 0) if sizes else 2
