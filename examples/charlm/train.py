"""Train a character model. Stopped and started again, it gives the model of an unbroken run."""

import argparse
import signal
import threading
from pathlib import Path

import models
import numpy as np
from models import Array, Arrays

BATCH = 128


def save(path: Path, arrays: Arrays) -> None:
    """Write, then rename: a kill at any moment leaves a whole file."""
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
    partial.replace(path)


def adam_step(state: Arrays, gradients: Arrays, lr: float) -> None:
    step = int(state["step"]) + 1
    for name, gradient in gradients.items():
        mean = state[f"mean.{name}"] = 0.9 * state.get(f"mean.{name}", 0) + 0.1 * gradient
        square = state[f"square.{name}"] = (
            0.99 * state.get(f"square.{name}", 0) + 0.01 * gradient**2
        )
        state[name] -= lr * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
    state["step"] = np.array(step)


def train_mlp(args: argparse.Namespace, contexts: Array, targets: Array, size: int) -> Arrays:
    warned = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: warned.set())  # expgrid's warning: time is nearly up

    weights = models.new_mlp(size, args.hidden, np.random.default_rng(args.seed))
    state = {**weights, "step": np.array(0)}
    checkpoint = args.out / "checkpoint.npz"
    if checkpoint.exists():
        state = dict(np.load(checkpoint))
        print(f"resuming at step {state['step']}")

    batches = len(targets) // BATCH
    for epoch in range(int(state["step"]) // batches, args.epochs):
        order = np.random.default_rng([args.seed, epoch]).permutation(len(targets))
        for batch in range(int(state["step"]) % batches, batches):
            rows = order[batch * BATCH : (batch + 1) * BATCH]
            lr = args.lr * (1 - int(state["step"]) / (args.epochs * batches))
            adam_step(state, models.mlp_gradients(state, contexts[rows], targets[rows]), lr)
            if warned.is_set():
                save(checkpoint, state)
                raise SystemExit(f"saved at step {state['step']}")
        save(checkpoint, state)
        bits = models.bits_per_character(state, contexts[order[:5000]], targets[order[:5000]])
        print(f"epoch {epoch + 1}: {bits:.3f} bits per character")
    return {name: state[name] for name in weights}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--model", choices=["bigram", "mlp"], required=True)
    parser.add_argument("--hidden", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--lr", type=float, default=3e-3)
    args = parser.parse_args()

    words = models.read_words(args.data / "train.txt")
    alphabet = models.alphabet_of(words)
    contexts, targets = models.examples(words, alphabet)
    if args.model == "bigram":
        model = models.fit_bigram(contexts, targets, len(alphabet))
    else:
        model = train_mlp(args, contexts, targets, len(alphabet))
    save(args.out / "model.npz", {**model, "alphabet": alphabet})


if __name__ == "__main__":
    main()
