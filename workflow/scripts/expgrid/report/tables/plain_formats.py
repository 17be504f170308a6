"""A table as terminal text, Markdown or CSV."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rich.text import Text

from expgrid.report.csv_text import to_csv
from expgrid.report.tables.layout import Entry, Section, Table
from expgrid.report.tables.pivot import Cell, Pivot
from expgrid.report.terminal import aligned

# An underscore inside a word is no markup, and the names of variants are full of them.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")


def as_text(table: Table) -> Iterator[Text]:
    for position, section in enumerate(table.sections):
        yield from [Text()] * bool(position)
        yield Text(section.title, "bold")
        yield from _text_section(section)
    meanings = [
        "the best" if position == 0 else "the interval excludes 0"
        for position, section in enumerate(table.sections)
        if any(entry.is_bold for row in section.rows for entry in row.entries)
    ]
    if notes := [f"* {'; in differences, '.join(meanings)}."] * bool(meanings) + table.notes:
        yield Text()
        yield from (Text(note, "dim") for note in notes)


def _text_section(section: Section) -> Iterator[Text]:
    widths = section.number_widths()
    cells = [[Text(heading) for heading in (*section.corner, *section.headings)]]
    for row in section.rows:
        cells.append([*map(Text, row.labels), *map(_text_entry, row.entries, widths)])
    heading, *lines = aligned(cells, gap=3)
    rule = Text("─" * max(line.cell_len for line in (heading, *lines)), "dim")
    yield heading
    remaining = iter(lines)
    for group in section.groups:
        yield rule
        yield from (next(remaining) for _ in group)


def _text_entry(entry: Entry, number_width: int) -> Text:
    if not entry.number:
        return Text.assemble(entry.name, (entry.remarks, "dim"))
    # The star serves pipes and files, which have no bold.
    figures = (f"{entry.figures}*", "bold") if entry.is_bold else entry.figures
    return Text.assemble(" " * (number_width - len(entry.number)), figures, (entry.remarks, "dim"))


def as_markdown(table: Table) -> str:
    paragraphs = []
    for section in table.sections:
        lines = [
            [_escaped(heading) for heading in (*section.corner, *section.headings)],
            [":--"] * (len(section.corner) + len(section.headings)),
        ]
        for row in section.rows:
            lines.append([*map(_escaped, row.labels), *map(_markdown_entry, row.entries)])
        rows = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        paragraphs += [f"**{_escaped(section.title.strip())}**", rows]
    return "\n\n".join([*paragraphs, *map(_escaped, table.notes)]) + "\n"


def _markdown_entry(entry: Entry) -> str:
    figures = f"**{entry.figures}**" if entry.is_bold else entry.figures
    return figures + _escaped(entry.name) + entry.remarks


def _escaped(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)


def as_csv(pivot: Pivot, *, transpose: bool) -> str:
    """For programs: every figure has a column of its own, and is not rounded."""
    request = pivot.request
    fields = ["mean", "std", "n", "expected"]
    fields += ["variant", "provisional"] if request.select_on else []
    fields += ["difference", "low", "high"] if request.baseline is not None else []
    fields.append("note")
    headings = ["average" if column is None else column for column in pivot.columns]
    rows: list[list[object]] = []
    for block in pivot.blocks:
        grid = [[block.cells.get(m, {}).get(c) for c in pivot.columns] for m in pivot.models]
        by_row = map(list, zip(*grid, strict=True)) if transpose else grid
        for label, cells in zip(headings if transpose else pivot.models, by_row, strict=True):
            figures = [_figures(cell) if cell else {} for cell in cells]
            rows.append([*block.point, label, *(own.get(f) for own in figures for f in fields)])
    corner = (pivot.across or "") if transpose else "experiment" if request.select_on else "variant"
    columns = [
        f"{h} {f}".strip() for h in (pivot.models if transpose else headings) for f in fields
    ]
    return to_csv([*request.axes[:-1], corner, *columns], rows)


def _figures(cell: Cell) -> dict[str, object]:
    difference, interval = cell.difference or (None, None)
    low, high = interval or (None, None)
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
        "note": cell.sample.note,
    }
