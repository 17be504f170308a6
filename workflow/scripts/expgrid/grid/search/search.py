"""One search: its rungs of trials, the choice after each, and the finals that run the winner."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from expgrid.grid.runs import TRIAL, TRIAL_SEED, Role, Run, join_name, variant_name
from expgrid.grid.search.draws import Point
from expgrid.grid.search.scores import Score, Scores
from expgrid.grid.tasks import Task
from expgrid.grid.tune import Tune


@dataclass(eq=False)
class Trial:
    """One point at one rung, over all the axis values that share its search."""

    point: int | None
    """Its place among the draws. None until the rung before has been decided."""
    values: Point
    runs: list[Run]
    tasks: list[Task] = field(default_factory=list)
    score: float | None = None
    flaw: str = ""

    @property
    def is_scored(self) -> bool:
        return self.score is not None or bool(self.flaw)

    def tasks_of(self, stage: str) -> list[Task]:
        return [task for task in self.tasks if task.stage.name == stage]

    def take(self, scores: list[Score | None]) -> None:
        """A mean over some of its tasks could not be compared with the others'."""
        if all(scores):
            values = [score.value for score in scores if score and score.value is not None]
            self.flaw = next((score.flaw for score in scores if score and score.flaw), "")
            self.score = None if self.flaw else math.fsum(v / len(values) for v in values)


@dataclass(eq=False)
class Rung:
    search: Search
    number: int
    trials: list[Trial]
    best: list[Trial] | None = None
    """Those that go on, the best first. None while it is open, and empty if none succeeded."""

    @property
    def has_begun(self) -> bool:
        return self.trials[0].point is not None

    @property
    def kept(self) -> list[int] | None:
        """The points of the best."""
        best = self.best
        return None if best is None else [own.point for own in best if own.point is not None]

    @property
    def tasks(self) -> list[Task]:
        return list(dict.fromkeys(task for trial in self.trials for task in trial.tasks))


@dataclass(eq=False)
class Search:
    tune: Tune
    finals: list[Run]
    points: list[Point]
    reporters: list[str]
    """The stages that may report its metric. There is one as soon as that is known."""
    rungs: list[Rung] = field(default_factory=list)

    def __str__(self) -> str:
        place = "/".join(self.finals[0].axes[axis] for axis in self.tune.per)
        return self.finals[0].variant + (f" for {place}" if place else "")

    @property
    def experiment(self) -> str:
        return self.finals[0].experiment

    @property
    def trial_runs(self) -> list[Run]:
        return [run for rung in self.rungs for trial in rung.trials for run in trial.runs]

    @property
    def winner(self) -> Trial | None:
        return best[0] if (best := self.rungs[-1].best) else None

    @property
    def has_failed(self) -> bool:
        """No trial of some rung has succeeded."""
        return any(rung.best == [] for rung in self.rungs)

    def lay_out(self, chosen: list[list[int]], stages: frozenset[str]) -> None:
        """Make the trials and give the finals their values. `chosen` are the points that go on.

        What is not chosen yet has the first point's values, so that its faults show early.
        """
        entrants: list[int | None] = list(range(len(self.points)))
        for number, budget in enumerate(self.tune.budgets):
            before = {own.point: own for own in self.rungs[-1].trials} if number else {}
            rung = Rung(self, number, [])
            for place, point in enumerate(entrants, 1):
                values = self.points[point or 0] | budget
                named = values if point is not None else budget | {"best": str(place)}
                role = Role(self.finals[0].variant, values, point is not None, number, stages)
                rung.trials.append(trial := Trial(point, values, self._trial_runs(named, role)))
                if before and point is not None:
                    for run, previous in zip(trial.runs, before[point].runs, strict=True):
                        run.role = replace(role, previous=previous)
            self.rungs.append(rung)
            is_decided = number < len(chosen) and chosen[number]
            entrants = [*sorted(chosen[number])] if is_decided else [None] * self._places(rung)
        values = self.points[entrants[0] or 0] | self.tune.budgets[-1]
        role = Role(self.finals[0].variant, values, entrants[0] is not None)
        for run in self.finals:
            run.params, run.role = run.params | values, role

    def choose(self, scores: Scores) -> list[list[int]]:
        """The points that go on from each rung that has ended. Of equals, those drawn first."""
        sign, chosen = 1 if self.tune.lower_is_better else -1, []
        for rung in (rung for rung in self.rungs if rung.has_begun):
            for trial in rung.trials:
                tasks = trial.tasks_of(self.reporters[-1])
                trial.take([scores.of(task, self.tune.metric_name) for task in tasks])
            if all(trial.is_scored for trial in rung.trials):
                losses = {own: sign * own.score for own in rung.trials if own.score is not None}
                rung.best = sorted(losses, key=losses.__getitem__)[: self._places(rung)]
                chosen.append(rung.kept or [])
        return chosen

    def _places(self, rung: Rung) -> int:
        sizes = self.tune.rung_sizes
        return sizes[rung.number + 1] if rung.number + 1 < len(sizes) else 1

    def _trial_runs(self, named: Point, role: Role) -> list[Run]:
        variant = variant_name(role.variant, named)
        return [
            replace(
                final,
                name=join_name((variant, *final.axes.values(), TRIAL)),
                variant=variant,
                replica=TRIAL_SEED,
                params=final.params | role.values,
                role=role,
            )
            for final in {tuple(run.axes.values()): run for run in self.finals}.values()
        ]
