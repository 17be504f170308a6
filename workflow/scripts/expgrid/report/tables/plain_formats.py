"""A table as terminal text or Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rich.text import Text

from expgrid.report.tables.sections import Entry, Section, Table
from expgrid.report.terminal import aligned

# An underscore inside a word is no markup, and the names of variants are full of them.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")

_MEANING_OF_BOLD = {
    "results": "the best",
    "differences": "in differences, the interval excludes 0",
    "tests": "in tests, significant after Holm's correction",
}


def as_text(table: Table) -> Iterator[Text]:
    for position, section in enumerate(table.sections):
        yield from [Text()] * bool(position)
        yield Text(section.title, "bold")
        yield from _text_section(section)
    meanings = {
        _MEANING_OF_BOLD[section.kind]: None
        for section in table.sections
        if any(entry.is_bold for row in section.rows for entry in row.entries)
    }
    if notes := [f"* {'; '.join(meanings)}."] * bool(meanings) + table.notes:
        yield Text()
        yield from (Text(note, "dim") for note in notes)


def _text_section(section: Section) -> Iterator[Text]:
    widths = section.number_widths()
    cells = [[Text(heading) for heading in (*section.corner, *section.headings)]]
    if section.spans:
        names = [text for name, width in section.spans for text in (name, *[""] * (width - 1))]
        cells.insert(0, [*map(Text, [""] * len(section.corner) + names)])
    depth = len(cells)
    for row in section.rows:
        cells.append([*map(Text, row.labels), *map(_text_entry, row.entries, widths)])
    lines = list(aligned(cells, gap=3))
    rule = Text("─" * max(line.cell_len for line in lines), "dim")
    yield from lines[:depth]
    remaining = iter(lines[depth:])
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
        headings = section.headings
        if metrics := [name for name, width in section.spans for _ in range(width)]:
            pairs = zip(metrics, headings, strict=True)  # Markdown has one row of headings
            headings = [f"{metric}: {heading}" for metric, heading in pairs]
        lines = [
            [markdown_escape(heading) for heading in (*section.corner, *headings)],
            [":--"] * (len(section.corner) + len(section.headings)),
        ]
        for row in section.rows:
            lines.append([*map(markdown_escape, row.labels), *map(_markdown_entry, row.entries)])
        rows = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        paragraphs += [f"**{markdown_escape(section.title.strip())}**", rows]
    return "\n\n".join([*paragraphs, *map(markdown_escape, table.notes)]) + "\n"


def _markdown_entry(entry: Entry) -> str:
    figures = f"**{entry.figures}**" if entry.is_bold else entry.figures
    return figures + markdown_escape(entry.name) + entry.remarks


def markdown_escape(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)
