"""A finished task that this host still sees as running, and a scheduler that a test steers."""

from expgrid.backends.answers import JobStatus
from expgrid.backends.api import Scheduler
from expgrid.control.dispatcher import Dispatcher
from expgrid.control.display import Display
from expgrid.control.rerouter import Rerouter
from expgrid.store import files
from expgrid.store.folder import Store
from harness import wait_for

ELSEWHERE = {"host": "node7", "kernel": "another", "pid": 1, "born": 1}
LEFT = JobStatus("ended", "1", detail="it has left the queue")


class Queue(Scheduler):
    """Says of every job what the test has set."""

    name, status, queries = "queue", LEFT, 0

    def submit(self, allocation):
        raise AssertionError("submitted again")

    def query(self, submitted):
        self.queries += 1
        return {execution.key: self.status for execution, _ in submitted}

    def cancel(self, jobs):
        pass

    def wait_for_queries(self, count):
        enough = self.queries + count
        wait_for(lambda: self.queries >= enough)


class Job:
    """A finished task, of which this host still sees the record from when it was running."""

    def __init__(self, results):
        self.store = Store(results)
        (self.execution,) = self.store.executions()
        self.done = self.execution.record()
        last = self.done["history"][0] | {"ended": None, "outcome": None, "job": "token"}
        self.show(self.done | {"state": "running", "history": [last]})
        self.execution.unstamp()
        self.execution.save_submission(
            {"backend": "queue", "token": "token", "id": "1", "time": 1, "is_chained": False}
        )

    def show(self, record):
        files.write_json(self.execution.file("record.json"), record)

    def set(self, **settings):
        files.write_json(self.execution.file("task.json"), self.execution.task() | settings)

    def followed(self):
        display = Display(is_shown=False, has_colour=False)
        rerouter, verdicts = Rerouter(display, lambda: False), []
        self.dispatcher = Dispatcher(0.01, print, rerouter, display.changed)
        self.dispatcher.watch(self.execution, verdicts.append)
        return verdicts
