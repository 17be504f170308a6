"""What an importer is asked for, and the grid that it drafts."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from expgrid.grid.runs import join_name

Settings = dict[str, Any]


@dataclass(frozen=True)
class Request:
    source: Path
    resources: dict[str, str]
    """Only those that the user gave."""
    first: int | None = None
    slices: str | None = None
    seed_option: str | None = None
    entry: str | None = None
    style: str | None = None
    finished_file: str | None = None
    finished_text: str | None = None

    def limits(self, slices: str | None = None, **resources: str) -> Settings:
        """A stage's resources and slices: the user's options over the launcher's defaults."""
        limits: Settings = {"resources": {"gpus": "1"} | resources | self.resources}
        if slices := self.slices or slices:
            limits["slices"] = slices
        return limits


@dataclass
class Draft:
    grid: Settings
    """Numbers are text here, as they are when a grid file is read."""
    comment: str = ""
    warnings: list[str] = field(default_factory=list)
    earlier: Draft | None = None
    """The same jobs as another import may have written them, to keep if that one has results."""


def distinct_names(labels: Iterable[str]) -> list[str]:
    """The labels, numbered where two would give runs the same name."""
    names, taken = [], set()
    for label in labels:
        candidates = itertools.chain([label], (f"{label}-{n}" for n in itertools.count(2)))
        names.append(next(c for c in candidates if join_name([c]).casefold() not in taken))
        taken.add(join_name([names[-1]]).casefold())
    return names


def shared(mappings: list[Settings]) -> Settings:
    """The items that all of several mappings have."""
    first, *others = mappings
    return {
        key: value
        for key, value in first.items()
        if others and all(key in other and other[key] == value for other in others)
    }


def experiments(jobs: dict[str, Settings]) -> Settings:
    """The grid's `params` and `experiments`, with what the jobs have in common said once."""
    common = shared(list(jobs.values()))
    own = {name: {k: v for k, v in job.items() if k not in common} for name, job in jobs.items()}
    return {
        "params": common,
        "experiments": {name: {"params": params} if params else {} for name, params in own.items()},
    }
