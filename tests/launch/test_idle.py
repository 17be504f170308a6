"""A launch that only waits leaves the file server in peace. The scheduler is a stand-in."""

import time

import pytest

from harness import wait_for

JOBS = 30
# With a poll a second, one read for each job in each poll would already be too many.
MOST_OPENS_A_SECOND = 20
SCHEDULER = {
    "sbatch": "for word; do case $word in --comment=*) comment=${word#*=};; esac; done\n"
    'echo "$$<|>PENDING<|><|>Priority<|>job<|>$comment" >> ../queue; echo $$',
    "enqueue": 'echo "$$ queued $1" >> ../queue; echo $$',
    "squeue": "echo >> ../polls; cat ../queue",
    "scancel": ": > ../queue",
}
CUSTOM = {"submit": "enqueue {name} {script}", "status": "squeue", "cancel": "scancel {ids}"}
NOTE_OPENS = """
import os, sys
log = os.open("../opens", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
def note(event, details):
    is_status_script = event == "subprocess.Popen" and "status.sh" in str(details[1])
    if is_status_script or event in ("open", "os.listdir") and "results/" in str(details[0]):
        os.write(log, b".")
sys.addaudithook(note)
"""


@pytest.mark.parametrize("profile", ["slurm", "custom"])
def test_queued_jobs_cost_few_opens(project, profile):
    for name, script in SCHEDULER.items():
        project.write(f"../bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    project.env["PATH"] = f"{project.root.parent}/bin:{project.env['PATH']}"
    queue, polls, opens = (project.write(f"../{name}", "") for name in ("queue", "polls", "opens"))
    project.edit("# The grid", f"{NOTE_OPENS}\n#", "workflow/Snakefile")
    project.site(poll="1s", custom=CUSTOM)
    project.grid(f"{{replicas: {JOBS}, experiments: {{a: }}, stages: {{s: {{command: 'true'}}}}}}")

    def opens_after_polls(number):
        last = polls.stat().st_size + number
        wait_for(lambda: polls.stat().st_size >= last, "polls")
        return opens.stat().st_size

    launch = project.start("--profile", profile, "--seconds-between-status-checks", "1")
    wait_for(lambda: queue.read_text().count("\n") == JOBS, "the submissions")
    before, began = opens_after_polls(2), time.monotonic()
    rate = (opens_after_polls(3) - before) / (time.monotonic() - began)
    launch.kill()
    project.run("expgrid", "cancel")
    assert 0 < rate <= MOST_OPENS_A_SECOND
