"""Reach the OAR cluster that lab.sh has started."""

import json
import os
import subprocess
from pathlib import Path

from harness.project import Backend

LAB = Path(os.environ.get("EXPGRID_LAB", "/tmp/expgrid-lab"))
FOLDER = LAB / "oar"
USER = "oarlab"


def oar(command, *words, user=None):
    """As the cluster's administrator, unless `user` is given."""
    how = {"user": user, "cwd": "/tmp", "env": {"PATH": "/usr/sbin:/usr/bin", "PWD": "/tmp"}}
    done = subprocess.run([command, *words], capture_output=True, text=True, check=False, **how)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def lab(action):
    subprocess.run([Path(__file__).with_name("lab.sh"), action, FOLDER], check=True)


def jobs(project):
    """Every job that the project has had, as oarstat gives them, oldest first."""
    where = f"command LIKE '%/{project.root.parent.name}/%'"
    found = json.loads(oar("oarstat", "--full", "--json", "--sql", where) or "{}")
    return [found[key] for key in sorted(found, key=int)]


def jobs_by_name(project):
    """The newest job of each name."""
    return {job["name"]: job for job in jobs(project)}


def shadow(project, command, script):
    """Put a script before one of OAR's commands, which is `$real` in it."""
    path = project.write(f"bin/{command}", f"#!/bin/sh\nreal=/usr/bin/{command}\n{script}\n")
    path.chmod(0o755)
    project.env["PATH"] = f"{path.parent}:{project.env['PATH']}"
    return path


def events(job):
    return [event["type"] for event in job["events"]]


def submit_other(*options):
    """A job of the user's that is none of expgrid's. Returns its id."""
    answer = oar("oarsub", "-O", "/dev/null", "-E", "/dev/null", *options, "sleep 600", user=USER)
    return answer.rpartition("OAR_JOB_ID=")[2]


class Oar(Backend):
    def submissions(self, project):
        return sum(not job["resubmit_job_id"] for job in jobs(project))

    def live_jobs(self, project):
        return sum(job["state"] not in ("Terminated", "Error") for job in jobs(project))


def connect():
    return Oar(
        name="oar",
        flags=["--profile", "oar"],
        site={"poll": "2s", "file_delay": "2s"},
        env={"PATH": f"{LAB}/venv/bin:/usr/bin:/bin"},
        user=USER,
    )
