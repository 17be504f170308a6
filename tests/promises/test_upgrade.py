"""Upgrading expgrid in place costs no live work.

The first release makes each project and starts its work. pip then replaces it with this checkout,
under runners that go on with the old code in their memory and the new files on disk.
"""

import contextlib
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import wait_for
from harness.gpus import StandInGpus
from harness.releases import CHECKOUT, FIRST_RELEASE, Environment, build_release, build_wheel

# Each attempt holds until it is released by its own name: NAME-1, then NAME-2.
TWO_SLICES = "TRACE; name=$name-$attempt; hold; [ $attempt = 1 ] || touch {dir}/model"


def only_on(*names):
    """A mark, so that nothing is installed for a test that does not apply."""
    condition = f"(config.getoption('cluster') or 'local') not in {names}"
    return pytest.mark.skipif(condition, reason=f"applies to {', '.join(names)}")


pytestmark = only_on("local", "slurm", "oar", "pool")  # the back ends of the first release


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    old = build_release(FIRST_RELEASE, tmp_path_factory.mktemp("old"))
    return old, build_wheel(CHECKOUT, tmp_path_factory.mktemp("new"))


@pytest.fixture
def upgrade(project, wheels):
    """Makes the project one of the first release. Call it to upgrade."""
    old, new = wheels
    lender = Path(shutil.which("snakemake", path=project.env["PATH"])).parent
    environment = Environment(project.root.parent / "environment", lender)
    environment.install(old)
    project.env["PATH"] = f"{environment.bin}:{project.env['PATH']}"
    project.env.pop("PYTHONPATH", None)
    project.init_again()
    return lambda: environment.install(new)


@contextlib.contextmanager
def busy_gpu(project):
    gpus = StandInGpus(project, 1)
    gpus.occupy(0)
    yield
    gpus.occupy()


@contextlib.contextmanager
def kept_in_queue(project, stage):
    """Within this block, the stage's one task is handed to the back end but cannot start."""
    name = project.backend.name
    needs_gpu = {"resources": {"gpus": 1}}
    if name == "local":
        project.site(stages={stage: needs_gpu})
        with busy_gpu(project):
            yield
    elif name == "pool":
        from clusters.pool.lab import colleague

        project.site(stages={stage: needs_gpu | {"pool": {"hosts": {"gpu1": [1]}}}})
        with colleague("gpu1", 1):
            yield
    else:
        project.site(stages={stage: {name: {"extra": "--hold"}}})
        yield
        (row,) = project.status(stage).values()
        project.run(*{"slurm": ["scontrol", "release"], "oar": ["oarresume"]}[name], row["job_id"])


def wait_until_queued(project, task):
    def is_queued():
        row = json.loads(project.run("expgrid", "status", "--json", task).out)[0]
        return row["state"] == "queued" and (row["job_id"] or "waiting for" in row["detail"])

    wait_for(lambda: project.record(task), f"{task} to be prepared")
    wait_for(is_queued, f"{task} to be queued")


