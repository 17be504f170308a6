"""A search whose trials the test ends itself, with no launch."""

import contextlib

from expgrid.control.scoring import failures, take_scores
from report.staging import Staged

GRID = """
    axes: {lang: [es, eu]}
    replicas: 2
    experiments:
      mlp:
        tune:
          space: {size: {int: [1, 4]}}
          metric: min:dev
    stages:
      train: {command: "train {lang} {args} {seed}", resources: {gpus: 1, time: 2h}}
      eval: {command: "evaluate {train}"}
    report: {metric: acc}
"""


def nearness_to(best):
    return lambda run: {"dev": abs(float(run.params["size"]) - best)}


class Searched(Staged):
    def choose(self):
        """What a launch does once the trials have ended."""
        project = self.open()
        with contextlib.chdir(self.root):
            while take_scores(plan := project.plan(ask_schedulers=False), failures(plan)):
                project.grid.pin()
                project.forget_tasks()

    def tune(self, more):
        self.edit("metric: min:dev", f"metric: min:dev\n      {more}")

    def winners(self, key="size"):
        searches = self.open().grid.searches
        return {str(own): own.winner and own.winner.values[key] for own in searches}

    def points(self):
        grid = self.open().grid
        (search,) = grid.searches
        grid.pin()
        return search.points
