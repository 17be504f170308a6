import json
import subprocess
import sys

import pytest

from expgrid.grid.load import Grid, Source
from expgrid.grid.script import render_script

GRID = "config/config.yaml"


@pytest.fixture
def imported(project):
    """Imports as the project's grid, and loads that. What was warned of is in `warnings`."""

    def imported(*words):
        outcome = project.expgrid("import", *words)
        (project.root / GRID).write_text(outcome.out)
        grid = Grid(Source(project.root, project.root / GRID))
        grid.warnings, grid.text = outcome.err, outcome.out
        grid.versions = {str(task): task.version for task in grid.tasks}
        return grid

    return imported


@pytest.fixture
def refused(project):
    """The one line with which an import is refused."""

    def refused(*words):
        outcome = project.expgrid("import", *words, code=1)
        assert outcome.out == ""
        (line,) = outcome.err.splitlines()
        return line

    return refused


@pytest.fixture
def run_task(project):
    """Runs a task's script with no Snakemake, which is far quicker."""

    def run_task(task, code=0):
        folder = project.root / "out" / task.version
        folder.mkdir(parents=True, exist_ok=True)
        script = render_script(task, lambda _: str(folder), sys.executable)
        return project.run("bash", "-ec", script, code=code)

    return run_task


@pytest.fixture
def words_of():
    """The words that a shell makes of a task whose program is `show`."""

    def words_of(task):
        script = "show() { printf '%s\\0' \"$@\"; }\n" + render_script(task, str, "python")
        printed = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
        return printed.decode().split("\0")[:-1]

    return words_of


@pytest.fixture
def write_jobs(project):
    def write_jobs(**jobs):
        for name, job in jobs.items():
            project.write(f"jobs/{name}.json", json.dumps(job, indent=1))

    return write_jobs
