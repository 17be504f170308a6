import shutil
import sys

import pytest

from harness.project import Project
from store.staging import Job, Queue


@pytest.fixture
def queue(monkeypatch):
    queue = Queue()
    for name, module in list(sys.modules.items()):
        if name.startswith("expgrid.") and hasattr(module, "scheduler_named"):
            monkeypatch.setattr(module, "scheduler_named", lambda _: queue)
    return queue


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finished") / "project")
    project.grid("{experiments: {a: {}}, stages: {train: {command: 'true'}}}")
    project.snakemake()
    return project.root / "results"


@pytest.fixture
def job(finished, tmp_path, queue):
    job = Job(shutil.copytree(finished, tmp_path / "results", symlinks=True))
    yield job
    if hasattr(job, "dispatcher"):
        job.dispatcher.close()
