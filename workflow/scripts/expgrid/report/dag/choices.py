"""The choices of searches, as nodes between the trials and what follows from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from expgrid.grid.search.search import Rung
from expgrid.plan.inventory import State
from expgrid.plan.plan import Plan
from expgrid.quantities import count
from expgrid.report.dag.fold import Node
from expgrid.report.searches import chosen_values, criterion
from expgrid.report.text import printable, shorten

_WIDEST_FACT = 60


@dataclass(eq=False)
class Choice(Node):
    """Of one variant at one rung, for all axis values."""

    rungs: list[Rung] = field(default_factory=list)

    @property
    def states(self) -> Counter[State]:
        return Counter(
            "waiting" if rung.best is None else "done" if rung.best else "blocked"
            for rung in self.rungs
        )

    @property
    def facts(self) -> list[str]:
        search, number = self.rungs[0].search, self.rungs[0].number
        kept, lines = [*search.tune.rung_sizes, 1][number + 1], []
        if len(self.rungs) > 1:
            lines.append(f"{count(len(self.rungs), 'choice')}, {self.states['done']:,} made")
        elif search.winner and search.rungs[-1].number == number:
            lines.append(chosen_values(search))
        lines.insert(0, f"{kept:,} of {len(self.rungs[0].trials):,}, by {criterion(search)}")
        return [shorten(printable(line), _WIDEST_FACT) for line in lines]


def with_choices(plan: Plan, nodes: Sequence[Node]) -> list[Node]:
    searches = plan.grid.searches
    node_of = {unit: node for node in nodes for unit in node.units} if plan.grid.file.tunes else {}
    choices: dict[tuple[str, int], Choice] = {}
    choice_of: dict[Rung, Choice] = {}
    for rung in (rung for search in searches for rung in search.rungs):
        scored = (t for t in rung.tasks if t.stage.name == rung.search.reporters[-1])
        if needs := [node_of[unit] for unit in map(plan.unit, scored) if unit in node_of]:
            variant = rung.search.finals[0].variant
            new = Choice(f"c{len(choices)}", "choose", variant)
            choice = choice_of[rung] = choices.setdefault((variant, rung.number), new)
            choice.rungs.append(rung)
            choice.needs.update(dict.fromkeys(needs))
    for unit, node in node_of.items():
        rungs = searches.awaited(unit.task)
        # An edge that two others imply only clutters the picture.
        is_implied = any(rungs[-1] in searches.awaited(need.task) for need in unit.needs if rungs)
        if rungs and not is_implied and rungs[-1] in choice_of:
            node.needs[choice_of[rungs[-1]]] = None
    return [*nodes, *choices.values()]
