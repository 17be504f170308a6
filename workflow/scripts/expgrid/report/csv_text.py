"""CSV in which text stays text, also in a spreadsheet."""

from __future__ import annotations

import math

import pandas as pd

from expgrid.report.metrics import as_metric

# Spreadsheets in East Asian locales take the full-width forms too.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def to_csv(table: pd.DataFrame) -> str:
    """In a column of floats NaN means "no value"; in a column of objects it is a measured NaN."""
    cells = pd.DataFrame(
        {i: _column(table.iloc[:, i]) for i in range(table.shape[1])}, index=table.index
    )
    header = [as_cell(name) for name in table.columns]
    text = cells.to_csv(index=False, header=header, lineterminator="\n")
    return text.encode(errors="replace").decode()  # JSON can spell half a surrogate pair


def _column(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "fiu":
        return column
    return pd.Series([as_cell(value) for value in column], index=column.index, dtype=object)


def as_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float) and math.isnan(value):
        return "NaN"
    # A lone carriage return would not be quoted, and would begin a new row.
    text = str(value).replace("\r\n", "\n").replace("\r", "\n")
    is_formula = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\n"))
    return f"'{text}" if is_formula and isinstance(as_metric(text), str) else text
