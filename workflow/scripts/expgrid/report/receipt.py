"""What the links and tables were last made from, so that a launch can tell that nothing is new.

It is a cache, and trusted only while the grid, its inputs and every record and metrics file are as
they were. That is told from the files' sizes and change times, in a fifth of the time of a plan.
"""

from __future__ import annotations

import glob
import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

import expgrid
from expgrid.grid.advice import advice
from expgrid.grid.load import Grid
from expgrid.plan.jobs import Plan
from expgrid.store import files
from expgrid.store.folder import Store
from expgrid.store.inputs import MissingInput

TABLES = ("tables/runs.csv", "tables/summary.csv", "tables/report.html")


class Finished(Struct):
    """What a launch says of a grid whose every task is done."""

    runs: int
    tasks: int
    advice: list[str]


class Receipt(Struct):
    inputs: list[str]
    sources: list[str]
    views: str
    finished: Finished | None


def valid_receipt(grid: Grid) -> Receipt | None:
    with suppress(OSError, msgspec.DecodeError, MissingInput):
        receipt = msgspec.json.decode(files.read_bytes(_path(grid)), type=Receipt)
        stored = iter(receipt.sources)
        if receipt.views == _views(grid) and all(
            digest == next(stored, None) for digest in _sources(grid, receipt.inputs)
        ):
            grid.hasher.save_cache()  # an input may have been touched, and read again
            return receipt
    return None


def look_at_sources(grid: Grid) -> list[str]:
    """Call it before reading the records: a change in between then voids the receipt."""
    return list(_sources(grid, grid.hasher.patterns()))


def save_receipt(plan: Plan, sources: list[str]) -> None:
    """Best effort. Live work changes state with no change to a file, so it gets none."""
    grid, finished = plan.grid, None
    with suppress(OSError, UnicodeError):
        files.remove(_path(grid))
        if any(found.is_live or found.is_unsettled for found in plan.inventory.values()):
            return
        if all(job.state == "done" for job in plan.jobs):
            finished = Finished(len(grid.runs), len(grid.tasks), list(advice(grid)))
        receipt = Receipt(grid.hasher.patterns(), sources, _views(grid), finished)
        os.makedirs(plan.store.private, exist_ok=True)
        files.write_text(_path(grid), msgspec.json.encode(receipt).decode())


def _path(grid: Grid) -> str:
    return f"{Store(grid.results).private}/receipt.json"


def _sources(grid: Grid, inputs: list[str]) -> Iterator[str]:
    """The cheap ones first, since a comparison ends at the first that differs."""
    yield _digest([grid.source.name, grid.document.text, _CODE])
    yield _digest(map(repr, map(grid.hasher.identify, inputs)))
    store = Store(grid.results)
    names = {stage: sorted(store.names(stage)) for stage in store.stages()}
    yield _digest(f"{stage}/{name}" for stage in names for name in names[stage])
    for stage in names:
        metrics = grid.stages[stage].settings.metrics if stage in grid.stages else None
        folder = f"{store.results}/store/{stage}"
        yield _digest(_executions(folder, names[stage], metrics))


def _executions(folder: str, names: list[str], metrics: object) -> Iterator[str]:
    own_file = f"out/{metrics.removeprefix('{dir}/')}" if isinstance(metrics, str) else None
    at = os.open(folder, os.O_PATH)  # short paths take a quarter less time
    try:
        for name in names:
            has_file = own_file and os.access(f"{name}/{own_file}", os.F_OK, dir_fd=at)
            yield _signature(f"{name}/{own_file if has_file else 'stdout.log'}", at)
            yield _signature(f"{name}/record.json", at)
            yield "retired" if os.access(f"{name}/retired", os.F_OK, dir_fd=at) else ""
    finally:
        os.close(at)


def _views(grid: Grid) -> str:
    return _digest(_signature(f"{grid.results}/{name}") for name in (*TABLES, *grid.stages))


def _signature(path: str, at: int | None = None) -> str:
    try:
        info = os.stat(path, dir_fd=at)
    except OSError:
        return ""
    return f"{info.st_ino} {info.st_size} {info.st_ctime_ns}"


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()


# An upgrade may change how tables are made. Taken now, since it may come during a long launch.
_MODULES = glob.glob(f"{glob.escape(expgrid.__path__[0])}/**/*.py", recursive=True)
_CODE = _digest(map(_signature, sorted(_MODULES)))
