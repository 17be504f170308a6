"""The processes of an attempt on this machine: who is warned, and what a dead runner leaves."""

import subprocess
import sys

from expgrid.runner.command import Command
from expgrid.store import processes
from harness import wait_for


def start(script, folder):
    child = subprocess.Popen(["bash", "-c", script], cwd=folder, start_new_session=True)
    return Command(processes.identify(child.pid), child)


def names(command):
    return {found.name for found in processes.family(command.leader).values()}


def test_a_warning_spares_the_filters_that_a_trainer_prints_through(tmp_path):
    trainer = "trap 'sleep 0.2; echo saved; exit' TERM; while :; do sleep 0.05; done"
    command = start(f"({trainer}) | grep -v DEBUG | cat > log", tmp_path)
    wait_for(lambda: names(command) >= {"sleep", "grep", "cat"})
    command.warn({"signal": "TERM", "signal_to": "outermost"})
    wait_for(lambda: not command.has_survivors())
    assert (tmp_path / "log").read_text() == "saved\n"


def test_a_guarded_command_dies_with_its_runner_unless_the_guard_was_dismissed(tmp_path):
    kept, killed = (start("trap '' TERM; sleep 60 & wait", tmp_path) for _ in range(2))
    runner = f"""
import os
from expgrid.runner.orphan_killer import Command, OrphanKiller
OrphanKiller(Command({kept.leader})).dismiss()
guard = OrphanKiller(Command({killed.leader}))
os.killpg(0, 9)
"""
    assert subprocess.run([sys.executable, "-c", runner], start_new_session=True).returncode == -9
    wait_for(lambda: not killed.has_survivors(), timeout=30)
    assert kept.is_running()
    kept.kill()
