"""A table as rows and columns of text, the same for every format."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Kind = Literal["results", "picks", "differences", "tests"]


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
    diverged: int = 0

    @property
    def figures(self) -> str:
        spread = f" ± {self.spread}" if self.spread else ""
        return self.number + spread + (f" [{', '.join(self.interval)}]" if self.interval else "")

    @property
    def remarks(self) -> str:
        counts = [f"n={self.n}"] * (self.n is not None)
        counts += [f"{self.diverged} diverged"] * bool(self.diverged)
        count = f"({', '.join(counts)})" if counts else ""
        return f"{self.marks} {count}".rstrip() if self.number or self.name else count + self.marks


class Row(NamedTuple):
    labels: list[str]
    entries: list[Entry]
    is_average: bool = False


@dataclass
class Section:
    kind: Kind
    title: str
    corner: list[str]
    """The headings above the rows' labels."""
    headings: list[str]
    groups: list[list[Row]]
    """A rule separates one from the next."""
    subject: str = ""
    """Of results: the metric and its direction, for a title that names several."""
    spans: list[tuple[str, int]] = field(default_factory=list)
    """Above the headings, where there are several metrics: each, and how many columns it has."""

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
