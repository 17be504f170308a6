"""Compute and score of a full sweep, of `tune`, and of `tune` with halving, on the treebank study.

    python benchmarks/search.py FOLDER_OF_TREEBANKS [--languages NAME...] [--cores N]

docs/search.md has the figures.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

import expgrid

STUDY = Path(__file__).parents[1] / "examples/ud-tagging"
LANGUAGES = ["UD_Marathi-UFAL", "UD_Telugu-MTG"]
REPLICAS, EPOCHS = 5, 10
SPACE = {"margin": [2, 10, 60, 300], "dropout": [0, 0.3, 0.6]}
TUNE = {"space": SPACE, "metric": "max:eval.dev_upos", "per": ["lang"]}
HALVING = {"param": "epochs", "values": [1, 3, EPOCHS], "keep": "1/3"}
METHODS = {
    "full sweep": {"sweep": SPACE},
    "tune": {"tune": TUNE},
    "tune with halving": {"tune": TUNE | {"halving": HALVING}},
}


def grid_for(method, languages):
    """The study's own stages, each of which also notes the CPU time of its command."""
    grid = yaml.safe_load((STUDY / "config.yaml").read_text())
    del grid["overrides"]
    for stage in grid["stages"].values():
        stage["command"] += "\ntimes > {dir}/cpu"
    experiment = {"params": {"tagger": "perceptron", "epochs": EPOCHS}, **method}
    design = {"axes": {"lang": languages}, "replicas": REPLICAS}
    return grid | design | {"experiments": {"perceptron": experiment}}


def run(folder, method, arguments):
    """In a project of its own, so that no method finds another's results."""
    subprocess.run(["expgrid", "init", folder], check=True, capture_output=True)
    shutil.copytree(STUDY, folder / "examples/ud-tagging")
    (folder / "data").mkdir()
    (folder / "data/ud").symlink_to(arguments.treebanks.resolve())
    (folder / "config/config.yaml").write_text(
        yaml.safe_dump(grid_for(method, arguments.languages))
    )
    subprocess.run(["snakemake", "--quiet", "--cores", arguments.cores], cwd=folder, check=True)
    return expgrid.load(folder)


def cpu_seconds(results):
    texts = (Path(folder, "cpu").read_text() for folder in results.tasks.folder.unique())
    times = (pair for text in texts for pair in re.findall(r"(\d+)m([\d.]+)s", text))
    return sum(60 * int(minutes) + float(seconds) for minutes, seconds in times)


def epochs(results):
    trials = results.trials
    return results.runs.epochs.sum() + sum(trials.get("epochs", [EPOCHS] * len(trials)))


def scores(results):
    """For each language, of the variant with the best mean on dev: a search has only one."""
    for language, runs in results.runs.groupby("lang"):
        best = runs[runs.variant == runs.groupby("variant").dev_upos.mean().idxmax()]
        values = ", ".join(f"{key} {best[key].iloc[0]:g}" for key in SPACE)
        yield f"{language}: {best.test_upos.mean():.2f} ± {best.test_upos.std():.2f} ({values})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("treebanks", type=Path)
    parser.add_argument("--languages", nargs="+", default=LANGUAGES)
    parser.add_argument("--cores", default="2")
    arguments, first = parser.parse_args(), None
    for name, method in METHODS.items():
        with tempfile.TemporaryDirectory() as folder:
            results = run(Path(folder, "project"), method, arguments)
            seconds, trained = cpu_seconds(results), epochs(results)
            first = first or (seconds, trained)
            print(f"{name}: {seconds:.0f} CPU-seconds ({seconds / first[0]:.0%}), ", end="")
            print(f"{trained:,} epochs ({trained / first[1]:.0%})")
            print(*(f"  {line}" for line in scores(results)), sep="\n", flush=True)


if __name__ == "__main__":
    main()
