"""The order of a round. In each turn two spells begin, and one blow falls while they last."""

import time
from contextlib import ExitStack

from chaos import faults, purges, spells
from chaos.round import TRAINERS

_SPELLS_AT_ONCE = 2
_RELEASING = (faults.kill_controller_while_submitting, purges.purge_a_file)
_RIVALS = {spells.late_at_login, spells.late_on_nodes}  # the disk remembers for one side only


class Deck:
    """No kind comes twice before each has come once."""

    def __init__(self, kinds, dice):
        self._kinds, self._dice, self._left = kinds, dice, []

    def draw(self, count):
        self._left = self._left or self._dice.sample(self._kinds, len(self._kinds))
        drawn, self._left = self._left[:count], self._left[count:]
        if set(drawn) >= _RIVALS:
            self._left.append(drawn.pop())
        return drawn


def play(round_, blows, lasting, count):
    """Yields the name of each fault that has struck, until there are so many."""
    round_.victim()
    while count:
        (blow,) = blows.draw(1)
        if blow in _RELEASING and len(round_.released) > TRAINERS - 2:
            continue  # it might let the last trainer go
        for name in _turn(round_, blow, lasting.draw(min(_SPELLS_AT_ONCE, count - 1))):
            count -= 1
            yield name


def _turn(round_, blow, lasting):
    if round_.dice.random() < 0.7:  # or they strike while no launch runs, or one is starting
        round_.wait_until_under_way()
    with ExitStack() as stack:
        cast = {}
        for kind in lasting:
            round_.note(kind.__name__)
            cast[kind.__name__] = spell = kind(round_)
            stack.callback(spell.lift)
        if round_.dice.random() < 0.4:
            round_.let_one_end()
        round_.pause(1.5)
        round_.note(blow.__name__)
        blow(round_)
        yield blow.__name__

        struck = time.monotonic()

        def is_spent(spell):
            return spell.is_over() if spell.hits() else time.monotonic() > struck + spell.patience

        round_.wait(lambda: all(map(is_spent, cast.values())), "the spells to end")
        for name, spell in cast.items():
            round_.note(f"{name} had {(hits := spell.hits())} hits")
            if hits:
                yield name
