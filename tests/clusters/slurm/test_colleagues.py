"""Two users of one group work in one project folder."""

import os
import pwd
import subprocess
from pathlib import Path

from clusters.slurm.lab import USER, jobs
from harness import wait_for

GRID = """
    experiments: {old: {params: {lr: 1}}, live: {params: {lr: 2}}}
    stages:
      train:
        command: |
          TRACE; echo $TOKEN > {dir}/model; mkdir -m 550 {dir}/locked; echo acc=41
          [ {lr} != 2 ] || hold
        metrics: {acc: acc=(.*)}
"""


class Colleague:
    def __init__(self, project, name):
        account, group = pwd.getpwnam(name), pwd.getpwnam(USER).pw_gid
        (home := project.root.with_name(name)).mkdir()
        os.chown(home, account.pw_uid, group)
        env = {"HOME": str(home), "USER": name, "LOGNAME": name, "EXPGRID_CLAIMS": f"{home}/claims"}
        self._how = {"user": account.pw_uid, "group": group, "extra_groups": [], "umask": 0o002}
        self._how |= {"cwd": project.root, "env": project.env | env, "text": True}

    def start(self, *command):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, start_new_session=True, **output, **self._how)

    def run(self, *command, code=0):
        said, _ = (process := self.start(*command)).communicate(timeout=240)
        assert (process.returncode, "Traceback" in said) == (code, False), said
        return said


def test_a_second_user_reads_all_but_secrets_and_harms_nothing(project):
    project.grid(GRID)
    project.site(env={"TOKEN": "hunter2"})
    project.run("chmod", "-R", "g+w", ".")
    first, second = Colleague(project, USER), Colleague(project, "nobody")
    results = project.root / "results"
    with first.start("snakemake", *project.backend.flags) as launch:
        try:
            project.wait_until_holding("live.0")
            wait_for(lambda: project.record("train/old.0").get("state") == "done")
            assert f"1 execution of the user {USER}" in second.run("expgrid", "cancel", "--now")
            project.wait_until_holding("live.0")
            assert launch.poll() is None
        finally:
            launch.kill()

    private = second.run("find", "results", "!", "-readable").split()
    assert {Path(path).name for path in private} == {"env.json"}
    holders = subprocess.run(["grep", "-rl", "hunter2", results], capture_output=True, text=True)
    assert {Path(path).name for path in holders.stdout.splitlines()} == {"env.json", "model"}

    theirs = set(results.glob("store/train/*"))
    assert "Left alone: 1 execution" in second.run("expgrid", "reset", "old.0")
    assert f"retire work of the user {USER}" in second.run("snakemake", "-F", code=1)
    project.edit("lr: 1", "lr: 7")
    second.run("snakemake", "--config", "select=old.0")
    project.edit("lr: 7", "lr: 8")
    said = second.run("expgrid", "gc", "--yes")
    assert f"Left alone: 1 execution of the user {USER}" in said
    assert "Deleted 1 unused" in said
    assert set(results.glob("store/train/*")) == theirs
    assert not list(results.glob("store/.trash*"))
    project.wait_until_holding("live.0")
    assert len(jobs(project, "running")) == 1
    assert project.starts() == ["live.0", "old.0", "old.0"]

    subprocess.run(["chmod", "-R", "go-w", results], check=True)
    subprocess.run(["chown", "-R", USER, results], check=True)
    assert "You may not write in results" in second.run("expgrid", "gc", "--yes")
    assert "running" in second.run("expgrid", "status")
    project.edit("lr: 8", "lr: 1")
    assert "acc=41" in second.run("expgrid", "logs", "old.0")
    assert "41" in second.run("expgrid", "table")
