"""Who is warned, by the rules in Python and by their twin for containers, on real processes."""

import os
import shlex
import signal
import subprocess
import sys

import pytest

from expgrid.backends.pool.container import warning_constants
from expgrid.backends.pool.protocol import shell_source
from expgrid.runner.command import Command
from expgrid.runner.shell import STRICT_SHELL
from expgrid.runner.warning import Outermost
from expgrid.store import processes
from harness import wait_for

# NAME ROLE [VARIABLE=VALUE...] [CHILD...]
PROGRAM = """
import os, signal, subprocess, sys
name, role, *rest = sys.argv[1:]
if role == "handles":
    signal.signal(signal.SIGTERM, lambda *_: None)
pipe = role == "pipes" and os.pipe()
while rest and "=" in rest[0]:
    os.environ.update([rest.pop(0).split("=")])
python = [] if rest[:1] == ["bash"] else [sys.executable, "-S", sys.argv[0]]
child = rest and subprocess.Popen([*python, *rest])
os.symlink(str(os.getpid()), f"pid.{name}")
while True:
    signal.pause()
"""
LISTING = """
list_processes() {
    everyone=
    for pid in $family; do
        read -r _ _ state _ 2>/dev/null <"/proc/$pid/stat" && [ "$state" != Z ] &&
            everyone="$everyone $pid"
    done
    to_warn=$everyone
}
list_processes; survey
while read -r _; do list_due; echo $to_warn; done
"""
FORWARDING = "sh -c 'trap : TERM; ln -s $$ pid.script; %s'"
TREES = {
    "loader": ("P trainer handles worker handles", "trainer", "worker"),
    "no handler": ("P trainer plain child plain", "trainer child", ""),
    "python wrapper": (
        "P wrapper plain trainer handles worker handles",
        "wrapper trainer",
        "worker",
    ),
    "mp.spawn": ("P parent pipes trainer handles", "trainer", "parent"),
    "torchrun": (
        "P torchrun handles TORCHELASTIC_RUN_ID=1 LOCAL_RANK=0 trainer handles worker handles",
        "trainer",
        "worker",
    ),
    "lightning": ("P trainer handles LOCAL_RANK=1 rank handles worker handles", "trainer rank", ""),
    "first rank's helper": ("P trainer handles LOCAL_RANK=0 helper handles", "trainer", "helper"),
    "timeout": ("timeout 1h P trainer handles worker handles", "trainer", "worker"),
    "site's wrapper": (
        "P wrapper handles bash ./command.sh trainer handles worker handles",
        "trainer",
        "worker",
    ),
    "trap that must wait": (FORWARDING % "P trainer handles; :", "script trainer", ""),
    "trap that passes it on": (FORWARDING % "P trainer handles & wait", "script", ""),
}


@pytest.fixture
def start(tmp_path):
    started = []

    def start(script, *names):
        (tmp_path / "program.py").write_text(PROGRAM)
        program = f"{shlex.quote(sys.executable)} -S program.py "
        (tmp_path / "command.sh").write_text(f'{STRICT_SHELL}{program}"$@"')
        script = script.replace("P ", program)
        line = ["bash", "-c", f"{STRICT_SHELL}{script}"]
        child = subprocess.Popen(line, cwd=tmp_path, start_new_session=True)
        started.append(Command(processes.identify(child.pid), child))
        wait_for(lambda: all((tmp_path / f"pid.{name}").is_symlink() for name in names))
        return started[-1], {name: int(os.readlink(tmp_path / f"pid.{name}")) for name in names}

    yield start
    for command in started:
        command.kill()


def in_python(family):
    return Outermost(family, "TERM").due


def in_sh(family):
    constants = f"{warning_constants('TERM')} family='{' '.join(map(str, family))}'"
    script = "\n".join([constants, shell_source("outermost.sh"), LISTING])
    pipe = subprocess.PIPE
    shell = subprocess.Popen(["sh", "-c", script], stdin=pipe, stdout=pipe, text=True, bufsize=1)

    def due():
        shell.stdin.write("\n")
        return list(map(int, shell.stdout.readline().split()))

    return due


@pytest.mark.parametrize("tree", TREES)
def test_the_outermost_handlers_are_warned_and_others_once_those_have_ended(start, tree):
    script, first, after_the_trainer = TREES[tree]
    words = script.replace(";", "").split()
    names = [words[i - 1] for i, word in enumerate(words) if word in ("handles", "plain", "pipes")]
    command, pids = start(script, *names, *(["script"] if "script" in first else []))
    family = processes.family(command.leader)
    rules = [in_python(family), in_sh(family)]

    def named(due):
        return {name for name, pid in pids.items() if pid in due}

    for due in rules:
        assert command.leader["pid"] in (found := due())
        assert named(found) == set(first.split())
        assert due() == []
    os.kill(pids["trainer"], signal.SIGKILL)
    wait_for(lambda: processes.status(pids["trainer"]) is None)
    for due in rules:
        assert named(due()) == set(after_the_trainer.split())


@pytest.mark.parametrize(("signal_to", "survives"), [("outermost", True), ("all", False)])
def test_signal_to_all_reaches_below_a_handler(start, signal_to, survives):
    command, pids = start("P other plain & P trainer handles worker plain", "worker", "other")
    command.warn({"signal": "TERM", "signal_to": signal_to})
    wait_for(lambda: processes.status(pids["other"]) is None)
    wait_for(lambda: bool(processes.status(pids["worker"])) == survives)
