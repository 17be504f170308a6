"""What all taggers share.

A tagger is a module named after it that defines:

    Settings                                            a dataclass; its fields are the options
    fit(train, dev, settings, seed, folder) -> None     train, and save the model in `folder`
    load(folder) -> Tagger
"""

import importlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import BinaryIO, Protocol

from treebank import InputError, Sentence

# Names the tagger of a model folder. It is written last, so it also marks the model as finished.
MANIFEST = "tagger.json"


class Tagger(Protocol):
    def tag(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        """Return one tag for each form of each sentence."""
        ...


class Interrupted(Exception):
    """Training stopped early and saved a checkpoint; the same command continues it."""


def import_tagger(name: str) -> ModuleType:
    """Import only the chosen tagger, so that the others run without PyTorch."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name not in ("numpy", "torch"):
            raise
        raise InputError(
            f"the {name} tagger needs {error.name}; install it with: pip install {error.name}"
        ) from None


def accuracy(tagger: Tagger, gold: Sequence[Sentence]) -> float:
    """The percentage of words, punctuation included, that get their gold tag."""
    predicted = tagger.tag([sentence.forms for sentence in gold])
    hits = [
        guess == tag
        for guesses, sentence in zip(predicted, gold, strict=True)
        for guess, tag in zip(guesses, sentence.tags, strict=True)
    ]
    return 100 * sum(hits) / len(hits)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Replace `path` in one step, so that a kill leaves either the old file or the new one."""
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
