"""JSON and JSON Lines. A list of objects is a log, wherever it stands."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec

from expgrid.report.readers.content import Column, Content, CutShort, Log, Metric, as_metric

# An object that holds more is data, such as a score for each example, and would drown the tables.
_MOST_VALUES = 2000
_LONGEST_CELL = 200
_LINES_AT_ONCE = 1000
_EXACT = 10**15


def read_json(text: str) -> Content:
    try:
        data = _loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return _read_lines(text)
        if error.pos >= len(text := text.rstrip()) or not text.endswith(("}", "]")):
            raise CutShort(f"cut short: {error}") from None
        raise
    if data == [] or _is_rows(data):
        return Content(logs=[Log(_columns(data))])
    if not isinstance(data, dict):
        raise ValueError("not a JSON object, nor a list of them")
    if _is_by_step(data):
        return Content(logs=[_log_by_step(data, "")])
    logs: list[Log] = []
    pairs = list(_flatten(data, "", logs))
    if len(values := dict(pairs)) < len(pairs):
        raise ValueError("a key with a dot repeats a nested one")
    if len(histories := [log for log in logs if log.prefix and log.step_name()]) == 1:
        histories[0].prefix = ""  # eval_loss rather than log_history.eval_loss
    return Content(values, logs)


def _read_lines(text: str) -> Content:
    """A line that is no object is skipped: a killed slice may have left half of one."""
    lines = list(filter(str.strip, text.split("\n")))
    rows: list[Any] = []
    for start in range(0, len(lines), _LINES_AT_ONCE):
        batch = lines[start : start + _LINES_AT_ONCE]
        rows += _parsed(f"[{','.join(batch)}]") or map(_parsed, batch)
    objects = [row for row in rows if isinstance(row, dict)]
    if 2 * len(objects) < len(rows):
        raise ValueError("most of its lines are not JSON objects")
    return Content(logs=[Log(_columns(objects))], is_torn=rows[-1] is not objects[-1])


def _parsed(text: str) -> Any:
    with suppress(json.JSONDecodeError):
        return _loads(text)


def _loads(text: str) -> Any:
    """msgspec takes a quarter of the time, but refuses the NaN that Python's trainers write."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return json.loads(text)


def _flatten(data: dict[str, Any], prefix: str, logs: list[Log]) -> Iterator[tuple[str, Metric]]:
    """Yields the single values, and appends the logs."""
    for key, value in data.items():
        name = prefix + key
        if _is_rows(value):
            logs.append(Log(_columns(value), f"{name}."))
        elif not isinstance(value, dict):
            yield name, _cell(value)
        elif _is_by_step(value):
            logs.append(_log_by_step(value, name))
        elif len(value) > _MOST_VALUES:
            yield name, f"{len(value):,} values, too many to be metrics"
        else:
            yield from _flatten(value, f"{name}.", logs)


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and set(map(type, value)) == {dict}


def _is_by_step(data: dict[str, Any]) -> bool:
    """A few numbers as keys are more likely classes, each with metrics of its own."""
    return len(data) > _MOST_VALUES and all(map(str.isdecimal, data))


def _log_by_step(data: dict[str, Any], name: str) -> Log:
    steps: Column = dict(enumerate(map(float, data)))
    if _is_rows(rows := list(data.values())):
        return Log({"step": steps} | _columns(rows), name and f"{name}.")
    return Log({"step": steps} | _columns([{name or "value": value} for value in rows]))


def _columns(rows: Sequence[dict[str, Any]]) -> dict[str, Column]:
    parts: dict[str, list[Column]] = defaultdict(list)
    for name, part in _parts(rows, range(len(rows)), ""):
        parts[name] += [part] if part else []
    return {name: _in_order(own) for name, own in parts.items() if own}


def _in_order(parts: list[Column]) -> Column:
    if len(parts) == 1:
        return parts[0]
    return dict(sorted(chain.from_iterable(map(dict.items, parts)), key=itemgetter(0)))


def _parts(
    rows: Sequence[dict[str, Any]], numbers: Sequence[int], prefix: str
) -> Iterator[tuple[str, Column]]:
    """Rows with the same keys are turned into columns together, which spares a loop per cell."""
    alike: dict[tuple[str, ...], dict[int, dict[str, Any]]] = defaultdict(dict)
    for number, row in zip(numbers, rows, strict=True):
        alike[tuple(row)][number] = row
    for keys, group in alike.items():
        for key in keys:
            cells = list(map(itemgetter(key), group.values()))
            part, kinds = dict(zip(group, cells, strict=True)), set(map(type, cells))
            if kinds == {float} or (kinds <= {int, float} and max(map(abs, cells)) < _EXACT):
                yield prefix + key, part
                continue
            nested = {n: part.pop(n) for n in group if isinstance(part[n], dict)}
            yield from _parts(list(nested.values()), list(nested), f"{prefix}{key}.")
            yield prefix + key, {n: _cell(c) for n, c in part.items() if c not in (None, "")}


def _cell(value: Any) -> Metric:
    if isinstance(value, str | float):
        return value
    if type(value) is int:
        return value if abs(value) < _EXACT else as_metric(str(value))
    shown = value[:_LONGEST_CELL] if isinstance(value, list) else value
    return json.dumps(shown)[:_LONGEST_CELL]
