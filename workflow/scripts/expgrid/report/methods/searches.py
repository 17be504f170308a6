"""How values were searched for: the space, the trials, and what each search chose."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from expgrid.grid.runs import TRIAL_SEED
from expgrid.grid.search.search import Search
from expgrid.grid.space import size_of
from expgrid.quantities import count
from expgrid.report.methods.document import Part
from expgrid.report.searches import criterion, edges, outcome, rung_size


def searches(every: Iterable[Search]) -> Part:
    by_experiment = defaultdict(list)
    for search in every:
        by_experiment[search.experiment].append(search)
    part = Part("Search")
    for experiment, own in by_experiment.items():
        tune, points = own[0].tune, count(len(own[0].points), "point")
        how = f"{points}, drawn from a scrambled Sobol sequence and rounded,"
        if len(own[0].points) == size_of(tune.space):
            how = f"all {points}"
        space = [f"{key}: {dimension}" for key, dimension in tune.space.items()]
        part.add_list(f"For {experiment}, {how} make up the search of this space:", space)
        if tune.halving:
            rungs = ", then ".join(map(rung_size, own[0].rungs))
            part.blocks.append(f"The best {tune.halving.keep} went on each time: {rungs}.")
        averaged = [axis for axis in own[0].finals[0].axes if axis not in tune.per]
        mean = f", averaged over {' and '.join(averaged)}" if averaged else ""
        lead = (
            f"Each trial ran once, with the seed {TRIAL_SEED}, which no reported run has. "
            f"The winner has {criterion(own[0])}{mean}:"
        )
        part.add_list(lead, [f"{search}: {outcome(search)}" for search in own])
        doubts = [text.rpartition(";")[0] for search in own for text in edges(search)]
        part.add_list("Better values may lie outside the space:", doubts)
    return part
