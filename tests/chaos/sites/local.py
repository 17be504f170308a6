"""This machine, with two stand-in GPUs."""

import signal

from chaos import witness
from chaos.faults import signal_runner
from harness.gpus import StandInGpus


def set_up(project):
    StandInGpus(project, 2)


def preempt(round_):
    attempt = signal_runner(round_, signal.SIGTERM)
    round_.hurt.add(attempt.id)
    round_.wait_for_end_of(attempt)


def stop_host(round_):
    """A power cut, as far as the project's processes can tell."""
    round_.victim()
    with round_.hurting():
        while everyone := witness.processes(round_.root):
            for process in everyone:
                process.signal()
        round_.launch.kill()


FAULTS = (preempt, stop_host)
SPELLS = ()
