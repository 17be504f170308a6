"""Read sbatch's options, in any of their spellings, and tell what shape of job they ask for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

Options = Mapping[str, str | None]

RANKS = (
    *("--ntasks", "--ntasks-per-node", "--ntasks-per-gpu"),
    *("--ntasks-per-socket", "--ntasks-per-core"),
)
GPUS = ("--gpus", "--gpus-per-node", "--gpus-per-task", "--gpus-per-socket")
MEMORY = ("--mem", "--mem-per-cpu", "--mem-per-gpu")

_ALIASES = {
    "-A": "--account",
    "-a": "--array",
    "-C": "--constraint",
    "-c": "--cpus-per-task",
    "-D": "--chdir",
    "-d": "--dependency",
    "-e": "--error",
    "-F": "--nodefile",
    "-G": "--gpus",
    "-i": "--input",
    "-J": "--job-name",
    "-N": "--nodes",
    "-n": "--ntasks",
    "-o": "--output",
    "-p": "--partition",
    "-q": "--qos",
    "-t": "--time",
    "-W": "--wait",
    "-w": "--nodelist",
    "-x": "--exclude",
    "--tasks": "--ntasks",
    "--tasks-per-node": "--ntasks-per-node",
    "--workdir": "--chdir",
}
_NAMES = {
    *(*_ALIASES, *_ALIASES.values(), *RANKS, *GPUS, *MEMORY),
    *("--cpus-per-gpu", "--exclusive", "--export", "--gres", "--signal"),
}


def pairs(words: Iterable[str]) -> Iterator[tuple[str, str | None]]:
    """Each option by its long name, with its value. A stray word comes as it is."""
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if not is_option(word):
            yield word, None
            continue
        name, _, value = word.partition("=") if word[1] == "-" else (word[:2], "", word[2:])
        if word == name and rest and not rest[0].startswith("-"):
            value = rest.pop(0)
        yield _long_name(name), value if value or word.endswith("=") else None


def is_option(word: str) -> bool:
    return bool(re.match(r"--?\w", word))


def words(options: Options) -> Iterator[str]:
    for name, value in options.items():
        if value is None:
            yield name
        else:
            yield from [f"{name}={value}"] if name.startswith("--") else [name, value]


def spreading(options: Options) -> list[str]:
    """The options that ask for more than one rank, or more than one node."""
    counts = ("--nodes", "--ntasks", "--ntasks-per-node")
    found = [name for name in counts if options.get(name, "1") not in ("1", "1-1")]
    found += [name for name in ("--ntasks-per-gpu", "--nodefile") if name in options]
    if "--nodes" not in options and re.search(r",|\[\d+-", options.get("--nodelist") or ""):
        found.append("--nodelist")
    return found


def _long_name(name: str) -> str:
    """sbatch also takes any beginning that only one name has."""
    if name not in _NAMES and len(fits := [n for n in _NAMES if n.startswith(name)]) == 1:
        name = fits[0]
    return _ALIASES.get(name, name)
