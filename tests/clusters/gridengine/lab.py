"""Reach the Grid Engine cluster that lab.sh has started."""

import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from harness.project import Backend

LAB = Path(os.environ.get("EXPGRID_LAB", "/tmp/expgrid-lab"))
FOLDER = LAB / "gridengine"
USER = "gelab"


def _cell():
    return dict(re.findall(r"export (\w+)=(.*)", (FOLDER / "env").read_text()))


def gridengine(command, *words, user=None, check=True):
    """As the cluster's administrator, unless `user` is given."""
    how = {"user": user, "cwd": "/tmp", "env": {"PATH": "/usr/bin:/bin", **_cell()}}
    done = subprocess.run([command, *words], capture_output=True, text=True, check=False, **how)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done.stdout.strip()


def lab(action):
    subprocess.run([Path(__file__).with_name("lab.sh"), action, FOLDER], check=True)


def submitted(project):
    """The id of every job that the project has had, oldest first."""
    lines = (FOLDER / "state/submissions").read_text().splitlines()
    return [line.split()[0] for line in lines if f"/{project.root.parent.name}/" in line]


def jobs(project):
    """The state of each of the project's live jobs, by id."""
    listed = ElementTree.fromstring(gridengine("qstat", "-xml", "-u", USER)).iter("job_list")
    states = {job.findtext("JB_job_number"): job.findtext("state") for job in listed}
    return {job_id: states[job_id] for job_id in submitted(project) if job_id in states}


def shadow(project, command, script):
    """Put a script before one of Grid Engine's commands, which is `$real` in it."""
    path = project.write(f"bin/{command}", f"#!/bin/sh\nreal=/usr/bin/{command}\n{script}\n")
    path.chmod(0o755)
    project.env["PATH"] = f"{path.parent}:{project.env['PATH']}"
    return path


class GridEngine(Backend):
    def submissions(self, project):
        return len(submitted(project))

    def live_jobs(self, project):
        return len(jobs(project))


def connect():
    return GridEngine(
        name="custom",
        flags=["--profile", "custom"],
        site={"poll": "2s", "file_delay": "2s", "custom": {"scheduler": "gridengine"}},
        env={"PATH": f"{LAB}/venv/bin:/usr/bin:/bin", **_cell()},
        user=USER,
    )
