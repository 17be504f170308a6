"""Read what a finished task measured. Nothing is cached, so `metrics` can change afterwards."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from expgrid.errors import suggest
from expgrid.grid.metric_sources import BestRow, file_of
from expgrid.plan.unit import Unit
from expgrid.report import conll
from expgrid.report.readers.content import Metric, as_metric, as_number, is_number
from expgrid.report.readers.files import Unreadable, matches, read_file
from expgrid.report.readers.history import read_history
from expgrid.report.readers.standard_output import output_backwards

__all__ = ["Measured", "Metric", "as_metric", "is_number", "read_metrics", "source_paths"]

CONLL_2018 = "conll18"
_MOST_MIB = 64


@dataclass(slots=True)
class Measured:
    values: dict[str, Metric] = field(default_factory=dict)
    problem: str = ""
    """Why values are missing, with the name of the file."""
    is_malformed: bool = False


def read_metrics(unit: Unit) -> Measured:
    try:
        measured = _read(unit)
    except Unreadable as error:
        return Measured(problem=str(error), is_malformed=error.is_malformed)
    except OSError as error:
        return Measured(problem=f"stdout.log cannot be read ({error.strerror})")
    for key in numeric_keys(unit) & measured.values.keys():
        measured.values[key] = as_number(measured.values[key])
    return measured


def numeric_keys(unit: Unit) -> set[str]:
    """Quoted text stays text, except under these, which the grid's `report` or a `tune` names."""
    file = unit.task.file
    names = file.report.numbers.union(tune.metric_name for tune in file.tunes.values())
    return names | {name.removeprefix(f"{unit.task.stage.name}.") for name in names}


def source_paths(unit: Unit) -> list[str]:
    """The files that its metrics and its `curves` are read from."""
    settings, paths = unit.task.stage.settings, []
    for source in filter(None, (settings.metrics, settings.curves)):
        names = matches(unit, pattern) if (pattern := file_of(source)) else []
        paths += [f"{unit.execution.path}/out/{name}" for name in names]
        paths += [] if names else [f"{unit.execution.path}/stdout.log"]
    return paths


def _read(unit: Unit) -> Measured:
    settings, folder = unit.task.stage.settings, unit.execution.out
    source = settings.metrics
    if isinstance(source, dict):
        return _from_patterns(output_backwards(unit), source)
    if source == CONLL_2018:
        problem = "no CoNLL 2018 table in standard output (its script needs --verbose)"
        return _from_conll(output_backwards(unit)) or Measured(problem=problem)
    pattern = source if isinstance(source, str) else source.file
    if names := matches(unit, pattern):
        if isinstance(source, BestRow):
            return _from_best_row(unit, names, source)
        return _from_last_rows(folder, names[-1])
    if "metrics" in settings.model_fields_set:
        return Measured(problem=f"{pattern.removeprefix('{dir}/')} is missing")
    return _from_conll(islice(output_backwards(unit), 1)) or Measured()


def _from_last_rows(folder: str, name: str) -> Measured:
    content = read_file(folder, name, most_mib=_MOST_MIB)
    if content.is_torn:
        raise _torn(name)
    values = content.last_values()
    return Measured(values, f"{name} has no rows" if content.logs and not values else "")


def _torn(name: str) -> Unreadable:
    """The rows before the last must not pass for the result."""
    return Unreadable(f"{name} is malformed (its last line is cut short)", is_malformed=True)


def _from_best_row(unit: Unit, names: list[str], source: BestRow) -> Measured:
    """Of all matches, since the best may be in an earlier slice's. Rows of one step are one."""
    history = read_history(unit, names, most_mib=_MOST_MIB)
    if history.is_torn:
        raise _torn(names[-1])
    series = history.series()
    if source.metric not in series:
        remedy = suggest(source.metric, series)
        raise Unreadable(f'{names[-1]} has no "{source.metric}" to find the best row by; {remedy}')
    series[source.metric] = logged = {s: as_number(v) for s, v in series[source.metric].items()}
    scores = {step: score for step, score in logged.items() if is_number(score)}
    if not scores:
        raise Unreadable(f'{names[-1]} has no finite "{source.metric}" to find the best row by')
    best = (min if source.lower_is_better else max)(sorted(scores), key=scores.__getitem__)
    values = {name: own[best] for name, own in series.items() if best in own}
    return Measured(values | ({history.step_name: best} if history.step_name else {}))


def _from_conll(texts: Iterable[str]) -> Measured | None:
    for text in texts:
        if cells := conll.last_table(text):
            return Measured({name: as_metric(cell) for name, cell in cells.items()})
    return None


def _from_patterns(texts: Iterable[str], patterns: dict[str, str]) -> Measured:
    found: dict[str, Metric] = {}
    for text in texts:
        for name, pattern in patterns.items():
            if name not in found and (hits := re.findall(pattern, text, re.MULTILINE)):
                found[name] = as_metric(hits[-1])
        if len(found) == len(patterns):
            break
    missing = ", ".join(name for name in patterns if name not in found)
    values = {name: found[name] for name in patterns if name in found}
    return Measured(values, missing and f"{missing} missing from standard output")
