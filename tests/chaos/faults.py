"""The faults that are alike on every back end. Each returns only once it has really struck."""

import os
import shutil
import signal

from chaos import disk, witness
from expgrid.store import processes
from expgrid.store.execution import Execution

BATCH_SYSTEMS = ("slurm", "oar", "custom")


def kill_controller(round_):
    """One in three is killed while it starts."""
    if round_.dice.random() < 1 / 3:
        if round_.is_controlled():
            round_.launch.kill()
        round_.relaunch()
        round_.pause(4)
    round_.relaunch()
    send = round_.dice.choice([os.kill, os.killpg])
    number = round_.dice.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGHUP, signal.SIGTERM])
    round_.note(f"  {send.__name__} {number.name}")
    send(round_.launch.process.pid, number)
    round_.wait(lambda: not round_.is_controlled(), "the launch to die", relaunching=False)


def kill_controller_while_submitting(round_):
    """A trainer is let go, so that there is something to submit."""
    trace, task = round_.root / "trace", round_.victim()[0].task
    patience = round_.dice.choice([0, 30]) if round_.project.backend.name in BATCH_SYSTEMS else 0
    round_.project.write("trace/arming", str(patience))
    (trace / "arming").rename(trace / "armed")
    round_.release(task)

    def has_sprung():
        has_failed = round_.project.record(task)["state"] == "failed"
        if has_failed and round_.is_controlled() and " to run" in round_.launch.text:
            round_.launch.kill()  # only the next launch will submit it
        return (trace / "sprung").exists()

    round_.wait(has_sprung, "a submission")
    round_.wait(lambda: not round_.is_controlled(), "the trap", relaunching=False)
    (trace / "sprung").unlink()


def kill_task(round_):
    attempt, process = round_.victim()
    round_.note(f"  {attempt.task}")
    round_.hurt.add(attempt.id)
    process.signal()
    round_.wait_for_end_of(attempt)


def _is_running(identity):
    """Whichever kernel it believes that it is on."""
    return (found := processes.status(identity["pid"])) and found.born == identity["born"]


def signal_runner(round_, number):
    """Returns the attempt that it was watching."""

    def attended():
        attempt, _ = round_.victim()
        folder = (round_.root / "results" / attempt.task).resolve()
        runner = Execution(str(folder)).lease().holder().process
        is_runner = runner and runner["pid"] != round_.launch.process.pid
        return is_runner and _is_running(runner) and (attempt, runner)

    attempt, runner = round_.wait(attended, "a runner")
    round_.note(f"  {attempt.task}")
    os.kill(runner["pid"], number)
    return attempt


def kill_runner(round_):
    attempt = signal_runner(round_, signal.SIGKILL)
    if round_.project.backend.name in BATCH_SYSTEMS:  # elsewhere the command must be adopted
        round_.hurt.add(attempt.id)


def fill_disk(round_):
    round_.victim()
    with round_.hurting(), disk.filled(round_.root):
        if round_.dice.random() < 0.5:
            round_.relaunch()
        round_.let_one_end()
        round_.pause(5)


def delete_dot_snakemake(round_):
    if round_.is_controlled() and not (round_.root / ".snakemake").exists():
        round_.launch.kill()  # it has lost the folder already, and will not make another
    round_.wait((round_.root / ".snakemake").exists, ".snakemake")
    shutil.rmtree(round_.root / ".snakemake", ignore_errors=True)  # a launch may be writing there


def reload_an_edit(round_):
    """Half of the runs leave the grid, and come back."""

    def reload_with(old, new):
        round_.project.edit(f"replicas: {old}\nexp", f"replicas: {new}\nexp")
        round_.wait(lambda: round_.project.expgrid("reload", code=None).code == 0, "a reload")

    round_.wait_until_under_way()
    earlier = len(witness.attempts(round_.root))
    reload_with(4, 2)
    # One that begins just as its job is withdrawn is stopped.
    begun = witness.attempts(round_.root)[earlier:]
    round_.hurt.update(attempt.id for attempt in begun if attempt.task[-2:] in (".2", ".3"))
    round_.let_one_end()
    round_.pause(2)
    reload_with(2, 4)


def outage(round_):
    """What happens while a server is away: perhaps a new launch, which cannot ask it anything."""
    if round_.dice.random() < 0.5:
        round_.launch.kill()
        round_.relaunch()
    round_.pause(8)


COMMON = (
    kill_controller,
    kill_controller_while_submitting,
    kill_task,
    kill_runner,
    delete_dot_snakemake,
    reload_an_edit,
)
