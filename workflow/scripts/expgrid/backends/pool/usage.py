"""What a container used, from the last lines that measure.sh wrote."""

from __future__ import annotations

import math

from expgrid.store.record_schema import Usage


def usage_from(lines: list[str]) -> Usage:
    rows = [line.split() for line in lines]
    rows = [row for row in rows if len(row) >= 3 and all(map(str.isdecimal, row))]
    in_use, cached, peak = (max((int(row[n]) for row in rows), default=0) for n in range(3))
    ticks = [int(row[3]) for row in rows if len(row) > 3]
    used: Usage = {"cpu_seconds": ticks[0] / 100} if ticks else {}
    # The kernel's peak misses no spike, but counts cached files, which fill whatever is free.
    if mem := max(in_use, peak - cached):
        used["mem"] = math.ceil(mem / 2**20)
        # Linux has had no peak in cgroup v2 before 5.19, and the last sample finds all ended.
        if not ticks or (not peak and len(rows) == 1):
            used["is_partial"] = True
    return used
