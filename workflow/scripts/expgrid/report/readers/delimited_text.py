"""CSV and TSV, with a header."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress, zip_longest

from expgrid.report.readers.content import NUMBER, Column, Content, CutShort, Log, as_metric

_TEXT_MARK = "\x01"
_LONGEST_INTEGER = 15


def read_delimited(text: str, *, is_whole: bool) -> Content:
    """Unless the file `is_whole`, a last line with no end may lack some of its digits."""
    is_ended = text.endswith("\n")
    if not (is_whole or is_ended):
        text, is_ended = text[: text.rfind("\n") + 1], True
    if not (text := text.lstrip("\n")):
        raise CutShort("cut short in its header")
    first_line = text[: text.find("\n")]
    delimiter = "\t" if "\t" in first_line else max(",;", key=first_line.count)
    if delimiter == ";":  # as spreadsheets write where the comma is the decimal point
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    try:
        lines = io.StringIO(_with_text_marked(text, delimiter))
        header, *rows = filter(None, csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(str(error)) from None
    names = _names(header)
    if is_torn := bool(rows) and not is_ended and len(rows[-1]) < len(header):
        rows.pop()
    if rows and any(rows[-1][len(header) :]):
        raise ValueError(f"its last row has {len(rows[-1])} cells, and its header {len(header)}")
    # A resumed slice may write the header again, or go on from half a row.
    fitting = [row for row in rows if not any(row[len(header) :])]
    if 2 * len(fitting) < len(rows):
        raise ValueError("most rows have more cells than its first line, which must name them")
    cells = zip_longest(*(row for row in fitting if row != header), fillvalue="")
    columns = {}
    for index, (name, own) in enumerate(zip(names, cells, strict=False)):
        if name and (column := _column(own)):
            columns[name] = column
        elif not name and index and any(own):  # the first may be pandas' index
            raise ValueError(f"its first line does not name column {index + 1}")
    return Content(logs=[Log(columns)], is_torn=is_torn)


def _names(header: list[str]) -> list[str]:
    names = [name.strip().removeprefix(_TEXT_MARK) for name in header]
    if not any(name and isinstance(as_metric(name), str) for name in names):
        raise ValueError("its first line does not name the columns")
    for name, times in Counter(filter(None, names)).items():
        if times > 1:
            raise ValueError(f'{times} columns are named "{name}"')
    return names


def _with_text_marked(text: str, delimiter: str) -> str:
    """The csv module does not tell which cells were quoted."""
    start, end = rf"(?<![^{delimiter}\n])", rf"(?![^{delimiter}\n])"
    if '"' not in text or not re.search(f"{start}{NUMBER}{end}", text, re.I):
        return text  # quotes around every number say nothing
    return re.sub(f'{start}"({NUMBER})"{end}', rf"{_TEXT_MARK}\1", text, flags=re.I)


def _column(cells: Sequence[str]) -> Column:
    rows, filled = list(compress(range(len(cells)), cells)), list(filter(None, cells))
    joined = "".join(filled)
    if joined.isascii() and "_" not in joined:  # Python reads more as a number than we do
        is_integer = joined.isdigit() and max(map(len, filled)) <= _LONGEST_INTEGER
        with suppress(ValueError):
            return dict(zip(rows, map(int if is_integer else float, filled), strict=True))
    return {
        row: cell[1:] if cell.startswith(_TEXT_MARK) else as_metric(cell)
        for row, cell in zip(rows, filled, strict=True)
        if not cell.isspace()
    }
