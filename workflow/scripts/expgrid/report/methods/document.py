"""The appendix as parts of plain text, and those as text, Markdown or LaTeX."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rich.text import Text

from expgrid.report.tables.latex import escape
from expgrid.report.tables.plain_formats import markdown_escape
from expgrid.report.terminal import aligned
from expgrid.report.text import printable


class Items(NamedTuple):
    lines: list[str]


class Figures(NamedTuple):
    """A table. Its first row is the headings, and its last the total."""

    rows: list[list[str]]
    labels: int
    """How many of its columns are text."""


@dataclass
class Part:
    title: str
    blocks: list[str | Items | Figures] = field(default_factory=list)
    """A string is a paragraph."""

    def add_list(self, lead: str, lines: Sequence[str]) -> None:
        """Unless it is empty."""
        if lines:
            self.blocks += [lead, Items(list(lines))]


def as_text(parts: Sequence[Part]) -> str:
    return _joined(paragraph for part in parts for paragraph in _text(part))


def as_markdown(parts: Sequence[Part]) -> str:
    return _joined(paragraph for part in parts for paragraph in _markdown(part))


def as_latex(parts: Sequence[Part]) -> str:
    """To \\input under a heading of the paper's own. Long names must not run into the margin."""
    body = _joined(paragraph for part in parts for paragraph in _latex(part))
    return f"% \\usepackage{{booktabs}}\n\\begingroup\\raggedright\n\n{body}\n\\endgroup\n"


def _joined(paragraphs: Iterator[str]) -> str:
    return "\n\n".join(paragraphs) + "\n"


def _text(part: Part) -> Iterator[str]:
    yield f"{part.title}\n{'─' * len(part.title)}"
    for block in part.blocks:
        if isinstance(block, Items):
            yield "\n".join(f"  - {printable(line)}" for line in block.lines)
        elif isinstance(block, Figures):
            cells = [[Text(printable(cell)) for cell in row] for row in block.rows]
            yield "\n".join(f"  {line.plain}" for line in aligned(cells, gap=3))
        else:
            yield printable(block)


def _markdown(part: Part) -> Iterator[str]:
    def shown(text: str) -> str:
        return markdown_escape(printable(text))

    def line(text: str) -> str:
        """At the start of a line, a sign or a number could open a list."""
        return re.sub(r"^(\d*)([-+.)=])(?=[-=\s]|$)", r"\1\\\2", shown(text).strip())

    yield f"## {part.title}"
    for block in part.blocks:
        if isinstance(block, Items):
            yield "\n".join(f"- {line(text)}" for text in block.lines)
        elif isinstance(block, Figures):
            rows = [list(map(shown, row)) for row in block.rows]
            rows.insert(1, [":--"] * block.labels + ["--:"] * (len(rows[0]) - block.labels))
            yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
        else:
            yield line(block)


def _latex(part: Part) -> Iterator[str]:
    def shown(text: str) -> str:
        return escape(printable(text))

    yield rf"\subsection*{{{part.title}}}"
    for block in part.blocks:
        if isinstance(block, Items):
            items = (rf"\item {shown(line)}" for line in block.lines)
            yield "\n".join([r"\begin{itemize}", *items, r"\end{itemize}"])
        elif isinstance(block, Figures):
            heading, *rows, total = (" & ".join(map(shown, row)) + r" \\" for row in block.rows)
            columns = "l" * block.labels + "r" * (len(block.rows[0]) - block.labels)
            top = [rf"\begin{{center}}\small\begin{{tabular}}{{{columns}}}", r"\toprule", heading]
            bottom = [total, r"\bottomrule", r"\end{tabular}\end{center}"]
            yield "\n".join([*top, r"\midrule", *rows, r"\midrule", *bottom])
        else:
            yield shown(block)