def parent_of(pid):
    """None once the process has ended."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        state, parent, *_ = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return None if state == "Z" else int(parent)


def outcomes(project, task):
    return [attempt["outcome"] for attempt in project.record(task)["history"]]


def test_running_and_queued_work_is_finished_by_the_new_code(project, upgrade):
    has_jobs = project.backend.name in ("slurm", "oar")
    project.grid(f"""
        experiments: {{running: {{}}, ending: {{}}}}
        stages:
          train: {{command: "TRACE; hold"}}
          sliced: {{per: [], command: "{TWO_SLICES}", outputs: [model], slices: 2}}
          queued: {{per: [], command: TRACE_prepare}}
          eval: {{per: [], needs: [train, sliced, queued], command: TRACE_eval}}
    """)
    with kept_in_queue(project, "queued"):
        old = project.start()
        project.wait_until_holding("running.0", "ending.0", "all-1")
        wait_until_queued(project, "queued/all")
        old.kill()
        upgrade()

        project.release("ending.0")
        wait_for(lambda: project.record("train/ending.0")["state"] == "done")
        project.release("all-1")
        wait_for(lambda: outcomes(project, "sliced/all")[0] == "missing-output")
        if not has_jobs:  # the old runner starts it: on a pool, it reads pool/entry.sh again
            project.wait_until_holding("all-2")

        new = project.start()
        new.wait_for_text("adopted")
        project.wait_until_holding("running.0", "all-2")
        assert project.states()["queued/all"] == "queued"
    project.release()
    new.finish()

    each_once = ["ending.0", "eval:all", "prepare:all", "running.0"]
    assert project.starts() == ["all", "all", *each_once]
    assert outcomes(project, "sliced/all") == ["missing-output", "done"]
    # OAR has a job for each slice.
    assert project.backend.submissions(project) in (None, 6 if project.backend.name == "oar" else 5)


@only_on("slurm", "oar")
def test_a_command_still_dies_with_its_old_runner(project, upgrade):
    project.grid("""
        experiments: {a: {}}
        stages: {train: {command: "TRACE; hold"}}
    """)
    old = project.start()
    project.wait_until_holding("a.0")
    old.kill()
    upgrade()

    command = project.record("train/a.0")["history"][-1]["process"]["pid"]
    os.kill(parent_of(command), signal.SIGKILL)
    wait_for(lambda: parent_of(command) is None, "`python -m expgrid.runner.guard` to kill it")


@only_on("local", "slurm")
def test_a_team_plays_a_further_round(project, upgrade):
    project.grid(f"""
        experiments: {{a: {{}}}}
        stages:
          train: {{command: "{TWO_SLICES}", outputs: [model], slices: 2}}
          agents: {{during: train, command: "TRACE_eval; hold"}}
    """)
    old = project.start()
    project.wait_until_holding("a.0-1", "eval:a.0.0")
    old.kill()
    upgrade()

    project.release("a.0-1")
    wait_for(lambda: outcomes(project, "train/a.0")[0] == "missing-output")
    if project.backend.name == "local":  # the old runner starts `python -m expgrid.runner.team`
        project.wait_until_holding("a.0-2")
    new = project.start()
    new.wait_for_text("adopted")
    project.wait_until_holding("a.0-2", "eval:a.0.0")
    project.release("a.0-2")
    new.finish()

    assert project.starts() == ["a.0", "a.0", "eval:a.0.0", "eval:a.0.0"]
    assert outcomes(project, "train/a.0") == ["missing-output", "done"]
    assert project.backend.submissions(project) in (None, 2)  # the two parts of one job


@pytest.fixture
def container(project):
    """With this machine standing for the host gpu2."""
    from clusters.pool.lab import FOLDER, docker

    project.env["PATH"] += f":{FOLDER}/gpu2/bin"
    project.env["DOCKER_HOST"] = f"unix://{FOLDER}/gpu2/docker.sock"
    mount = f"--volume={project.root.parent}:{project.root.parent}"
    name = docker("gpu2", "run", "--detach", "--init", mount, "lab/python", "sleep", "600")
    yield name
    docker("gpu2", "rm", "--force", name)


@only_on("pool")
def test_a_waiting_runner_enters_an_existing_container(project, container, upgrade):
    locally = ("--profile", "local", "--cores", "1")
    project.site(local={"exec": container})
    project.grid("""
        experiments: {a: {}}
        stages:
          train: {command: "TRACE; ls /.dockerenv; hold", resources: {gpus: 1}}
    """)
    with busy_gpu(project):
        old = project.start(*locally)
        wait_until_queued(project, "train/a.0")
        old.kill()
        upgrade()
    project.wait_until_holding("a.0")  # only now does the old runner import runner.docker_exec

    new = project.start(*locally)
    new.wait_for_text("1 adopted")
    project.release()
    new.finish()
    assert project.starts() == ["a.0"]
    assert outcomes(project, "train/a.0") == ["done"]
