"""The baseline: each form gets its most frequent tag, an unseen form the most frequent of all."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from tagger import Tagger, atomic_write
from treebank import Sentence

MODEL = "model.json"


@dataclass(frozen=True)
class Settings:
    """There is nothing to set."""


@dataclass(frozen=True)
class Majority:
    by_form: dict[str, str]
    fallback: str

    def tag(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        return [[self.by_form.get(form, self.fallback) for form in forms] for forms in sentences]


def fit(
    train: Sequence[Sentence], dev: Sequence[Sentence], settings: Settings, seed: int, folder: Path
) -> None:
    """Count tags; of equally frequent ones, the first seen wins."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for sentence in train:
        for form, tag in zip(sentence.forms, sentence.tags, strict=True):
            counts[form][tag] += 1
    model = Majority(
        by_form={form: tags.most_common(1)[0][0] for form, tags in counts.items()},
        fallback=Counter(tag for sentence in train for tag in sentence.tags).most_common(1)[0][0],
    )
    with atomic_write(folder / MODEL) as file:
        file.write(json.dumps(asdict(model), ensure_ascii=False).encode())


def load(folder: Path) -> Tagger:
    return Majority(**json.loads((folder / MODEL).read_bytes()))
