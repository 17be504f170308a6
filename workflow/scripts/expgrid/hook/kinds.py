"""Telling code from data, and one content from another."""

from __future__ import annotations

import hashlib
import os

PYTHON = (".py",)
SHELL = (".sh", ".bash", ".zsh", ".slurm", ".sbatch")
PROGRAMS = (*PYTHON, *SHELL, ".r", ".R", ".jl", ".pl", ".lua", ".js", ".ipynb")
CODE = (*PROGRAMS, ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin", ".jsonnet", ".libsonnet")
"""What people write by hand, and data sets are not made of."""

SMALL_BYTES = 1024**2
_SAMPLES, _SAMPLE_BYTES = 33, 8192


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def is_secret(path: str) -> bool:
    return os.path.basename(path).startswith((".env", ".netrc"))


def examine(path: str) -> tuple[str, bytes | None]:
    """A file's fingerprint, and its content if that is worth keeping for a diff.

    A small file is hashed whole. Of a large one, the size and evenly spread samples are.
    """
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size <= SMALL_BYTES:
            content = file.read()
            return digest_of(content), None if is_secret(path) or b"\0" in content else content
        starts = (n * (size - _SAMPLE_BYTES) // (_SAMPLES - 1) for n in range(_SAMPLES))
        samples = b"".join(os.pread(file.fileno(), _SAMPLE_BYTES, start) for start in starts)
    return f"{size}-{digest_of(samples)[:32]}", None
