"""What the screens share. They print `Text`, never strings, which Rich would read as markup."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.console import Console
from rich.text import Text

from expgrid.plan.inventory import State
from expgrid.report.states import STYLES, in_order, shares


def standard_output() -> Console:
    stream = getattr(sys.stdout, "unguarded", sys.stdout)
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="replace")  # some login nodes still speak Latin-1
    return Console(file=stream, soft_wrap=True)


def print_lines(console: Console, lines: Iterable[Text]) -> None:
    if console.is_terminal:
        console.print(Text("\n").join(lines))
    else:  # many times quicker
        print("\n".join(line.plain for line in lines), file=console.file, flush=True)


def state_bar(counts: Mapping[State, int], width: int) -> Text:
    return Text.assemble(
        *(
            (("━" if state == "done" else "─" if state == "waiting" else "═") * n, STYLES[state])
            for state, n in shares(counts, width)
        )
    )


def state_tally(counts: Mapping[State, int]) -> Text:
    return Text(", ").join(Text(f"{n:,} {state}", STYLES[state]) for state, n in in_order(counts))


def column_widths(rows: Sequence[Sequence[Text]]) -> list[int]:
    return [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]


def aligned(rows: Sequence[Sequence[Text]], gap: int = 2) -> Iterator[Text]:
    """Columns that, unlike those of a Rich table, never wrap or crop a number."""
    widths = column_widths(rows)
    for row in rows:
        line = Text()
        for cell, width in zip(row, widths, strict=True):
            line.append(cell).append(" " * (width - cell.cell_len + gap))
        line.rstrip()
        yield line
