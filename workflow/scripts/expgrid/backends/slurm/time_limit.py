"""The time that Slurm has granted a job, which a site may have made less than was asked."""

from __future__ import annotations

import math
import os

from expgrid.quantities import parse_duration


def seconds_of(limit: str) -> float:
    """As scontrol prints it: a duration, or a word such as UNLIMITED."""
    return parse_duration(limit) if limit[:1].isdigit() else math.inf


def announced_seconds() -> int | None:
    """Slurm tells a job since 23.02. Both times are by the controller's clock."""
    start, end = (os.environ.get(f"SLURM_JOB_{which}_TIME", "") for which in ("START", "END"))
    return int(end) - int(start) if start.isdigit() and end.isdigit() else None
