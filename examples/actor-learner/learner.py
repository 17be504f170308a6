"""Q-learning from episodes that agents send over a socket. It learns until it is warned."""

import argparse
import asyncio
import json
import signal
from contextlib import suppress
from pathlib import Path


async def learn(out: Path, rate: float, host: str) -> None:
    checkpoint = out / "table.json"
    state = (
        json.loads(checkpoint.read_text()) if checkpoint.exists() else {"table": {}, "returns": []}
    )
    table: dict[str, list[float]] = state["table"]

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while True:
                writer.write(json.dumps(table).encode() + b"\n")
                episode = json.loads(await reader.readuntil())
                for position, move, reward, following in episode:
                    future = max(table.get(following, [0.0]))
                    values = table.setdefault(position, [0.0] * 4)
                    values[move] += rate * (reward + future - values[move])
                state["returns"].append(sum(step[2] for step in episode))

    warned = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, warned.set)
    server = await asyncio.start_server(serve, host, 0)
    (out / "address").write_text(f"{host} {server.sockets[0].getsockname()[1]}\n")
    await warned.wait()

    partial = checkpoint.with_suffix(".partial")
    partial.write_text(json.dumps(state))
    partial.replace(checkpoint)
    print(f"saved after {len(state['returns'])} episodes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rate", type=float, required=True)
    parser.add_argument("--listen", default="127.0.0.1")
    args = parser.parse_args()
    asyncio.run(learn(args.out, args.rate, args.listen))


if __name__ == "__main__":
    main()
