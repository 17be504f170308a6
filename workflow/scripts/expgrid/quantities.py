"""Durations (seconds) and memory sizes (MiB), as people type and read them."""

from __future__ import annotations

import math
import re

_NUMBER = r"(\d{1,12}(?:\.\d+)?)"
_AMOUNT_OF_TIME = (
    rf"{_NUMBER}\s*(d(?:ays?)?|h(?:rs?|ours?)?|m(?:ins?|inutes?)?|s(?:ecs?|econds?)?)\s*"
)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_MIB = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2}


def parse_duration(text: str) -> float:
    typed = text.strip().lower()
    if re.fullmatch(f"(?:{_AMOUNT_OF_TIME})+", typed):
        return sum(float(n) * _SECONDS[unit[0]] for n, unit in re.findall(_AMOUNT_OF_TIME, typed))
    # Slurm's forms. "30" and "1:30" are left out: Slurm and OAR read them differently.
    if re.fullmatch(r"\d{1,6}:\d\d?:\d\d?", typed):
        typed = f"0-{typed}"
    if clock := re.fullmatch(r"(\d{1,6})-(\d{1,6})(?::(\d\d?)(?::(\d\d?))?)?", typed):
        return sum(int(n) * s for n, s in zip(clock.groups("0"), _SECONDS.values(), strict=True))
    raise ValueError(
        f'"{text}" is not a clear duration; write it like 90s, 45m, 3h, 92:00:00 or 7-0 (7 days)'
    )


def parse_memory(text: str) -> int:
    typed = text.strip().lower()
    if size := re.fullmatch(rf"{_NUMBER}\s*([kmgt])(?:i?b|i)?", typed):
        return math.ceil(float(size[1]) * _MIB[size[2]])
    # A bare number is MiB, as in Slurm, unless it is so small that gigabytes were probably meant.
    if re.fullmatch(r"\d{3,12}", typed) and int(typed) > 256:
        return int(typed)
    raise ValueError(f'"{text}" is not a clear amount of memory; write it like 500M or 32G')


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{round(seconds, 1):g}s"
    hours, rest = divmod(round(seconds), 3600)
    minutes, rest = divmod(rest, 60)
    parts = ((hours, "h"), (minutes, "m"), (0 if hours else rest, "s"))
    return "".join(f"{n}{unit}" for n, unit in parts if n)


def format_memory(mib: int) -> str:
    return f"{mib // 1024}G" if mib and mib % 1024 == 0 else f"{mib}M"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
