"""CSV in which text stays text, also in a spreadsheet."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable

from expgrid.report.metrics import as_metric
from expgrid.report.text import encodable

# Spreadsheets in East Asian locales take the full-width forms too.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def to_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """None is an empty cell; NaN is a measured one."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(map(as_cell, header))
    writer.writerows(map(as_cell, row) for row in rows)
    return encodable(text.getvalue())


def as_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float):
        return "NaN" if isinstance(value, float) and math.isnan(value) else str(value)
    # A lone carriage return would not be quoted, and would begin a new row.
    text = str(value).replace("\r\n", "\n").replace("\r", "\n")
    is_formula = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\n"))
    return f"'{text}" if is_formula and isinstance(as_metric(text), str) else text
