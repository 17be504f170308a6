"""Faults of the disk, the clocks and the nodes. They last a while, and others strike meanwhile."""

from collections.abc import Callable
from typing import NamedTuple

from chaos import witness
from chaos.below.layer import Call, Side
from chaos.faults import BATCH_SYSTEMS

FILE_DELAY_SECONDS = 8
_LATEST_SECONDS = 6
_BOTH = Side.LOGIN | Side.NODES
_SHARED = "/@(store|.expgrid/queues)/*"
_TARGETS = ("*", "*", _SHARED, "*/record.json", "*.json", "*.lease.*")


class Spell(NamedTuple):
    hits: Callable[[], int]
    """How often a process of the project has met it. With none, it is not counted."""
    is_over: Callable[[], bool] = lambda: True
    lift: Callable[[], None] = lambda: None
    patience: float = 3
    """How long after the turn's blow its first hit is waited for."""


def _has_runners_on_nodes(round_):
    return round_.project.backend.name in BATCH_SYSTEMS


def _sides(round_):
    return round_.dice.choice([*Side, _BOTH]) if _has_runners_on_nodes(round_) else _BOTH


def _on_disk(round_, kind, sides, longest, **aim):
    below, seconds = round_.below, round(round_.dice.uniform(longest / 4, longest), 1)
    round_.note(f"  {sides.name} {seconds}s {aim or ''}")
    below.arm(kind, sides, seconds, **aim)
    return Spell(
        hits=lambda: below.progress(kind)[0],
        is_over=lambda: below.progress(kind)[1],
        lift=lambda: below.disarm(kind),
    )


def _late(round_, side):
    spell = _on_disk(round_, "late", side, _LATEST_SECONDS, glob=_SHARED)
    round_.let_one_end()
    return spell._replace(patience=6)


def late_at_login(round_):
    return _late(round_, Side.LOGIN)


def late_on_nodes(round_):
    return _late(round_, Side.NODES)


def stale_size(round_):
    """A pool's hosts read only what they have written themselves."""
    sides = Side.LOGIN if round_.project.backend.name == "pool" else _sides(round_)
    return _on_disk(round_, "stale_size", sides, 3, glob=_SHARED)


def stale_handle(round_):
    aim = {"calls": Call.LOOK | Call.READ, "glob": round_.dice.choice(_TARGETS)}
    return _on_disk(round_, "stale_handle", _sides(round_), 3, **aim)


def io_error(round_):
    calls = round_.dice.choice([Call.READ, Call.WRITE, Call.ANY])
    aim = {"calls": calls, "glob": round_.dice.choice(_TARGETS)}
    return _on_disk(round_, "io_error", _sides(round_), 3, **aim)


def lose_mount(round_):
    return _on_disk(round_, "absent", _sides(round_), 7)


def skew_clock(round_):
    """It stays wrong until it is next set. The disk's clock is right."""
    side = round_.dice.choice(list(Side)) if _has_runners_on_nodes(round_) else Side.LOGIN
    seconds = round_.dice.choice([-1, 1]) * round_.dice.choice([30, 120, 900])
    if round_.is_packed and side == Side.NODES:  # ahead, they would find so short a job over
        seconds = -abs(seconds)
    round_.note(f"  {side.name} {seconds:+}s")
    round_.below.set_clock(side, seconds)
    return Spell(hits=lambda: round_.below.wrong_readings(side))


def break_node(round_):
    """Its commands die, and for a while each new one fails at once. Only those are hits."""
    host, earlier = round_.victim()[0].host, len(witness.journal(round_.root))
    round_.note(f"  {host}")
    round_.fail_new_commands(host, round_.dice.uniform(10, 20))
    for attempt, process in witness.live(round_.root):
        if attempt.host == host:
            round_.hurt.add(attempt.id)
            process.signal()

    def hits():
        return sum(
            e["event"] == "refused" and e["host"] == host
            for e in witness.journal(round_.root)[earlier:]
        )

    return Spell(hits, patience=10)


COMMON = (stale_size, stale_handle, io_error, lose_mount, skew_clock)
