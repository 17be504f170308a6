"""When `stop_after` takes a stage for doomed, on real records and logs but with no launch."""

import pytest

from expgrid.control.agenda import Agenda
from expgrid.control.display import Display
from expgrid.control.failure_news import FailureNews
from expgrid.control.holdback import Holdback
from expgrid.control.invocation import Invocation
from expgrid.control.notifier import Notifier
from expgrid.control.ready_queue import ReadyQueue
from expgrid.control.withdrawal import still_waiting
from expgrid.grid.load import Source
from expgrid.plan.options import Options
from expgrid.plan.project import Project
from expgrid.store import verdict

GRID = """
    replicas: 5
    stop_after: 3
    experiments: {a: {params: {x: 1}}, b: {params: {x: 2}}}
    stages:
      prepare: {per: [replica], command: "make {seed}"}
      train: {command: "fit {x} {seed} {prepare}"}
"""


class Bench:
    def __init__(self, backend="local"):
        self.agenda = Agenda(Project(Source.find(None), Options()), Invocation(backend=backend))
        self.units = {str(unit): unit for unit in self.agenda.plan.units}
        self.hosts, self._prepared = {}, set()
        display = Display(is_shown=False, has_colour=False)
        self.holdback = Holdback(display, lambda unit: self.hosts.get(str(unit)))
        self.holdback.follow(self.agenda.plan)
        self.news = FailureNews(self.holdback, Notifier())

    def prepare(self, task):
        self.agenda.preparer.prepare(unit := self.units[task], self.agenda.backend)
        self._prepared.add(unit.execution.id)
        return unit.execution

    def end(self, task, outcome="exit", words="KeyError: 'lr'", suspect=None):
        execution = self.prepare(task)
        with open(execution.file("stderr.log"), "w") as log:
            log.write(f"{words}\n")
        verdict.conclude(execution, execution.record(), execution.task(), outcome, "")
        if outcome == "done":
            self.holdback.succeeded(self.units[task])
        else:
            self.news.failed(self.units[task], suspect)

    def held(self):
        to_run = {unit.execution.id: unit for unit in self.units.values()}
        self.holdback.review(to_run, ReadyQueue(), self._prepared)
        return sorted(str(to_run[key]) for key in self.holdback.held)


@pytest.fixture
def bench(project, monkeypatch):
    project.grid(GRID)
    monkeypatch.chdir(project.root)
    monkeypatch.setattr("os.fsync", lambda _: None)
    return Bench()


REST = ["train/a.3", "train/a.4"]


@pytest.mark.parametrize(
    ("errors", "held"),
    [
        ([f"OSError: '{p}'" for p in ("/tmp/tmpab_k/x", "/tmp/tmpzq/x", "data/y")], REST),
        ([f"ValueError: loss is {n}" for n in ("1e-3", "-0.25", "7")], REST),
        (["KeyError: 'lr'", "KeyError: 'lr'", "KeyError: 'depth'"], []),
    ],
)
def test_numbers_and_paths_do_not_tell_failures_apart_but_words_do(bench, errors, held):
    for seed, words in enumerate(errors):
        assert bench.held() == []
        bench.end(f"train/a.{seed}", words=words)
    assert bench.held() == held


def test_silent_failures_are_alike_whatever_their_runners_have_said(bench):
    for seed, words in enumerate(["waiting for 1 GPU", "behind earlier tasks", ""]):
        with open(bench.prepare(f"train/a.{seed}").file("runner.log"), "w") as log:
            log.write(words)
        bench.end(f"train/a.{seed}", words="")
    assert bench.held() == REST


@pytest.mark.parametrize("reason", ["cancelled", "lost", "submit", "changed"])
def test_what_is_no_fault_of_the_command_does_not_count(bench, reason):
    for seed in range(3):
        bench.end(f"train/a.{seed}", reason)
    assert bench.held() == []


def test_each_experiment_counts_for_itself(bench):
    for task in ("a.0", "a.1", "b.0", "b.1"):
        bench.end(f"train/{task}")
    assert bench.held() == []
    bench.end("train/b.4", "done")
    bench.end("train/b.2")
    bench.end("train/a.2")
    assert bench.held() == REST


def test_a_result_of_an_earlier_launch_is_a_success(bench):
    for task in (next(iter(bench.units)), "train/a.0"):
        bench.end(task, "done")
    later = Bench()
    for seed in (1, 2, 3):
        later.end(f"train/a.{seed}")
    assert later.held() == []


def test_it_is_off_unless_set_and_changes_no_version(bench, project):
    project.edit("stop_after: 3", "")
    without = Bench()
    for seed in range(3):
        without.end(f"train/a.{seed}")
    assert without.held() == []
    assert all(bench.units[t].task.version == u.task.version for t, u in without.units.items())


def test_experiments_that_share_a_stage_are_named_in_one_message(bench, capsys):
    shared = [task for task in bench.units if task.startswith("prepare")]
    for task in shared[:3]:
        bench.end(task)
    assert bench.held() == bench.held() == shared[3:]
    assert capsys.readouterr().err.count("stop_after: 2 tasks held back in prepare of a, b,") == 1


def test_one_hosts_failures_wait_for_the_task_that_runs_on_another(bench):
    bench.hosts["train/a.4"] = "n2"
    bench.prepare("train/a.4")
    for seed in range(3):
        bench.end(f"train/a.{seed}", suspect="n1")
    assert bench.held() == []
    del bench.hosts["train/a.4"]
    bench.end("train/a.4", suspect="n2")
    assert bench.held() == ["train/a.3"]


def test_they_also_wait_for_another_experiment_that_has_failed_there_alike(bench):
    bench.hosts["train/b.1"] = "n2"
    for task in ("b.0", "a.0", "a.1", "a.2"):
        bench.end(f"train/{task}", suspect="n1")
    assert bench.held() == []


def test_failures_on_many_hosts_do_not_wait(bench):
    bench.hosts["train/a.4"] = "n9"
    for seed in range(3):
        bench.end(f"train/a.{seed}", suspect=f"n{seed}")
    assert bench.held() == REST


def test_a_host_that_proves_bad_lets_the_stage_go_on(bench):
    for seed in range(3):
        bench.end(f"train/a.{seed}", suspect="n1")
    assert (bench.held(), bench.holdback.needs_new_plan) == (REST, False)
    bench.news.excused(bench.units["train/a.0"])
    bench.held()
    assert bench.holdback.needs_new_plan


def test_a_task_between_two_slices_stays_in_the_queue(bench, project):
    project.edit('{prepare}"', '{prepare}", slices: 2')
    cluster = Bench("slurm")
    fresh, sliced = (cluster.prepare(f"train/a.{seed}") for seed in range(2))
    verdict.conclude(sliced, sliced.record(), sliced.task(), "timeout")
    assert still_waiting([fresh, sliced]) == [fresh]
