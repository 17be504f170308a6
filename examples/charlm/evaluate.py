"""Print a model's bits per character on the dev and test words, as JSON."""

import argparse
import json
from pathlib import Path

import models
import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    args = parser.parse_args()

    model = dict(np.load(args.model))
    metrics = {}
    for split in ("dev", "test"):
        words = models.read_words(args.data / f"{split}.txt")
        contexts, targets = models.examples(words, model["alphabet"])
        metrics[f"{split}_bpc"] = models.bits_per_character(model, contexts, targets)
    print(json.dumps(metrics))


if __name__ == "__main__":
    main()
