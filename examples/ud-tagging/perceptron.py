"""An averaged structured perceptron with Viterbi decoding over tag pairs."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from perceptron_features import Lexicon, features, training_features
from tagger import Tagger, accuracy, atomic_write
from treebank import Sentence

MODEL = "model.npz"

Weights = NDArray[np.float32]
Indices = NDArray[np.int32]


@dataclass(frozen=True)
class Settings:
    epochs: int = 10
    margin: float = 60.0  # in training, the gold tag must win by this much
    dropout: float = 0.3  # the share of features hidden in training


@dataclass(frozen=True)
class Perceptron:
    """`weights` has a column per tag; a row per previous tag, then a row per feature."""

    tags: list[str]
    lexicon: Lexicon
    rows: dict[str, int]
    weights: Weights

    def tag(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        tagged = []
        for forms in sentences:
            words = features(forms, self.lexicon)
            rows = np.array([[self.rows.get(name, -1) for name in word] for word in words])
            scores = _scores(self.weights, rows, rows >= 0)
            path = viterbi(scores, self.weights[: len(self.tags)])
            tagged.append([self.tags[index] for index in path])
        return tagged


def _scores(weights: Weights, rows: Indices, active: NDArray[np.bool_]) -> Weights:
    """For each word and tag, the sum of the weights of the active features."""
    scores: Weights = np.einsum("wf,wft->wt", active.astype(np.float32), weights[rows])
    return scores


def viterbi(scores: Weights, transitions: Weights) -> Indices:
    """The best tag sequence under `scores[word, tag]` and `transitions[previous, tag]`."""
    best = scores.copy()
    for word in range(1, len(best)):
        best[word] += (best[word - 1, :, None] + transitions).max(axis=0)
    path = [best[-1].argmax()]
    for row in best[-2::-1]:
        path.append((row + transitions[:, path[-1]]).argmax())
    return np.array(path[::-1], dtype=np.int32)


class Learner:
    """Perceptron weights, with the sums from which their average over all steps follows."""

    def __init__(self, rows: int, tags: int, settings: Settings) -> None:
        self.settings = settings
        self.weights = np.zeros((rows, tags), dtype=np.float32)
        self.timed_updates = np.zeros((rows, tags), dtype=np.float32)
        self.steps = 0

    def learn(self, rows: Indices, gold: Indices, random: np.random.Generator) -> None:
        active = random.random(rows.shape) >= self.settings.dropout
        scores = _scores(self.weights, rows, active)
        scores[np.arange(len(gold)), gold] -= self.settings.margin
        guess = viterbi(scores, self.weights[: self.weights.shape[1]])
        wrong = guess != gold
        if wrong.any():
            words, columns = np.nonzero(active & wrong[:, None])
            for path, change in ((gold, 1), (guess, -1)):
                cells = np.r_[rows[words, columns], path[:-1]], np.r_[path[words], path[1:]]
                np.add.at(self.weights, cells, np.float32(change))
                np.add.at(self.timed_updates, cells, np.float32(change * self.steps))
        self.steps += 1

    def average(self) -> Weights:
        return self.weights - self.timed_updates / np.float32(self.steps)


def fit(
    train: Sequence[Sentence], dev: Sequence[Sentence], settings: Settings, seed: int, folder: Path
) -> None:
    tags = sorted({tag for sentence in train for tag in sentence.tags})
    rows = {f"after\t{tag}": row for row, tag in enumerate(tags)}
    inputs = [
        np.array([[rows.setdefault(name, len(rows)) for name in word] for word in words], np.int32)
        for words in training_features(train)
    ]
    gold = [np.array([tags.index(tag) for tag in s.tags], np.int32) for s in train]
    lexicon = Lexicon.of(train)
    learner = Learner(len(rows), len(tags), settings)
    random = np.random.default_rng(seed)
    best_dev = -1.0
    for epoch in range(1, settings.epochs + 1):
        for index in random.permutation(len(train)):
            learner.learn(inputs[index], gold[index], random)
        model = Perceptron(tags, lexicon, rows, learner.average())
        score = accuracy(model, dev)
        print(f"epoch {epoch}: dev {score:.2f}", flush=True)
        if score >= best_dev:
            best, best_dev = model, score
    _save(best, folder / MODEL)


def _save(model: Perceptron, path: Path) -> None:
    """Leave out the features that were never updated; on a large treebank, most of them."""
    keep = np.any(model.weights, axis=1)
    keep[: len(model.tags)] = True
    names = [name for name, row in model.rows.items() if keep[row]]
    header = json.dumps({"tags": model.tags, "lexicon": asdict(model.lexicon), "rows": names})
    with atomic_write(path) as file:
        np.savez_compressed(
            file, header=np.frombuffer(header.encode(), np.uint8), weights=model.weights[keep]
        )


def load(folder: Path) -> Tagger:
    with np.load(folder / MODEL) as saved:
        header = json.loads(saved["header"].tobytes())
        rows = {name: row for row, name in enumerate(header["rows"])}
        return Perceptron(header["tags"], Lexicon(**header["lexicon"]), rows, saved["weights"])
