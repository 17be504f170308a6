"""A receipt for the links and tables, so that a launch with nothing new need not write them again.

It is a digest of all that they were made from. It can be deleted at any time.
"""

from __future__ import annotations

import glob
import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from itertools import chain

import msgspec

import expgrid
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.report.dag.drawing import has_graphviz
from expgrid.report.metrics import source_paths
from expgrid.store import files

TABLES = ("tables/runs.csv", "tables/summary.csv", "tables/report.html")


def is_shown(plan: Plan, made_from: str = "") -> bool:
    """Whether the links and tables are those of this plan."""
    receipt = files.read_json(_path(plan))
    return isinstance(receipt, list) and receipt == [made_from or sources(plan), _views(plan)]


def sources(plan: Plan) -> str:
    """Take it before reading the metrics: a change in between then voids the receipt."""
    grid = plan.grid
    records = ((key, f.summary, f.state, f.is_retired) for key, f in plan.inventory.items())
    results = (
        (unit.task.version, unit.stored and (unit.execution.key, _signatures(unit)))
        for unit in plan.units
    )
    tools = has_graphviz(), find_spec("tensorboard") is not None
    givens = [grid.source.name, grid.document.text, _CODE, tools, plan.code.summary()]
    return _digest(givens, [len(grid.scores)] if grid.file.tunes else [], records, results)


def save_receipt(plan: Plan, made_from: str) -> None:
    with suppress(OSError):
        os.makedirs(plan.store.private, exist_ok=True)
        files.write_json(_path(plan), [made_from, _views(plan)])


def _path(plan: Plan) -> str:
    return f"{plan.store.private}/receipt.json"


def _views(plan: Plan) -> str:
    results = plan.store.results
    return _digest(_signature(f"{results}/{name}") for name in (*TABLES, *plan.grid.stages))


def _signatures(unit: Unit) -> list[tuple[int, int, int] | None]:
    return [_signature(path) for path in source_paths(unit)]


def _signature(path: str) -> tuple[int, int, int] | None:
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_ino, info.st_size, info.st_ctime_ns


def _digest(*groups: Iterable[object]) -> str:
    digest, encode = hashlib.sha256(), msgspec.msgpack.Encoder().encode
    for part in chain(*groups):
        try:
            digest.update(encode(part))
        except UnicodeError:  # a file name that is not UTF-8
            digest.update(ascii(part).encode())
    return digest.hexdigest()


# An upgrade may change how tables are made. Taken now, since it may come during a long launch.
_MODULES = glob.glob(f"{glob.escape(expgrid.__path__[0])}/**/*.py", recursive=True)
_CODE = _digest(map(_signature, sorted(_MODULES)))
