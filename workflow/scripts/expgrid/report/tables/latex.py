"""A table as LaTeX, to \\input in a document that loads booktabs."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate, pairwise

from expgrid.report.tables.code_notes import DIFFERENT_CODE, OUTDATED, TROUBLED
from expgrid.report.tables.layout import PROVISIONAL
from expgrid.report.tables.sections import Entry, Section, Table

_REPLACEMENTS = str.maketrans(
    {
        **{char: f"\\{char}" for char in "&%$#_{}"},
        # After the \\ of the previous row, [ and * would be read as its options.
        **{char: f"{{{char}}}" for char in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
    }
)
_MARKS = {
    PROVISIONAL: r"\dagger",
    DIFFERENT_CODE: r"\ddagger",
    OUTDATED: r"\mathsection",
    TROUBLED: r"\mathparagraph",
}
# The letters that pdfLaTeX sets with no further package: Latin ones, bar those with an ogonek.
_LATIN = "ßæÆøØœŒłŁ\u0131" + "".join(
    char
    for char in map(chr, range(0xC0, 0x180))
    if len(parts := unicodedata.normalize("NFD", char)) == 2 and parts[1] != "\u0328"
)
_OTHER_SCRIPTS = re.compile(f"[^ -~{_LATIN}]+")


def as_latex(table: Table) -> str:
    """Titles and notes are comments: they belong in the paper's own caption."""
    tabulars = ["\n".join(_tabular(section)) for section in table.sections]
    notes = "".join(f"% {note}\n" for note in table.notes)
    return "% \\usepackage{booktabs}\n" + "\n\n\\medskip\n".join(tabulars) + f"\n{notes}"


def escape(text: str) -> str:
    escaped = re.sub(r"-(?=-)", "-{}", text.translate(_REPLACEMENTS))
    return _OTHER_SCRIPTS.sub(_if_unicode_engine, escaped)


def _if_unicode_engine(match: re.Match[str]) -> str:
    """XeLaTeX and LuaLaTeX set the text. pdfLaTeX would stop at it, so it gets the code points."""
    codes = "".join(f"(U+{ord(char):04X})" for char in match[0])
    return rf"{{\ifdefined\Umathchar {match[0]}\else {codes}\fi}}"


def _tabular(section: Section) -> Iterator[str]:
    yield f"% {section.title}"
    yield rf"\begin{{tabular}}{{{'l' * (len(section.corner) + len(section.headings))}}}"
    yield r"\toprule"
    if section.spans:
        yield from _spans(section)
    yield _row([escape(heading) for heading in (*section.corner, *section.headings)])
    widths = section.number_widths()
    for group in section.groups:
        yield r"\midrule"
        for row in group:
            yield _row([*map(escape, row.labels), *map(_entry, row.entries, widths)])
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _spans(section: Section) -> Iterator[str]:
    cells = [rf"\multicolumn{{{width}}}{{c}}{{{escape(name)}}}" for name, width in section.spans]
    yield _row([""] * len(section.corner) + cells)
    ends = accumulate((width for _, width in section.spans), initial=len(section.corner))
    yield " ".join(rf"\cmidrule(lr){{{before + 1}-{last}}}" for before, last in pairwise(ends))


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _entry(entry: Entry, number_width: int) -> str:
    words = [escape(entry.name)]
    if entry.number:
        padding = "0" * (number_width - len(entry.number))
        math = rf"\phantom{{{padding}}}" * bool(padding) + _number(entry.number)
        math += rf" \pm {_number(entry.spread)}" if entry.spread else ""
        math += rf"\ [{', '.join(map(_number, entry.interval))}]" if entry.interval else ""
        math = rf"\mathbf{{{math}}}" if entry.is_bold else math
        marks = "".join(_MARKS[mark] for mark in entry.marks)
        words.append(f"${math}{{}}^{{{marks}}}$" if marks else f"${math}$")
    counts = [f"$n={entry.n}$"] * (entry.n is not None)
    if counts := counts + [f"{entry.diverged} diverged"] * bool(entry.diverged):
        words.append(rf"{{\scriptsize ({', '.join(counts)})}}")
    return " ".join(filter(None, words))


def _number(text: str) -> str:
    mantissa, _, exponent = text.replace("inf", r"\infty").partition("e")
    return rf"{mantissa} \cdot 10^{{{int(exponent)}}}" if exponent else mantissa
