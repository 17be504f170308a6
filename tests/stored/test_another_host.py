"""A launch is killed, and repeated on a login node that cannot see the first one's processes."""

import os
import shlex
import shutil
import subprocess

import pytest

AS_LOGIN2 = [
    *("unshare", "--map-root-user", "--uts", "--pid", "--fork", "--mount-proc"),
    *("sh", "-c", 'hostname login2 && "$@"', "sh"),
]
GRID = """
    experiments: {ends: {}, goes_on: {}}
    stages:
      train:
        command: TRACE; hold
      eval: {command: TRACE_eval}
"""


def test_it_takes_over_with_no_flag_and_starts_nothing_twice(project):
    if not shutil.which("unshare") or subprocess.run([*AS_LOGIN2, "true"]).returncode:
        pytest.skip("needs user namespaces")
    project.grid(GRID)
    first = project.start()
    project.wait_until_holding("ends.0", "goes_on.0")
    first.kill()
    project.release("ends.0")

    line = shlex.join([*AS_LOGIN2, str(project.backend.bin / "snakemake")])
    project.write("login2/snakemake", f'#!/bin/sh\nexec {line} "$@"\n').chmod(0o755)
    project.env["PATH"] = f"{project.root}/login2:{project.env['PATH']}"
    second = project.start()
    second.wait_for_text(f"Checking that the launch on {os.uname().nodename} has ended")
    second.wait_for_text("1 adopted")
    project.wait_until_holding("goes_on.0")
    project.release()
    second.finish()

    assert project.starts() == ["ends.0", "eval:ends.0", "eval:goes_on.0", "goes_on.0"]
    hosts = [project.record(f"{s}/goes_on.0")["history"][0]["host"] for s in ("train", "eval")]
    assert hosts == [os.uname().nodename, "login2"]
