"""The samples, and the Markdown tables of their medians and of the targets."""

from __future__ import annotations

import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence

from scale.contenders import Contender

EMPTY = "an empty Snakefile, s"
NOTHING = "nothing to do, s"
MISSING = "1% missing, to the first task, s"
FIRST = "from nothing, to the first task, s"
STATUS = "`expgrid status`, s"
MEMORY = "peak memory, MB"
PER_TASK = "CPU per task, ms"
WHOLE_PER_TASK = "CPU per task over a whole launch, ms"
LOADING = "`expgrid check` with no results, s"
GROWING_STATUS = "`expgrid status` with every result, s"
FIRST_READ = "read by the first launch with a 10 GB input, MB"
SECOND_READ = "read by the second, which runs the tasks again, MB"
_BY_SIZE = (EMPTY, NOTHING, MISSING, FIRST, STATUS, MEMORY, PER_TASK, WHOLE_PER_TASK)


class Figures:
    def __init__(self) -> None:
        self._samples: dict[tuple[str, str, int], list[float]] = defaultdict(list)

    def add(self, measure: str, contender: Contender, value: float) -> None:
        self._samples[measure, contender.name, contender.runs].append(value)
        print(f"{contender.name}, {contender.runs} runs: {measure}: {value:.2f}", file=sys.stderr)

    def tables(self, sizes: Sequence[int]) -> Iterator[str]:
        yield f"| measure | tool | {' | '.join(f'{runs:,} runs' for runs in sizes)} |"
        yield f"|---|---|{'--:|' * len(sizes)}"
        pairs = dict.fromkeys(key[:2] for key in self._samples if key[0] in _BY_SIZE)
        for measure, tool in sorted(pairs, key=lambda p: (_BY_SIZE.index(p[0]), p[1] != "expgrid")):
            cells = (_rounded(self._figure(measure, tool, runs)) for runs in sizes)
            yield f"| {measure} | {tool * (measure != EMPTY)} | {' | '.join(cells)} |"
        yield "\n| measure | runs | expgrid |\n|---|--:|--:|"
        for measure, tool, runs in self._samples:
            if measure not in _BY_SIZE:
                yield f"| {measure} | {runs:,} | {_rounded(self._figure(measure, tool, runs))} |"
        yield f"\n| at {sizes[-1]:,} runs | as a multiple of | target | measured | range |"
        yield "|---|---|--:|--:|--:|"
        yield from self._targets(sizes[-1])

    def _targets(self, runs: int) -> Iterator[str]:
        empty = "an empty Snakefile", (EMPTY, "expgrid", runs)

        def peer(measure: str) -> tuple[str, tuple[str, str, int]]:
            return "textbook", (measure, "textbook", runs)

        def own(measure: str, size: int) -> tuple[str, tuple[str, str, int]]:
            return f"its own at {size:,} runs", (measure, "expgrid", size)

        for measure, size, (name, other), target in (
            (NOTHING, runs, empty, 2),
            (STATUS, runs, empty, 1.5),
            (FIRST, runs, peer(FIRST), 0.25),
            (MISSING, runs, peer(MISSING), 0.25),
            (PER_TASK, runs, peer(PER_TASK), 0.3),
            (MEMORY, runs, peer(MEMORY), 0.6),
            (LOADING, 10 * runs, own(LOADING, runs), 10),
            (GROWING_STATUS, 10 * runs, own(GROWING_STATUS, runs), 10),
        ):
            ours, theirs = self._samples[measure, "expgrid", size], self._samples[other]
            if measure == MEMORY:
                ours, theirs = [max(ours)], [max(theirs)]
            ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
            what = measure.rpartition(",")[0] + (f", at {size:,} runs" if size != runs else "")
            spread = f"{min(ratios):.3g} to {max(ratios):.3g}" if len(ratios) > 1 else ""
            yield f"| {what} | {name} | {target:.3g} | {statistics.median(ratios):.3g} | {spread} |"

    def _figure(self, measure: str, tool: str, runs: int) -> float:
        samples = self._samples[measure, tool, runs]
        return max(samples) if measure == MEMORY else statistics.median(samples)


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 30 else f"{value:.1f}"
