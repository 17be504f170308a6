"""The table that the CoNLL 2018 shared task's evaluation script prints with --verbose."""

from __future__ import annotations

import re

_TABLE = re.compile(
    r"Metric *\| *Precision *\| *Recall *\| *F1 Score *\| *AligndAcc *\r?\n"
    r"[-+]+ *\r?\n"
    r"((?:(?!Metric\b)\w+ *(?:\|[^|\n]*){4}(?:\n|\Z))+)"
)
_SUFFIXES = (".precision", ".recall", "", ".aligned_accuracy")


def last_table(text: str) -> dict[str, str]:
    """Each row's F1 score under the row's name, such as LAS, and the rest like LAS.recall."""
    cells: dict[str, str] = {}
    for row in tables[-1].splitlines() if (tables := _TABLE.findall(text)) else ():
        name, *values = (cell.strip() for cell in row.split("|"))
        cells.update((name + suffix, v) for suffix, v in zip(_SUFFIXES, values, strict=True) if v)
    return cells
