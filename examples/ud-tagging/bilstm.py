"""Train a word and character BiLSTM tagger; SIGTERM saves a checkpoint to resume from."""

import copy
import hashlib
import random
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from bilstm_network import Network, Vocabulary
from tagger import Interrupted, Tagger, accuracy, atomic_write
from treebank import InputError, Sentence

MODEL = "model.pt"
CHECKPOINT = "checkpoint.pt"
LABEL_SMOOTHING = 0.1
MAX_GRADIENT_NORM = 1.0
AVERAGE_DECAY = 0.998


@dataclass(frozen=True)
class Settings:
    epochs: int = 20
    batch_words: int = 200
    hidden: int = 128
    lr: float = 3e-3
    dropout: float = 0.4


@dataclass
class Progress:
    epoch: int = 0  # epochs finished
    batch: int = 0  # batches finished in the current epoch
    steps: int = 0
    best_dev: float = -1.0


class Trainer:
    """All the state of a training run. The model is a moving average of the trained weights."""

    def __init__(self, train: Sequence[Sentence], settings: Settings, seed: int) -> None:
        torch.manual_seed(seed)
        self.train, self.settings, self.seed = train, settings, seed
        network = Network(Vocabulary.of(train), settings.hidden, settings.dropout)
        self.average = copy.deepcopy(network).to(_device())
        self.best = copy.deepcopy(network)
        self.network = network.to(_device())
        self.optimizer = torch.optim.Adam(
            self.network.parameters(), lr=settings.lr, betas=(0.9, 0.99), fused=True
        )
        self.progress = Progress()
        data = hashlib.sha256(repr(train).encode()).hexdigest()
        self.identity = {**asdict(settings), "seed": seed, "training data": data}

    def remaining_batches(self) -> list[list[Sentence]]:
        """The rest of the current epoch, whose order depends only on the seed and its number."""
        shuffler = random.Random(f"{self.seed}/{self.progress.epoch}")
        # Sentences of about the same length go together, which saves padding.
        order = sorted(self.train, key=lambda s: len(s.forms) * shuffler.uniform(0.8, 1.2))
        batches: dict[int, list[Sentence]] = {}
        words = 0
        for sentence in order:
            batches.setdefault(words // self.settings.batch_words, []).append(sentence)
            words += len(sentence.forms)
        return shuffler.sample(list(batches.values()), len(batches))[self.progress.batch :]

    def step(self, sentences: Sequence[Sentence]) -> None:
        vocabulary, device = self.network.vocabulary, self.network.device
        gold = [vocabulary.tags.index(tag) for sentence in sentences for tag in sentence.tags]
        scores = self.network(vocabulary.encode([s.forms for s in sentences], device))
        loss = torch.nn.functional.cross_entropy(
            scores, torch.tensor(gold, device=device), label_smoothing=LABEL_SMOOTHING
        )
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        self.optimizer.step()
        self.progress.batch += 1
        self.progress.steps += 1
        # The average starts with a short memory, so that it forgets the random initial weights.
        decay = min(AVERAGE_DECAY, self.progress.steps / (self.progress.steps + 9))
        with torch.no_grad():
            for mean, new in zip(self.average.parameters(), self.network.parameters(), strict=True):
                mean.lerp_(new, 1 - decay)

    def finish_epoch(self, dev: Sequence[Sentence]) -> float:
        """Keep the model if it is the best on dev so far, and return its accuracy."""
        score = accuracy(self.average, dev)
        if score >= self.progress.best_dev:
            self.progress.best_dev = score
            self.best.load_state_dict(self.average.state_dict())
        self.progress.epoch += 1
        self.progress.batch = 0
        return score

    def save(self, path: Path) -> None:
        state = {
            "identity": self.identity,
            "progress": asdict(self.progress),
            "cpu_rng": torch.get_rng_state(),
            "cuda_rng": torch.cuda.get_rng_state() if torch.cuda.is_available() else None,
            **{name: part.state_dict() for name, part in self._parts().items()},
        }
        with atomic_write(path) as file:
            torch.save(state, file)

    def restore(self, path: Path) -> None:
        state = torch.load(path, map_location="cpu", weights_only=True)
        changed = [key for key, value in self.identity.items() if state["identity"][key] != value]
        if changed:
            raise InputError(
                f"{path}: saved by a run that differs in {', '.join(changed)}; "
                "train in an empty folder"
            )
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.progress = Progress(**state["progress"])
        torch.set_rng_state(state["cpu_rng"])
        if state["cuda_rng"] is not None and torch.cuda.is_available():
            torch.cuda.set_rng_state(state["cuda_rng"])

    def _parts(self) -> dict[str, Network | torch.optim.Optimizer]:
        return {
            "network": self.network,
            "average": self.average,
            "best": self.best,
            "optimizer": self.optimizer,
        }


def fit(
    train: Sequence[Sentence], dev: Sequence[Sentence], settings: Settings, seed: int, folder: Path
) -> None:
    checkpoint = folder / CHECKPOINT
    with _deferred_sigterm() as warned:
        trainer = Trainer(train, settings, seed)
        if checkpoint.exists():
            trainer.restore(checkpoint)
            print(f"resuming after step {trainer.progress.steps}", flush=True)
        print(f"training on {trainer.network.device}", flush=True)
        while trainer.progress.epoch < settings.epochs:
            for batch in trainer.remaining_batches():
                trainer.step(batch)
                if warned():
                    trainer.save(checkpoint)
                    raise Interrupted(f"saved {checkpoint} after step {trainer.progress.steps}")
            score = trainer.finish_epoch(dev)
            trainer.save(checkpoint)  # so that SIGKILL costs one epoch at most
            print(f"epoch {trainer.progress.epoch}: dev {score:.2f}", flush=True)
        model = {
            "vocabulary": asdict(trainer.best.vocabulary),
            "hidden": settings.hidden,
            "weights": trainer.best.state_dict(),
        }
        with atomic_write(folder / MODEL) as file:
            torch.save(model, file)


def load(folder: Path) -> Tagger:
    model = torch.load(folder / MODEL, map_location="cpu", weights_only=True)
    network = Network(Vocabulary(**model["vocabulary"]), model["hidden"])
    network.load_state_dict(model["weights"])
    return network.to(_device())


def _device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def _deferred_sigterm() -> Iterator[Callable[[], bool]]:
    """Note SIGTERM instead of dying, and yield a function that tells whether it came."""
    received: list[int] = []
    previous = signal.signal(signal.SIGTERM, lambda number, _frame: received.append(number))
    try:
        yield lambda: bool(received)
    finally:
        signal.signal(signal.SIGTERM, previous)
