"""Write the page, which takes a while, only when it would differ."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from expgrid.report.dag.drawing import has_graphviz
from expgrid.report.measurements import Measurements
from expgrid.store import files

_HEAD_BYTES = 512


def write_page(measurements: Measurements, path: str, tables: Iterable[str]) -> None:
    """Unless the page is there already for these tables and these states."""
    fingerprint = _fingerprint(measurements, tables)
    with suppress(OSError), open(path, "rb") as old:
        if fingerprint.encode() in old.read(_HEAD_BYTES):
            return
    from expgrid.report.page.content import render  # not needed when nothing has changed

    files.write_text(path, render(measurements, fingerprint))


def _fingerprint(measurements: Measurements, tables: Iterable[str]) -> str:
    plan, grid, digest = measurements.plan, measurements.grid, hashlib.sha256()
    for part in chain(
        (grid.source.name, grid.file.model_dump_json(warnings=False), str(has_graphviz())),
        (f"{key} {found.state} {len(found.history)}" for key, found in plan.inventory.items()),
        (unit.execution.key if unit.stored else unit.state for unit in plan.units),
        tables,
    ):
        digest.update(f"{part}\n".encode(errors="replace"))
    return digest.hexdigest()
