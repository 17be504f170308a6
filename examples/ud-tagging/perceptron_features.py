"""The perceptron's features. They know Unicode categories, and nothing about any language."""

import itertools
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from treebank import Sentence

FOLDS = 10
MAX_PREFIX = 5
MAX_SUFFIX = 7
MIN_STEM = 3
MIN_TAG_SHARE = 0.05
UNSEEN = "?"
EDGE = ""  # beyond the sentence; no form is empty


@dataclass(frozen=True)
class Lexicon:
    """The tags that training gave to each lower-cased word and ending, most frequent first."""

    words: dict[str, str]
    endings: dict[str, str]

    @classmethod
    def of(cls, sentences: Iterable[Sentence]) -> "Lexicon":
        words: defaultdict[str, Counter[str]] = defaultdict(Counter)
        pairs = Counter(pair for s in sentences for pair in zip(s.forms, s.tags, strict=True))
        for (form, tag), count in pairs.items():
            words[form.lower()][tag] += count
        endings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for word, tags in words.items():
            for ending in _endings(word):
                endings[ending].update(tags.keys())
        return cls(
            words={word: _usual_tags(tags) for word, tags in words.items()},
            endings={
                e: tags.most_common(1)[0][0] for e, tags in endings.items() if tags.total() > 2
            },
        )

    def tags(self, word: str) -> str:
        """The word's tags, or for an unseen word a guess from its longest known ending."""
        if word in self.words:
            return self.words[word]
        return UNSEEN + next((self.endings[e] for e in _endings(word) if e in self.endings), "")

    def stem(self, word: str) -> tuple[str, str]:
        """The tags of the longest other known word that starts this one, and what follows it."""
        for cut in range(len(word) - 1, MIN_STEM - 1, -1):
            if word[:cut] in self.words:
                return self.words[word[:cut]].split()[0], word[cut:]
        return UNSEEN, ""


def _endings(word: str) -> list[str]:
    return [word[-size:] for size in range(min(len(word), MAX_SUFFIX), 0, -1)]


def _usual_tags(tags: Counter[str]) -> str:
    """Leave out stray tags, which the frequent words of a large treebank all collect."""
    (first, most), *others = tags.most_common()
    return " ".join([first, *sorted(tag for tag, n in others if n >= MIN_TAG_SHARE * most)])


def _shape(form: str) -> str:
    """`Mc-12` gives `LuLlPdNd`: the Unicode categories, with runs collapsed."""
    categories = ("Lo" if c[0] == "M" else c for c in map(unicodedata.category, form))
    return "".join(category for category, _ in itertools.groupby(categories))


def features(forms: Sequence[str], lexicon: Lexicon) -> list[list[str]]:
    """The features of each word of a sentence. Every word has the same number."""
    edge = [EDGE, EDGE]
    lowered = [form.lower() for form in forms]
    words = edge + lowered + edge
    tags = edge + [lexicon.tags(word) for word in lowered] + edge
    shapes = edge + [_shape(form) for form in forms] + edge
    rows = []
    for i, form in enumerate(forms, start=len(edge)):
        word = words[i]
        stem_tag, rest = lexicon.stem(word)
        values = [
            "bias",
            form,
            word,
            str(min(len(word), 10)),
            *(word[:size] for size in range(1, MAX_PREFIX + 1)),
            *(word[-size:] for size in range(1, MAX_SUFFIX + 1)),
            stem_tag,
            f"{stem_tag}\t{rest}",
            f"{stem_tag}\t{word[-2:]}",
            *shapes[i - 1 : i + 2],
            f"{shapes[i]}\t{i == len(edge)}\t{word in lexicon.words}",
            *words[i - 2 : i],
            *words[i + 1 : i + 3],
            *(words[j][-size:] for j in (i - 1, i + 1) for size in (2, 3)),
            f"{words[i - 1]}\t{word}",
            f"{word}\t{words[i + 1]}",
            *tags[i - 2 : i + 3],
            f"{tags[i - 1]}\t{tags[i]}",
            f"{tags[i]}\t{tags[i + 1]}",
            f"{tags[i - 1]}\t{tags[i + 1]}",
            f"{tags[i + 1]}\t{tags[i + 2]}",
            f"{tags[i - 1]}\t{word}",
            f"{word}\t{tags[i + 1]}",
            f"{words[i - 1]}\t{tags[i]}",
            f"{tags[i]}\t{words[i + 1]}",
        ]
        rows.append([f"{template}\t{value}" for template, value in enumerate(values)])
    return rows


def training_features(sentences: Sequence[Sentence]) -> Iterator[list[list[str]]]:
    """The features of each training sentence, with a lexicon made from the other folds.

    A lexicon that had seen the sentence would always hold the right tag, and the perceptron would
    learn to trust it far more than it deserves on new text.
    """
    bounds = [len(sentences) * fold // FOLDS for fold in range(FOLDS + 1)]
    for start, stop in itertools.pairwise(bounds):
        lexicon = Lexicon.of([*sentences[:start], *sentences[stop:]])
        for sentence in sentences[start:stop]:
            yield features(sentence.forms, lexicon)
