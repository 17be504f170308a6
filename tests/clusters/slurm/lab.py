"""Reach the Slurm cluster that lab.sh has started."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from harness import wait_for
from harness.project import Backend

LAB = Path(os.environ.get("EXPGRID_LAB", "/tmp/expgrid-lab"))
FOLDER = LAB / "slurm"
USER = "slurmlab"


def slurm(command, *words, user=None):
    """As the cluster's administrator, unless `user` is given."""
    line = [FOLDER / "bin" / command, *words]
    done = subprocess.run(line, capture_output=True, text=True, user=user, cwd="/tmp", check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def lab(*words):
    subprocess.run([Path(__file__).with_name("lab.sh"), words[0], FOLDER, *words[1:]], check=True)


def version():
    return (FOLDER / "version").read_text().strip()


def jobs(project, states="all"):
    """The project's jobs that Slurm remembers, as dicts, oldest first."""
    keys = ("id", "name", "state", "reason", "nodes", "folder")
    lines = slurm("squeue", "-h", f"--states={states}", "--sort=i", "-o%i|%j|%T|%r|%N|%Z")
    rows = [dict(zip(keys, line.split("|"), strict=True)) for line in lines.splitlines()]
    return [row for row in rows if row["folder"] == str(project.root)]


def job_fields(job_id):
    words = slurm("scontrol", "--oneliner", "show", "job", job_id).split()
    return dict(word.partition("=")[::2] for word in words)


def submit_other(*options):
    common = ["--parsable", "--output=/dev/null", "--wrap=sleep 600"]
    return slurm("sbatch", *options, *common, user=USER)


@contextmanager
def reconfigured(key, value):
    """With one more line in slurm.conf."""

    def load(text):
        conf.write_text(text)
        slurm("scontrol", "reconfigure")

    conf = FOLDER / "etc/slurm.conf"
    usual = conf.read_text()
    try:
        load(f"{usual}{key}={value}\n")
        wait_for(lambda: re.search(rf"{key} += {value}", slurm("scontrol", "show", "config")))
        yield
    finally:
        load(usual)


class Slurm(Backend):
    def submissions(self, project):
        return len(jobs(project))

    def live_jobs(self, project):
        return len(jobs(project, "pending,running,completing"))


def connect():
    return Slurm(
        name="slurm",
        flags=["--profile", "slurm"],
        site={"poll": "2s", "file_delay": "2s"},
        # Slurm's own programs, not the wrappers: whatever drops SLURM_CONF loses the cluster.
        env={
            "PATH": f"{LAB}/venv/bin:{FOLDER}/plain:/usr/bin:/bin",
            "SLURM_CONF": f"{FOLDER}/etc/slurm.conf",
        },
        user=USER,
    )
