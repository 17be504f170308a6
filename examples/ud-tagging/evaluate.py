"""Score a trained tagger on a treebank's dev and test splits, and write metrics.json."""

import argparse
import json
import sys
from pathlib import Path

from tagger import MANIFEST, Tagger, accuracy, atomic_write, import_tagger
from treebank import InputError, read_split


def load_tagger(folder: Path) -> Tagger:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder}: no finished model ({MANIFEST} is missing); run train.py first")
    name = json.loads((folder / MANIFEST).read_bytes())["tagger"]
    tagger: Tagger = import_tagger(name).load(folder)
    return tagger


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", type=Path, required=True, help="a folder made by train.py")
    parser.add_argument("--treebank", type=Path, required=True, help="a folder of .conllu files")
    parser.add_argument("--out", type=Path, required=True, help="the folder for metrics.json")
    args = parser.parse_args()

    tagger = load_tagger(args.model)
    metrics = {
        f"{split}_upos": round(accuracy(tagger, read_split(args.treebank, split)), 4)
        for split in ("dev", "test")
    }
    args.out.mkdir(parents=True, exist_ok=True)
    with atomic_write(args.out / "metrics.json") as file:
        file.write(json.dumps(metrics).encode() + b"\n")
    print(json.dumps(metrics))


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(str(error))
