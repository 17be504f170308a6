"""The variables by which a scheduler names a job's GPUs, and by which a command is kept to them."""

from __future__ import annotations

from collections.abc import Mapping

_CUDA = "CUDA_VISIBLE_DEVICES"
_ROCR = "ROCR_VISIBLE_DEVICES"


def granted(env: Mapping[str, str]) -> list[str]:
    """On AMD nodes Slurm sets only ROCm's variable."""
    return _listed(env, _CUDA) or _listed(env, _ROCR)


def pinned_to(gpus: list[str], env: Mapping[str, str]) -> dict[str, str]:
    """What to add to a job's environment, so that its command sees these GPUs alone."""
    amd = [] if _listed(env, _CUDA) else _listed(env, _ROCR)
    if not gpus:
        return dict.fromkeys([_CUDA, _ROCR] if _ROCR in env else [_CUDA], "")
    if set(gpus) <= set(amd):  # ROCm reads CUDA's variable too, but counts within its own
        gpus = [str(amd.index(device)) for device in gpus]
    return {_CUDA: ",".join(gpus)}


def _listed(env: Mapping[str, str], name: str) -> list[str]:
    return [device for device in env.get(name, "").split(",") if device]
