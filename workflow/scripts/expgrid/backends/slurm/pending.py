"""Tell from the reasons of pending jobs which need a hand, and which will never start.

A reason is only what Slurm's last pass over the job came to, so one sighting proves nothing.
"""

from __future__ import annotations

import math
import re
import time
from collections.abc import Iterable

from expgrid.backends.answers import JobStatus
from expgrid.backends.slurm.client import ask, fields
from expgrid.backends.slurm.time_limit import seconds_of

_BEYOND_A_LIMIT = (
    r"Partition(TimeLimit|NodeLimit|Config)|(QOS|Assoc)(Max\w+Per(Job|Node)\w*|Min\w+)"
    r"|Invalid(QOS|Account)|(QOS|Account)NotAllowed"
)
# Slurm goes through its whole queue once a minute, which is six polls unless the site says.
_SETTLED_SECONDS = 60
_SETTLED_SIGHTINGS = 6


def is_beyond_a_limit(reason: str) -> bool:
    """Slurm accepts such jobs, and may then keep them pending for ever."""
    return bool(re.fullmatch(_BEYOND_A_LIMIT, reason))


class PendingReasons:
    def __init__(self) -> None:
        self._sightings: dict[tuple[str | None, str], tuple[int, float]] = {}
        self._spared: set[tuple[str | None, str]] = set()

    def note(self, statuses: Iterable[JobStatus]) -> None:
        """Once for each poll. A reason that is not seen again is forgotten."""
        before, self._sightings = self._sightings, {}
        for key in {(status.id, status.code) for status in statuses}:
            count, since = before.get(key, (0, time.monotonic()))
            self._sightings[key] = count + 1, since

    def is_repeated(self, status: JobStatus) -> bool:
        return self._sightings[status.id, status.code][0] > 1

    def never_starts(self, status: JobStatus) -> bool:
        """May raise Unreachable."""
        count, since = self._sightings[key := (status.id, status.code)]
        is_settled = count >= _SETTLED_SIGHTINGS or time.monotonic() - since >= _SETTLED_SECONDS
        if key in self._spared or not (is_beyond_a_limit(status.code) and count > 1 and is_settled):
            return False
        components = _show("job", status.id or "")
        stuck = [job for job in components if job.get("Reason") == status.code]
        if stuck and all(map(_has_another_way, stuck)):
            self._spared.add(key)
            return False
        return bool(stuck)


def _has_another_way(job: dict[str, str]) -> bool:
    """With several partitions or QOSes, the reason is that of only one of them."""
    partitions = job["Partition"].split(",")
    if job["Reason"] == "PartitionTimeLimit" and len(partitions) > 1:
        limits = (p["MaxTime"] for p in _show("partition") if p["PartitionName"] in partitions)
        return seconds_of(job["TimeLimit"]) <= max(map(seconds_of, limits), default=math.inf)
    return len(partitions) > 1 or "," in job.get("QOS", "")


def _show(*what: str) -> list[dict[str, str]]:
    lines = ask("scontrol", "--all", "--oneliner", "show", *what).splitlines()
    return [found for line in lines if (found := fields(line))]
