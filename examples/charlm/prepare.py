"""Split a language's commonest words, as pyspellchecker lists them, into train, dev and test."""

import argparse
import random
from pathlib import Path

from spellchecker import SpellChecker


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lang", required=True, choices=sorted(SpellChecker.languages()))
    parser.add_argument("--words", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    counts = SpellChecker(language=args.lang).word_frequency.dictionary
    words = sorted(counts, key=lambda word: (-counts[word], word))[: args.words]
    random.Random(0).shuffle(words)
    tenth = len(words) // 10
    splits = {"dev": words[:tenth], "test": words[tenth : 2 * tenth], "train": words[2 * tenth :]}
    for name, split in splits.items():
        (args.out / f"{name}.txt").write_text("\n".join(split) + "\n", encoding="utf-8")
        print(f"{name}: {len(split)} words")


if __name__ == "__main__":
    main()
