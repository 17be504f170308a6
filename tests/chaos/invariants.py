"""What must hold after a round. Each function returns the breaches, in words."""

import csv
import json
import re
from itertools import pairwise, zip_longest

from chaos import witness

TABLES = ("runs.csv", "summary.csv")
# A table is right to tell of these.
_TRUE_NOTES = (
    r"(; )?\w+: (the disk was full as it ended, so its outputs may be cut short"
    r"|its record was lost; it counts as done|made again after its files were lost)"
)


def different_tables(results, undisturbed):
    return [
        f"{name} has {got}, not {wanted}"
        for name in TABLES
        for got, wanted in zip_longest(_rows(results, name), _rows(undisturbed, name))
        if got != wanted
    ]


def finished_tasks_run_again(attempts, finishers):
    """`finishers` has each task's last attempt at the moment when it was first seen done."""
    last = {attempt.task: attempt.id for attempt in attempts}
    return [
        f"{task} ran after it was done" for task in finishers if last.get(task) != finishers[task]
    ]


def restarts_without_cause(attempts, hurt):
    """Catches work that ended unseen and was not counted, and live work that was not adopted."""
    return [
        f"{one.task} started again, though no fault had touched its attempt {one.id}"
        for one, _ in _successions(attempts)
        if one.id not in hurt
    ]


def lost_checkpoints(attempts):
    return [
        f"{one.task} had saved step {one.last_step}, but went on from {following.first_step}"
        for one, following in _successions(attempts)
        if following.first_step < one.last_step
    ]


def twins(attempts):
    return [f"{task} had two live attempts" for task, _ in _complaints(attempts, "twin")]


def double_bookings(attempts):
    trainers = (attempt for attempt in attempts if attempt.task.startswith("train/"))
    return [
        *(f"{task} was given {gpu}, in use" for task, gpu in _complaints(attempts, "neighbour")),
        *(f"{a.task} asked for one GPU and got {a.gpus}" for a in trainers if len(a.gpus) != 1),
    ]


def leftovers(project):
    found = [f"process {p.pid} is left: {p.line[:200]}" for p in witness.processes(project.root)]
    jobs = project.backend.live_jobs(project)
    return found + ([f"{jobs} jobs or containers are left"] if jobs else [])


def packs_left(root):
    """A pack that has no verdict would count as live for ever."""
    records = root.glob("results/store/.packs/*/record.json")
    states = {path.parent.name: json.loads(path.read_text())["state"] for path in records}
    return [
        *(f"ticket {path.name} is left" for path in witness.tickets(root)),
        *(f"pack {name} is left {s}" for name, s in states.items() if s in ("queued", "running")),
    ]


def unpacked(attempts, hurt):
    """Or a round would prove nothing of packs. One that was hurt may have lost its ancestors."""
    outside = (a for a in attempts if not (a.pack or a.id in hurt or a.task == "prepare/all"))
    return [f"{attempt.task} ran in no pack" for attempt in outside]


def _rows(results, name):
    with (results / "tables" / name).open(newline="") as file:
        return [[re.sub(_TRUE_NOTES, "", cell) for cell in row] for row in csv.reader(file)]


def _successions(attempts):
    by_task = sorted(attempts, key=lambda attempt: attempt.task)
    return [(one, following) for one, following in pairwise(by_task) if one.task == following.task]


def _complaints(attempts, kind):
    return [(a.task, what) for a in attempts for said, what in a.complaints if said == kind]
