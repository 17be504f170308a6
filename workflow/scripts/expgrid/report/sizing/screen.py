"""The screen of `expgrid status --usage`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from statistics import median

from rich.text import Text

from expgrid.errors import abridge
from expgrid.quantities import count, format_duration, format_memory
from expgrid.report.overview.usage import format_hours
from expgrid.report.sizing.advice import (
    MEMORY_MARGIN,
    TIME_MARGIN,
    pack_time,
    resources_for,
    room_to_share,
)
from expgrid.report.sizing.evidence import Group, Need
from expgrid.report.terminal import aligned
from expgrid.report.text import printable
from expgrid.sites.load import ChosenSite

_UNKNOWN = "not measured"


def usage_lines(groups: Sequence[Group], site: ChosenSite, most_names: int | None) -> list[Text]:
    groups_with_history = [group for group in groups if group.attempts]
    if not groups_with_history:
        return [Text("No task has run yet.")]
    lines = []
    for group in groups_with_history:
        lines += [_heading(group), *aligned(list(_rows(group)))]
        lines += [Text(printable(f"  {note}"), "yellow") for note in _notes(group, most_names)]
        lines.append(Text())
    return [*lines, *_suggestions(groups, site)]


def _heading(group: Group) -> Text:
    done = sum(unit.state == "done" for unit in group.units)
    text = f": {done:,} of {count(len(group.units), 'task')} done"
    if not group.is_whole_stage:
        text += f" ({abridge(unit.task.name for unit in group.units)})"
    return Text.assemble((group.asked.stage, "bold"), printable(text))


def _rows(group: Group) -> Iterator[list[Text]]:
    asked, cores, percent = group.asked, group.mean_cores(), group.mean_gpu_percent()
    limit = asked.time and format_duration(asked.time)
    rows = [
        ("mem", asked.mem and format_memory(asked.mem), _used(group.mem, _size)),
        (
            "time",
            f"{asked.slices} x {limit}" if limit and asked.slices > 1 else limit,
            _used(group.time, format_duration),
        ),
        ("cpus", asked.cpus, _UNKNOWN if cores is None else f"{cores:.1f} on average"),
    ]
    if asked.gpus:
        gpu_mem = _used(group.gpu_mem, _size)
        busy = _UNKNOWN if percent is None else f"busy {percent:.0f}% of the time"
        if group.idle and percent is None and not group.gpu_mem.most:
            busy = gpu_mem = "none seen"
        if card := group.smallest_card():
            gpu_mem += f", on cards of {_size(card)}"
        rows += [
            ("gpus", asked.gpus, busy),
            ("gpu_mem", asked.gpu_mem and format_memory(asked.gpu_mem), gpu_mem),
        ]
    if waits := group.waits():
        rows.append(("queue", " ", f"median {format_duration(median(waits))}"))
    yield [Text(), Text("asked", "dim"), Text("used", "dim")]
    for name, request, used in rows:
        yield [Text(f"  {name}"), Text(str(request or "-")), Text(used)]


def _used(need: Need, spell: Callable[[float], str]) -> str:
    parts = []
    if need.enough:
        parts.append(f"up to {spell(max(need.enough))}")
    if len(need.enough) > 1:
        parts.append(f"median {spell(median(need.enough))}")
    if need.at_least > max(need.enough, default=0):
        parts.append(f"{'one attempt ' if parts else ''}at least {spell(need.at_least)}")
    return ", ".join(parts) or _UNKNOWN


def _size(mib: float) -> str:
    return f"{mib:.0f}M" if mib < 1024 else f"{round(mib / 1024, 1):g}G"


def _notes(group: Group, most_names: int | None) -> Iterator[str]:
    for (held, unused), tasks in groupby(
        sorted(group.idle, key=lambda task: (task.held, task.unused)),
        key=lambda task: (task.held, task.unused),
    ):
        idle = list(tasks)
        which = f"{unused} of them" if unused < held else "it" if held == 1 else "them"
        hours = format_hours(sum(task.gpu_hours for task in idle))
        yield (
            f"{count(len(idle), 'task')} held {count(held, 'GPU')} and never used {which} "
            f"({hours} GPU-hours): {abridge((task.task for task in idle), most_names or len(idle))}"
        )
    if starved := group.mem.starved:
        yield f"{count(starved, 'task')} ran out of memory"
    if starved := group.time.starved:
        what = "slices; raise slices in the grid file" if group.asked.slices > 1 else "time"
        yield f"{count(starved, 'task')} ran out of {what}"
    if starved := group.gpu_mem.starved:
        yield f"{count(starved, 'task')} ran out of GPU memory, so no gpu_mem is suggested"
    if not group.is_whole_stage and (resources := resources_for(group)):
        yield f"for these tasks alone, in the grid file: {_resources_line(group, resources)}"


def _suggestions(groups: Sequence[Group], site: ChosenSite) -> Iterator[Text]:
    lines = []
    for stage, own in groupby(groups, key=lambda group: group.asked.stage):
        if settings := list(_stage_settings(list(own), site)):
            lines += [f"    {_key(stage)}:", *(f"      {line}" for line in settings)]
    if not lines and not any(map(resources_for, groups)):
        yield Text("Nothing to suggest.")
        return
    yield Text(
        f"Suggestions add {MEMORY_MARGIN:.0%} to the most memory and {TIME_MARGIN:.0%} to the "
        "longest time, or double what an unfinished task ran out of."
    )
    if lines:
        yield Text(printable(f"Merge into {site.document.name}; no task will run again for it:"))
        yield Text()
        yield from map(Text, [f"{_key(site.name)}:", "  stages:", *lines])


def _stage_settings(stage: list[Group], site: ChosenSite) -> Iterator[str]:
    """A site's value holds for all of a stage's tasks, whatever each asks for in the grid."""
    first, pack = stage[0], site.settings(stage[0].asked.stage).pack
    if first.is_whole_stage and (resources := resources_for(first)):
        yield _resources_line(first, resources)
        if pack and (room := room_to_share(first, pack)):
            yield f"pack: {_flow(room)}  # for the tasks that share its cards"
    own = site.site.stages.get(first.asked.stage)
    has_chosen = site.site.pack or (own and "pack" in own.model_fields_set)  # also `pack: off`
    if not has_chosen and (time := pack_time(stage)):
        yield f"pack: {{time: {time}}}  # its tasks wait longer than they run; see docs/packs.md"


def _resources_line(group: Group, resources: dict[str, str]) -> str:
    line = f"resources: {_flow(resources)}"
    needs = {"mem": group.mem, "time": group.time, "gpu_mem": group.gpu_mem}
    measured = min(len(needs[key].enough) for key in resources)
    if measured < len(group.units):
        line += f"  # {measured:,} of {len(group.units):,} measured; the rest may need more"
    return line


def _flow(values: dict[str, str]) -> str:
    return f"{{{', '.join(f'{key}: {value}' for key, value in values.items())}}}"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII) else json.dumps(name)
