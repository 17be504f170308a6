"""python -m scale: measure, and print the tables of docs/performance.md."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from scale import trials
from scale.contenders import Expgrid, HydraJoblib, HydraSubmitit, Parallel, Textbook
from scale.figures import Figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runs", type=int, nargs="+", default=[100, 1000, 10_000], help="multiples of 50"
    )
    parser.add_argument("--rounds", type=int, default=3, help="of which figures are the median")
    arguments, figures = parser.parse_args(), Figures()
    sizes = sorted(arguments.runs)
    if any(runs <= 0 or runs % 50 for runs in sizes) or arguments.rounds < 1:
        parser.error("--runs takes multiples of 50, and --rounds at least 1")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (fresh := root / "fresh").mkdir()
        finished = {runs: (Expgrid(root, runs), Textbook(root, runs)) for runs in sizes}
        for ours, _ in finished.values():
            trials.whole_launch(figures, ours)
        # The tools take turns, because a machine's speed drifts.
        for _ in range(arguments.rounds):
            for runs in sizes:
                trials.nothing_to_do(figures, *finished[runs])
                trials.one_percent_missing(figures, *finished[runs])
                for kind in (Textbook, Expgrid, HydraJoblib, HydraSubmitit, Parallel):
                    trials.from_nothing(figures, kind(fresh, runs))
        trials.growth(figures, fresh, sizes[-1], arguments.rounds)
        trials.large_input(figures, fresh)
    print(*figures.tables(sizes), sep="\n")


if __name__ == "__main__":
    main()
