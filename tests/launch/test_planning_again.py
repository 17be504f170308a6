"""A launch driven by hand, with no Snakemake, that reads its grid again while tasks run."""

import contextlib
import queue
import signal

import pytest

from expgrid.control.invocation import Invocation
from expgrid.control.launch import Launch
from expgrid.errors import UserError
from expgrid.grid.load import Source
from expgrid.plan.options import Options
from expgrid.plan.project import Project

GRID = """
    experiments: {a: {}, b: {}, c: {}}
    stages:
      train:
        command: TRACE; hold
      eval: {command: TRACE_eval}
"""


class Driver:
    def __init__(self, launch):
        self.launch, self._endings, self._running = launch, queue.SimpleQueue(), 0

    def start_next(self):
        self.launch.take(unit := self.launch.queue.heads()[0])
        self.launch.prepare(unit)
        self.launch.start(unit, {}, lambda is_done: self._endings.put((unit, is_done)))
        self._running += 1

    def finish(self):
        while self._running or self.launch.queue.heads():
            while self.launch.queue.heads():
                self.start_next()
            unit, is_done = self._endings.get(timeout=90)
            self._running -= 1
            assert is_done
            self.launch.finished(unit)


def read():
    return Project(Source.find(None), Options())


@pytest.fixture
def launching(project):
    @contextlib.contextmanager
    def launch(**flags):
        launch = Launch(read(), Invocation(is_real=True, shows_progress=True, **flags))
        with launch.running():
            launch.begin(["train", "eval"])
            yield Driver(launch)

    project.grid(GRID)
    handler = signal.getsignal(signal.SIGINT)
    with contextlib.chdir(project.root):
        yield launch
    signal.signal(signal.SIGINT, handler)


def ids(launch):
    return {str(unit): key for key, unit in launch.to_run.items()}


def test_new_work_joins_dropped_work_leaves_and_running_work_is_left_alone(
    project, launching, capsys
):
    with launching() as driver:
        driver.start_next()
        project.wait_until_holding("a.0")
        before = ids(driver.launch)
        project.edit("b: {}", "d: {}")
        driver.launch.plan_again(read())
        after = ids(driver.launch)
        project.release()
        driver.finish()

    kept = {"train/a.0", "eval/a.0", "train/c.0", "eval/c.0"}
    assert {name for name in before if after.get(name) == before[name]} == kept
    assert project.starts() == ["a.0", "c.0", "d.0", "eval:a.0", "eval:c.0", "eval:d.0"]
    assert [row["state"] for row in project.table("runs")] == ["done"] * 3
    assert " 6/6] " in capsys.readouterr().err


def test_a_stage_is_forced_once_however_often_the_launch_plans(project, launching):
    project.release()
    with launching() as driver:
        driver.finish()
    once = project.starts()
    with launching(forced_stages=frozenset(["train"])) as driver:
        driver.start_next()
        for _ in range(2):
            driver.launch.plan_again(read())
            driver.finish()
    assert project.starts() == sorted(once * 2)


def test_a_plan_that_is_refused_changes_nothing(project, launching):
    project.release()
    with launching() as driver:
        project.edit("b: {}", "d: {}")
        project.edit("command: set", "resources: {nodes: 2}\n    command: set")
        with pytest.raises(UserError, match="several nodes"):
            driver.launch.plan_again(read())
        driver.finish()
    assert project.starts()[:3] == ["a.0", "b.0", "c.0"]
    assert [row["experiment"] for row in project.table("runs")] == ["a", "b", "c"]


def test_only_a_new_reading_of_the_files_takes_a_new_snapshot(project, launching):
    project.edit("stages:", "snapshot: true\nstages:")
    project.edit("; hold", "; sh say.sh")
    project.write("say.sh", "echo first")
    with launching() as driver:
        project.write("say.sh", "echo second")
        driver.launch.plan_again(driver.launch.project)
        driver.start_next()
        driver.launch.plan_again(read())
        project.write("say.sh", "echo third")
        driver.finish()
    printed = [project.printed(f"train/{name}.0") for name in "abc"]
    assert printed == ["first\n", "second\n", "second\n"]
