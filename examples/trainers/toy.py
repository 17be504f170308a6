"""What the three trainers share: their options, a small regression problem, and their report."""

import argparse
import json
import signal
import time
from pathlib import Path

import torch
from torch.utils.data import TensorDataset

BATCH = 16
LOG_EVERY = 5  # steps


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--pause", type=float, default=0, help="seconds that a step takes")
    return parser.parse_args()


def data() -> TensorDataset:
    inputs = torch.randn(4096, 8, generator=torch.Generator().manual_seed(0))
    return TensorDataset(inputs, inputs.sum(dim=1, keepdim=True))


def outlast_the_warning(_worker: int) -> None:
    """For schedulers that themselves signal every process of a job when they preempt it."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def end_step(step: int, pause: float, *, is_first_rank: bool) -> None:
    if is_first_rank:
        print(f"step {step}")
    time.sleep(pause)


def report(out: Path, model: torch.nn.Module, steps: int, world_size: int) -> None:
    inputs, targets = data().tensors
    loss = torch.nn.functional.mse_loss(model.cpu()(inputs), targets).item()
    metrics = {"loss": loss, "steps": steps, "world_size": world_size}
    (out / "metrics.json").write_text(json.dumps(metrics))
