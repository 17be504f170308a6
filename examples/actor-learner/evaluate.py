"""Print the learnt table's score, and the agents' mean return at the start and at the end."""

import json
import random
import sys
from pathlib import Path
from statistics import mean

from cliff import play


def main() -> None:
    state = json.loads(Path(sys.argv[1], "table.json").read_text())
    returns = state["returns"]
    metrics = {
        "score": sum(step[2] for step in play(state["table"], random.Random(0), exploration=0)),
        "first_returns": mean(returns[:20]),
        "last_returns": mean(returns[-200:]),
        "episodes": len(returns),
    }
    print(json.dumps(metrics))


if __name__ == "__main__":
    main()
