"""Cliff walking: cross a grid to the far corner without stepping off the edge between them."""

import random

WIDTH, HEIGHT = 12, 4
MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))
LONGEST_EPISODE = 100

Table = dict[str, list[float]]
"""For each position seen, the value of each move."""
Step = tuple[str, int, int, str | None]
"""Position, move, reward, and the next position unless the goal was reached."""


def play(table: Table, rng: random.Random, exploration: float) -> list[Step]:
    """One episode. The best possible sum of rewards is -13."""
    x = y = 0
    steps: list[Step] = []
    while len(steps) < LONGEST_EPISODE:
        position = f"{x},{y}"
        values = table.get(position, [0.0] * len(MOVES))
        move = values.index(max(values))
        if rng.random() < exploration:
            move = rng.randrange(len(MOVES))
        x = min(max(x + MOVES[move][0], 0), WIDTH - 1)
        y = min(max(y + MOVES[move][1], 0), HEIGHT - 1)
        if (x, y) == (WIDTH - 1, 0):
            return [*steps, (position, move, -1, None)]
        has_fallen = y == 0 and x > 0
        x = 0 if has_fallen else x
        steps.append((position, move, -100 if has_fallen else -1, f"{x},{y}"))
    return steps
