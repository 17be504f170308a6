"""Train a tagger on a treebank's train split, choosing its epoch on dev. Test is never read."""

import argparse
import dataclasses
import json
import math
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from tagger import MANIFEST, Interrupted, atomic_write, import_tagger
from treebank import InputError, read_split

TAGGERS = ("majority", "perceptron", "bilstm")


def parse_settings(name: str, module: ModuleType, words: list[str]) -> Any:
    """Make the tagger's `Settings` from the command line, with one option for each field."""
    parser = argparse.ArgumentParser(prog=f"train.py --tagger {name}", allow_abbrev=False)
    for field in dataclasses.fields(module.Settings):
        parser.add_argument(f"--{field.name}", type=type(field.default), default=field.default)
    values = vars(parser.parse_args(words))
    for key, value in values.items():
        if key == "dropout":
            if not 0 <= value < 1:
                parser.error(f"--dropout must be at least 0 and below 1, not {value}")
        elif not 0 < value < math.inf:
            parser.error(f"--{key} must be positive, not {value}")
    return module.Settings(**values)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Further options, such as --epochs, set the fields of the tagger's Settings.",
        allow_abbrev=False,
    )
    parser.add_argument("--tagger", choices=TAGGERS, required=True)
    parser.add_argument("--treebank", type=Path, required=True, help="a folder of .conllu files")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the model")
    parser.add_argument("--seed", type=int, default=0)
    args, rest = parser.parse_known_args()

    module = import_tagger(args.tagger)
    settings = parse_settings(args.tagger, module, rest)
    train, dev = read_split(args.treebank, "train"), read_split(args.treebank, "dev")
    args.out.mkdir(parents=True, exist_ok=True)
    module.fit(train, dev, settings, args.seed, args.out)
    manifest = {"tagger": args.tagger, "seed": args.seed, **dataclasses.asdict(settings)}
    with atomic_write(args.out / MANIFEST) as file:
        file.write(json.dumps(manifest).encode() + b"\n")


if __name__ == "__main__":
    try:
        main()
    except Interrupted as stop:
        # Exit status 0 without the stage's outputs asks expgrid for another slice.
        print(f"{stop}; the same command continues from there")
    except (InputError, OSError) as error:
        sys.exit(str(error))
