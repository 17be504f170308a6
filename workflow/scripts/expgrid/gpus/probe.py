"""Read nvidia-smi's CSV queries, from this host or another."""

from __future__ import annotations

import os
import pwd
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

_FORMAT = "--format=csv,noheader,nounits"
# Names come last, because they may hold commas and nothing is quoted.
GPU_QUERY = ("nvidia-smi", "--query-gpu=index,uuid,memory.total,memory.used,name", _FORMAT)
PROCESS_QUERY = (
    "nvidia-smi",
    "--query-compute-apps=gpu_uuid,pid,used_memory,process_name",
    _FORMAT,
)
# A query of its own, since a driver from before MIG refuses any that names this field.
MIG_QUERY = ("nvidia-smi", "--query-gpu=uuid,mig.mode.current", _FORMAT)
_SAMPLE_QUERY = (
    "nvidia-smi",
    "--query-gpu=utilization.gpu,index,uuid,memory.total,memory.used,name",
    _FORMAT,
)
# Unlike [Unknown Error] or [Insufficient Permissions], these are what a sound card says.
_NO_SUCH_VALUE = {"[N/A]", "[Not Supported]"}
# By default CUDA puts the fastest card first, and its numbers differ from nvidia-smi's.
BY_BUS = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
_TIMEOUT_SECONDS = 60
_NAMING_SECONDS = 10
_SAMPLE_SECONDS = 20


class ProbeError(Exception):
    """The state of the GPUs is unknown."""


class GpuProcess(NamedTuple):
    pid: int | None
    mem: int | None
    name: str
    user: str = ""

    def described(self, user: str, title: str) -> GpuProcess:
        """With what /proc says of it. A process can retitle itself, as RTPT does."""
        return self._replace(user=user, name=title if title.startswith("@") else self.name)


class Gpu(NamedTuple):
    """Memory is in MiB, and None where the driver does not say."""

    number: int
    uuid: str
    name: str
    total: int | None
    used: int | None
    processes: list[GpuProcess]
    never_reports_memory: bool = False
    """As a GB10, which uses its host's."""
    is_split: bool = False
    """Into MIG instances. Given its number, CUDA would take the first of them."""
    percent: int | None = None
    """Of the last second or less, in which it ran anybody's kernel. Only `sample` asks for it."""

    def is_among(self, devices: list[str] | None) -> bool:
        """`devices` are indices or the beginnings of UUIDs, as CUDA takes them. None is all."""
        return devices is None or any(
            device == str(self.number)
            or (device.startswith("GPU-") and self.uuid.startswith(device))
            for device in devices
        )


def probe() -> list[Gpu]:
    gpu_rows, process_rows, mig_rows = _run(GPU_QUERY), _run(PROCESS_QUERY), ""
    with suppress(ProbeError):
        mig_rows = _run(MIG_QUERY)
    gpus = parse(gpu_rows, process_rows, mig_rows)
    return [gpu._replace(processes=[_described(p) for p in gpu.processes]) for gpu in gpus]


def sample() -> list[Gpu]:
    """While a task runs. Its runner may end meanwhile, so a call that hangs must end by itself."""
    limit = ("timeout", "-s", "KILL", str(_SAMPLE_SECONDS))
    rows = _rows(_run((*limit, *_SAMPLE_QUERY)), 6)
    percents = {uuid: _number(percent) for percent, _, uuid, *_ in rows}
    gpus = parse("\n".join(",".join(row[1:]) for row in rows), _run((*limit, *PROCESS_QUERY)))
    return [gpu._replace(percent=percents[gpu.uuid]) for gpu in gpus]


def model_of(gpus: Iterable[Gpu]) -> str:
    return " + ".join(sorted({gpu.name for gpu in gpus}))


def model_among(devices: list[str]) -> str:
    """Empty if it cannot be told. No task fails, or waits long, for want of a name."""
    try:
        gpus = parse(_run(GPU_QUERY, _NAMING_SECONDS))
    except ProbeError:
        return ""
    are_alike = len({gpu.name for gpu in gpus}) == 1  # then it is no matter how they are numbered
    return model_of(gpu for gpu in gpus if are_alike or gpu.is_among(devices))


def parse(gpu_rows: str, process_rows: str = "", mig_rows: str = "") -> list[Gpu]:
    split = {uuid for uuid, mode in _rows(mig_rows, 2) if mode == "Enabled"}
    gpus = {
        uuid: Gpu(
            int(index),
            uuid,
            name,
            _number(total),
            _number(used),
            processes=[],
            never_reports_memory={total, used} <= _NO_SUCH_VALUE,
            is_split=uuid in split,
        )
        for index, uuid, total, used, name in _rows(gpu_rows, 5)
        if index.isdigit()
    }
    for uuid, pid, mem, name in _rows(process_rows, 4):
        # A process on an unnamed device could be on any of them.
        for gpu in gpus.values() if uuid.startswith("[") else [gpus.get(uuid)]:
            if gpu:
                gpu.processes.append(GpuProcess(_number(pid), _number(mem), name))
    return list(gpus.values())


def _described(process: GpuProcess) -> GpuProcess:
    try:
        with open(f"/proc/{process.pid}/cmdline", errors="replace") as file:
            owner, title = os.fstat(file.fileno()).st_uid, file.read().partition("\0")[0]
    except OSError:
        return process
    with suppress(KeyError):
        return process.described(pwd.getpwuid(owner).pw_name, title.strip())
    return process.described(str(owner), title.strip())


def _rows(text: str, width: int) -> list[list[str]]:
    rows = ([field.strip() for field in line.split(",", width - 1)] for line in text.splitlines())
    return [row for row in rows if len(row) == width]  # warnings share this stream


def _number(field: str) -> int | None:
    digits = field.removesuffix("MiB").strip()
    return int(digits) if digits.isdigit() else None


def _run(query: tuple[str, ...], seconds: float = _TIMEOUT_SECONDS) -> str:
    try:
        answer = subprocess.run(
            query, capture_output=True, text=True, errors="replace", timeout=seconds
        )
    except OSError:
        raise ProbeError("nvidia-smi is not installed") from None
    except subprocess.TimeoutExpired:
        raise ProbeError("nvidia-smi does not answer") from None
    if answer.returncode:
        message = (answer.stdout + answer.stderr).strip().partition("\n")[0]
        raise ProbeError(f"nvidia-smi failed: {message or answer.returncode}")
    return answer.stdout
