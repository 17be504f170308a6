"""Play episodes with the learner's latest table, and send it each one, until stopped."""

import argparse
import json
import random
import socket
from pathlib import Path

from cliff import play


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", type=Path)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--copy", type=int, required=True)
    args = parser.parse_args()

    rng = random.Random(f"{args.seed}/{args.copy}")
    host, port = args.address.read_text().split()
    with socket.create_connection((host, int(port))) as link, link.makefile("rwb") as stream:
        for table in stream:
            stream.write(json.dumps(play(json.loads(table), rng, exploration=0.1)).encode() + b"\n")
            stream.flush()


if __name__ == "__main__":
    main()
