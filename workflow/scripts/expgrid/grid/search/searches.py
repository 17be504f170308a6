"""All searches of a grid, expanded as far as the stored scores decide them."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from expgrid.grid.model import GridFile
from expgrid.grid.runs import Run, expand_runs
from expgrid.grid.search.draws import Draws, Point
from expgrid.grid.search.scores import Scores
from expgrid.grid.search.search import Rung, Search
from expgrid.grid.search.trial_stages import possible_reporters, up_to
from expgrid.grid.stage_forms import StageForms, pipeline_of
from expgrid.grid.tasks import Task
from expgrid.grid.tune import Tune
from expgrid.grid.versions import VERSION_DIGITS
from expgrid.yamlfile.document import Document


class Searches:
    """What awaits a choice is there all along, under a version that nothing can have."""

    def __init__(
        self,
        file: GridFile,
        document: Document,
        stages: dict[str, StageForms],
        draws: Draws,
        scores: Scores,
    ) -> None:
        self._file, self._document, self._scores = file, document, scores
        self._pipelines = {name: pipeline_of(stages, name) for name in file.tunes}
        self._points = {name: self._draw(draws, name, tune) for name, tune in file.tunes.items()}
        self._reporters = {
            name: possible_reporters(tune, self._pipelines[name])
            for name, tune in file.tunes.items()
        }
        self._chosen: dict[str, list[list[int]]] = {}
        self._searches: list[Search] = []
        self._awaited: dict[Task, list[Rung]] = {}
        self.runs: list[Run] = []
        """Of the whole grid, trials included."""
        self.tasks: list[Task] = []

    def __iter__(self) -> Iterator[Search]:
        return iter(self._searches)

    def expand(self, make_tasks: Callable[[list[Run]], list[Task]]) -> None:
        """Scores go by version, so each rung must have its versions before the next is known."""
        while True:
            self.runs = expand_runs(self._file, self._document, self._add_trials)
            self.tasks = make_tasks(self.runs)
            self._link_tasks()
            reporters = self._narrowed_reporters()
            for search in self:
                search.reporters = reporters[search.experiment]
            chosen = {search.finals[0].name: search.choose(self._scores) for search in self}
            chosen = {name: own for name, own in chosen.items() if own}
            if (chosen, reporters) == (self._chosen, self._reporters):
                return
            self._chosen, self._reporters = chosen, reporters

    def awaited(self, task: Task) -> Sequence[Rung]:
        """The rungs whose choices lead to this task, or to one that it needs."""
        return self._awaited.get(task, ())

    def _draw(self, draws: Draws, name: str, tune: Tune) -> list[Point]:
        file, trials = self._file, tune.rung_sizes[0]
        fixed = file.defaults | file.params | file.experiments[name].params
        if len(points := draws.points(name, tune.space, fixed, trials)) < trials:
            problem = f"rounded, only {len(points):,} points differ; lower it, or widen the space"
            raise self._document.error(("experiments", name, "tune", "trials"), problem)
        return points

    def _add_trials(self, runs: list[Run]) -> list[Run]:
        tunes, groups = self._file.tunes, defaultdict(list)
        for run in (run for run in runs if run.experiment in tunes):
            groups[run.variant, *map(run.axes.get, tunes[run.experiment].per)].append(run)
        self._searches = []
        for finals in groups.values():
            name = finals[0].experiment
            search = Search(tunes[name], finals, self._points[name], self._reporters[name])
            stages = up_to(search.reporters, self._pipelines[name])
            search.lay_out(self._chosen.get(finals[0].name, []), stages)
            self._searches.append(search)
        return [run for search in self for run in search.trial_runs]

    def _link_tasks(self) -> None:
        rungs = [rung for search in self for rung in search.rungs]
        trial_of = {run: trial for rung in rungs for trial in rung.trials for run in trial.runs}
        before = {run: search.rungs for search in self for run in search.finals}
        for rung in rungs:
            runs = (run for trial in rung.trials for run in trial.runs)
            before |= dict.fromkeys(runs, rung.search.rungs[: rung.number])
        self._awaited = {}
        for task in self.tasks:
            for trial in dict.fromkeys(trial_of[run] for run in task.runs if run in trial_of):
                trial.tasks.append(task)
            team = task.team or [task]
            own = [run for one in team if "experiment" in one.stage.per for run in one.runs]
            needs = [need for one in team for group in one.needs.values() for need in group]
            awaited = [rung for need in needs for rung in self.awaited(need)]
            if awaited := awaited + [rung for run in own for rung in before.get(run, ())]:
                self._awaited[task] = list(dict.fromkeys(awaited))
            is_open = any(run.role and not run.role.is_decided for run in own)
            if is_open or any(need.is_undecided for need in needs):
                stand_in = hashlib.sha256(f"undecided {task}".encode(errors="surrogateescape"))
                task.is_undecided, task.version = True, stand_in.hexdigest()[:VERSION_DIGITS]

    def _narrowed_reporters(self) -> dict[str, list[str]]:
        """To the first stage at which a trial of the experiment has reported the metric."""
        reporting = {
            (search.experiment, task.stage.name)
            for search in self
            for task in search.rungs[0].tasks
            if (score := self._scores.of(task, search.tune.metric_name)) and score.is_reported
        }
        return {
            name: [stage for stage in stages if (name, stage) in reporting][:1] or stages
            for name, stages in self._reporters.items()
        }
