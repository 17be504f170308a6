"""Read a script's #SBATCH lines, and say them as resources."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from expgrid.errors import UserError
from expgrid.quantities import format_memory, parse_duration

T = TypeVar("T")

_LONG_NAMES = {
    "-A": "--account",
    "-a": "--array",
    "-C": "--constraint",
    "-c": "--cpus-per-task",
    "-D": "--chdir",
    "-d": "--dependency",
    "-e": "--error",
    "-G": "--gpus",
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
}
# expgrid names, logs, submits and requeues its jobs itself.
REPLACED = (
    *("--job-name", "--output", "--error", "--open-mode", "--export"),
    *("--requeue", "--no-requeue", "--wait", "--parsable"),
)
_MEMORY_OPTIONS = ("--mem", "--mem-per-cpu", "--mem-per-gpu")
_GPU_OPTIONS = ("--gpus", "--gpus-per-node", "--gpus-per-task")
# Honoured, but not by passing them to sbatch.
_TRANSLATED = (
    *("--time", "--cpus-per-task", "--gres", *_GPU_OPTIONS),
    *("--array", "--chdir", "--signal"),
)
_GPU = re.compile(r"gpu(?::(?!\d+$)([^:,]+))?(?::(\d+))?")
_LARGEST_ARRAY = 100_000


@dataclass(frozen=True)
class Directives:
    path: Path
    values: dict[str, str | None]
    """By option, the last of each."""
    lines: dict[str, int]

    @classmethod
    def read(cls, path: Path, text: str) -> Directives:
        """As sbatch does: up to the first line that is neither blank nor a comment."""
        directives = cls(path, {}, {})
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip() and not line.lstrip().startswith("#"):
                break
            if re.match(r"#SBATCH\s", line):
                directives._add(number, line.removeprefix("#SBATCH"))
        return directives

    def resources(self, given: dict[str, str]) -> dict[str, str]:
        """What the script asks for, under the user's own options."""
        resources = self._gpus()
        if "--time" in self.values and (time := self._parsed("--time", _time)):
            resources["time"] = time
        if "--cpus-per-task" in self.values:
            resources["cpus"] = self._parsed("--cpus-per-task", _count)
        resources |= given
        if (gpus := resources.get("gpus", "1")) == "0":
            resources.pop("gpu_type", None)

        raw = {k: v for k, v in self.values.items() if k not in (*REPLACED, *_TRANSLATED)}
        if gpus == "0":
            raw.pop("--mem-per-gpu", None)
        if gpus == "0" or "cpus" in given:
            raw.pop("--cpus-per-gpu", None)
        shares = ("1", resources.get("cpus") if self._is_one("--ntasks") else None, gpus)
        for option, times in zip(_MEMORY_OPTIONS, shares, strict=True):
            if option in raw and "mem" in given:
                del raw[option]
            elif option in raw and times and (mib := self._parsed(option, _mib) * int(times)):
                resources["mem"] = format_memory(mib)
                del raw[option]
        if others := [request for request in self._gres() if not _GPU.fullmatch(request)]:
            # This --gres replaces expgrid's own, so it must ask for the GPUs as well.
            gpu = ":".join(filter(None, ("gpu", resources.get("gpu_type"), gpus)))
            raw["--gres"] = ",".join(others if gpus == "0" else [gpu, *others])
        if raw:
            resources["sbatch"] = shlex.join(w for item in raw.items() for w in _words(*item))
        return resources

    def array(self) -> list[int]:
        return self._parsed("--array", _indices) if "--array" in self.values else []

    def warning(self) -> tuple[str, str] | None:
        """The signal that the script asks for, and how many seconds before its limit."""
        return self._parsed("--signal", _signal) if "--signal" in self.values else None

    def _gres(self) -> list[str]:
        return [request for request in (self.values.get("--gres") or "").split(",") if request]

    def _gpus(self) -> dict[str, str]:
        requests = self._gres()
        for option, spread_over in (("--gpus", "--nodes"), ("--gpus-per-task", "--ntasks")):
            if option in self.values and not self._is_one(spread_over):
                problem = f"expgrid counts GPUs by node; write {option} as --gpus-per-node"
                raise UserError(f"{self.path}:{self.lines[option]}: {problem}")
        requests += [self._parsed(o, _as_gres) for o in _GPU_OPTIONS if o in self.values]
        for request in reversed(requests):
            if gpu := _GPU.fullmatch(request):
                return {"gpus": gpu[2] or "1"} | ({"gpu_type": gpu[1]} if gpu[1] else {})
        return {}

    def _is_one(self, prefix: str) -> bool:
        return all(value == "1" for key, value in self.values.items() if key.startswith(prefix))

    def _add(self, number: int, text: str) -> None:
        where = f"{self.path}:{number}"
        try:
            words = shlex.split(text, comments=True)
        except ValueError:
            raise UserError(f"{where}: has an unclosed quote; close it") from None
        while words:
            word = words.pop(0)
            if not re.match(r"--?\w", word):
                remedy = "write options like --time=3:00:00, and put # before a comment"
                raise UserError(f'{where}: "{word}" is not an sbatch option; {remedy}')
            option, _, value = word.partition("=") if word[1] == "-" else (word[:2], "", word[2:])
            if word == option and words and not words[0].startswith("-"):
                value = words.pop(0)
            option = _LONG_NAMES.get(option, option)
            self.values[option] = value if value or word.endswith("=") else None
            self.lines[option] = number

    def _parsed(self, option: str, parse: Callable[[str], T]) -> T:
        value = self.values[option] or ""
        try:
            return parse(value)
        except ValueError as example:
            problem = f'{option} cannot be "{value}"; write it like {example}'
            raise UserError(f"{self.path}:{self.lines[option]}: {problem}") from None


