"""A command's status reaches the disk, although its runner is dead and the mount is away."""

import os
import subprocess

import pytest

from expgrid.runner.shell import leader_script
from harness import wait_for

# Plays a runner, which starts the leader and is killed once the command has begun.
RUNNER = 'echo family | "$0" -c "$1" task "$2" "$3" & until [ -e begun ]; do sleep 0.05; done'
COMMAND = "touch begun; until [ -e go ]; do sleep 0.05; done; exit 3"


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_an_orphaned_command_writes_its_status_once_the_mount_is_back(tmp_path, shell):
    words = ["sh", "-c", RUNNER, shell, leader_script(shell), COMMAND, "mount/exit"]
    with (log := tmp_path / "log").open("w") as file:
        subprocess.run(words, cwd=tmp_path, stderr=file, check=True)
    (tmp_path / "go").touch()
    wait_for(lambda: "mount/exit" in log.read_text())
    os.mkdir(tmp_path / "mount")
    status = tmp_path / "mount/exit"
    assert wait_for(lambda: status.exists() and status.read_text(), timeout=10) == "3\n"


def test_with_its_runner_alive_it_leaves_the_status_to_that(tmp_path):
    words = ["bash", "-c", leader_script("bash"), "task", "exit 3", "mount/exit"]
    assert subprocess.run(words, cwd=tmp_path, input=b"family\n", timeout=60).returncode == 3
