"""Two models of a word's next character. A model is a dict of arrays, so np.savez stores it."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]

BOUNDARY, UNKNOWN = 0, 1
CONTEXT = 4
EMBEDDING = 16


def read_words(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines()


def alphabet_of(words: list[str]) -> Array:
    return np.array(["<boundary>", "<unknown>", *sorted(set("".join(words)))])


def examples(words: list[str], alphabet: Array) -> tuple[Array, Array]:
    """Each character and each word's end, with the characters before it."""
    index = {character: i for i, character in enumerate(alphabet)}
    windows = []
    for word in words:
        ids = [BOUNDARY] * CONTEXT + [index.get(c, UNKNOWN) for c in word] + [BOUNDARY]
        windows += [ids[i : i + CONTEXT + 1] for i in range(len(word) + 1)]
    table = np.array(windows)
    return table[:, :-1], table[:, -1]


def fit_bigram(contexts: Array, targets: Array, size: int) -> Arrays:
    counts = np.full((size, size), 0.1)
    np.add.at(counts, (contexts[:, -1], targets), 1)
    return {"bigram": np.log(counts)}


def new_mlp(size: int, hidden: int, rng: np.random.Generator) -> Arrays:
    width = CONTEXT * EMBEDDING
    weights = {
        "embedding": rng.normal(size=(size, EMBEDDING)),
        "w1": rng.normal(scale=width**-0.5, size=(width, hidden)),
        "b1": np.zeros(hidden),
        "w2": rng.normal(scale=0.01, size=(hidden, size)),
        "b2": np.zeros(size),
    }
    return {name: array.astype(np.float32) for name, array in weights.items()}


def mlp_gradients(model: Arrays, contexts: Array, targets: Array) -> Arrays:
    """Of the mean cross-entropy."""
    inputs, hidden, logits = _mlp_layers(model, contexts)
    d_logits = np.exp(_log_softmax(logits))
    d_logits[np.arange(len(targets)), targets] -= 1
    d_logits /= len(targets)
    d_hidden = d_logits @ model["w2"].T * (1 - hidden**2)
    d_inputs = (d_hidden @ model["w1"].T).reshape(-1, EMBEDDING)
    one_hot = np.eye(len(model["embedding"]), dtype=np.float32)[contexts.ravel()]
    return {
        "embedding": one_hot.T @ d_inputs,
        "w1": inputs.T @ d_hidden,
        "b1": d_hidden.sum(axis=0),
        "w2": hidden.T @ d_logits,
        "b2": d_logits.sum(axis=0),
    }


def bits_per_character(model: Arrays, contexts: Array, targets: Array) -> float:
    is_bigram = "bigram" in model
    logits = model["bigram"][contexts[:, -1]] if is_bigram else _mlp_layers(model, contexts)[-1]
    return float(-_log_softmax(logits)[np.arange(len(targets)), targets].mean() / np.log(2))


def _mlp_layers(model: Arrays, contexts: Array) -> tuple[Array, Array, Array]:
    inputs = model["embedding"][contexts].reshape(len(contexts), -1)
    hidden = np.tanh(inputs @ model["w1"] + model["b1"])
    return inputs, hidden, hidden @ model["w2"] + model["b2"]


def _log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))