def _words(option: str, value: str | None) -> list[str]:
    if value is None:
        return [option]
    return [f"{option}={value}"] if option.startswith("--") else [option, value]


def _as_gres(text: str) -> str:
    if not _GPU.fullmatch(gres := f"gpu:{text}"):
        raise ValueError("2 or v100:2")
    return gres


def _time(text: str) -> str | None:
    """None for no limit. Slurm reads 30 as minutes, and 1:30 as minutes and seconds."""
    if text.lower() in ("unlimited", "infinite", "-1"):
        return None
    if short := re.fullmatch(r"(\d+)(?::(\d+))?", text):
        text = f"{short[1]}m" + (f"{short[2]}s" if short[2] else "")
    try:
        return text if parse_duration(text) else None
    except ValueError:
        raise ValueError("3:00:00 or 0-03:00") from None


def _count(text: str) -> str:
    if not re.fullmatch(r"0*[1-9][0-9]{0,4}", text):
        raise ValueError("4")
    return text


def _mib(text: str) -> int:
    if not (size := re.fullmatch(r"(\d{1,12})(?:([KMGT])B?)?", text.upper())):
        raise ValueError("4000M or 32G")
    return math.ceil(int(size[1]) * (1 << 10 * "KMGT".index(size[2] or "M")) / 1024)


def _indices(text: str) -> list[int]:
    indices: set[int] = set()
    for part in text.partition("%")[0].split(","):
        span = re.fullmatch(r"(\d{1,7})(?:-(\d{1,7})(?::([1-9]\d*))?)?", part)
        found = span and range(int(span[1]), int(span[2] or span[1]) + 1, int(span[3] or 1))
        if not found or len(found) > _LARGEST_ARRAY:
            raise ValueError("0-9 or 1,3,5")
        indices.update(found)
    return sorted(indices)


def _signal(text: str) -> tuple[str, str]:
    found = re.fullmatch(r"(?:[RB]+:)?(?:SIG)?(\w+)(?:@(\d+))?", text.upper())
    names = {"1": "HUP", "2": "INT", "10": "USR1", "12": "USR2", "15": "TERM"}
    if not found or (name := names.get(found[1], found[1])) not in names.values():
        raise ValueError("B:USR1@120, with TERM, INT, HUP, USR1 or USR2")
    return name, found[2] or "60"
