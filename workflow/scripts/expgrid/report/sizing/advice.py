"""What to ask for. Too little costs a run and too much only a wait, so doubt never lowers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median

from expgrid.quantities import format_duration, format_memory
from expgrid.report.sizing.evidence import Group, Need
from expgrid.sites.model import Pack

MEMORY_MARGIN = 0.25
TIME_MARGIN = 0.5
_AFTER_RUNNING_OUT = 2  # as a retry does
_WORTH_LOWERING = 0.75
_TOO_CLOSE = 0.8
_LEAST_MIB = 512  # the runner and the programs' own files need room too
_LEAST_SECONDS = 300
_TOO_BUSY_TO_SHARE = 50
_USUAL_CARD_MIB = 16 * 1024  # where no task ran for long enough to be sampled

_HOUR = 3600
_FEWEST_TO_PACK = 5
_SHORTEST_WAIT_TO_PACK = 10
_SHORTEST_PACK = 2 * _HOUR
_TASKS_IN_A_PACK = 4


def resources_for(group: Group) -> dict[str, str]:
    """The values that are worth changing, as they are typed."""
    mem, time, gpu_mem = _mem(group), _time(group), _gpu_mem(group)
    typed = {
        "mem": mem and format_memory(int(mem)),
        "time": time and format_duration(time),
        "gpu_mem": gpu_mem and format_memory(int(gpu_mem)),
    }
    return {key: value for key, value in typed.items() if value}


def pack_time(stage: Sequence[Group]) -> str | None:
    """For a stage whose tasks have waited in the queue for longer than they ran."""
    waits = [wait for group in stage for wait in group.waits()]
    runs = [seconds for group in stage for seconds in group.time.enough]
    needs_own_job = any(g.asked.nodes > 1 or g.units[0].task.team for g in stage)
    has_packed = any(attempt.pack for group in stage for attempt in group.attempts)
    if needs_own_job or has_packed or min(len(waits), len(runs)) < _FEWEST_TO_PACK:
        return None
    if median(waits) < max(median(runs), _SHORTEST_WAIT_TO_PACK):
        return None
    # A pack starts no task whose limit does not fit, whether or not the user takes our time.
    limit = max(max(_time(group) or 0, group.asked.time or 0) for group in stage)
    return format_duration(
        _round_time(max(_SHORTEST_PACK, _TASKS_IN_A_PACK * max(runs), 2 * limit))
    )


def room_to_share(group: Group, pack: Pack) -> dict[str, str]:
    """What its pack must have, or the suggested resources would keep tasks from sharing cards."""
    asked, gpu_mem = group.asked, _gpu_mem(group) or group.asked.gpu_mem
    if not (asked.gpus and gpu_mem):
        return {}
    on_a_card = int((group.smallest_card() or _USUAL_CARD_MIB) // gpu_mem)
    tasks = min((pack.gpus or asked.gpus) // asked.gpus * on_a_card, len(group.units))
    cpus, mem = tasks * (asked.cpus or 0), int(tasks * (_mem(group) or asked.mem or 0))
    room = {"cpus": str(cpus)} if on_a_card > 1 and cpus > (pack.cpus or 0) else {}
    return room | ({"mem": format_memory(mem)} if on_a_card > 1 and mem > (pack.mem or 0) else {})


def _mem(group: Group) -> float | None:
    wanted = _round_memory(_with_margin(group.mem, MEMORY_MARGIN))
    return wanted if _is_called_for(wanted, group.asked.mem, group.mem) else None


def _time(group: Group) -> float | None:
    asked = group.asked
    wanted = _round_time(_with_margin(group.time, TIME_MARGIN) + (asked.grace or 0))
    if asked.runs_until_stopped:
        return None
    if asked.slices > 1 and wanted > (asked.time or 0):  # a slice is as long as its site allows
        return None
    return wanted if _is_called_for(wanted, asked.time, group.time) else None


def _gpu_mem(group: Group) -> float | None:
    need, asked, card = group.gpu_mem, group.asked.gpu_mem, group.smallest_card()
    if need.starved or not card:
        return None
    wanted = min(_round_memory(_with_margin(need, MEMORY_MARGIN)), card)
    # To declare it is to share the card, which pays only if another fits and finds it idle.
    if not asked and (2 * wanted > card or (group.mean_gpu_percent() or 0) > _TOO_BUSY_TO_SHARE):
        return None
    return wanted if _is_called_for(wanted, asked, need) else None


def _with_margin(need: Need, margin: float) -> float:
    return need.most * (_AFTER_RUNNING_OUT if need.starved else 1 + margin)


def _is_called_for(wanted: float, asked: float | None, need: Need) -> bool:
    if not need.most:
        return False
    is_known = bool(need.enough) and not need.starved
    if asked is None:  # then it had whatever the site gives, which may be more than was seen
        return is_known
    if wanted > asked:
        return bool(need.starved) or need.most > _TOO_CLOSE * asked
    return is_known and wanted <= _WORTH_LOWERING * asked


def _round_memory(mib: float) -> int:
    return _round_up(max(mib, _LEAST_MIB), 256 if mib < 2048 else 1024)


def _round_time(seconds: float) -> int:
    step = 300 if seconds < _HOUR else 1800 if seconds < 6 * _HOUR else _HOUR
    return _round_up(max(seconds, _LEAST_SECONDS), step)


def _round_up(amount: float, step: int) -> int:
    return step * math.ceil(amount / step)
