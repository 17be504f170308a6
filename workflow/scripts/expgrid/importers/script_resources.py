"""Say a script's #SBATCH lines as resources.

What one process on one node needs becomes `gpus`, `cpus` and `mem`, which every back end honours.
A script runs once and starts its own ranks, so the rest goes to sbatch as it was written.
"""

from __future__ import annotations

import math
import re
import shlex
from typing import NamedTuple

from expgrid import sbatch_options
from expgrid.importers.sbatch import Directives
from expgrid.quantities import format_memory
from expgrid.sbatch_options import GPUS, MEMORY, RANKS

# expgrid names, logs, submits and requeues its jobs itself.
REPLACED = (
    *("--job-name", "--input", "--output", "--error", "--open-mode"),
    *("--requeue", "--no-requeue", "--wait", "--parsable"),
)
# Honoured, but not by passing them to sbatch.
_TRANSLATED = ("--time", "--cpus-per-task", "--array", "--chdir", "--signal", "--export")
_NEED_GPUS = ("--mem-per-gpu", "--cpus-per-gpu", "--ntasks-per-gpu", "--gpu-bind", "--gpu-freq")
_GPU = re.compile(r"(?:gres[:/])?gpu(?::(?!\d+$)([^:,]+))?(?::(\d{1,4}))?")
_PART_OF_A_GPU = re.compile(r"(?:gres[:/])?(?:shard|mps)\b")


class _GpuRequest(NamedTuple):
    option: str
    model: str
    number: int


class ScriptResources:
    """What a script asks for, under the `given` options of the import."""

    def __init__(self, script: Directives, given: dict[str, str]) -> None:
        self.script, self._given = script, given
        self.raw = {k: v for k, v in script.values.items() if k not in (*REPLACED, *_TRANSLATED)}
        """The options that go to sbatch."""
        self._nodes = script.fewest_nodes() or 1
        ranks = math.ceil((script.count("--ntasks") or 1) / self._nodes)
        self._ranks_on_a_node = script.count("--ntasks-per-node") or ranks
        if given.get("gpus") == "0":
            self._drop(*_NEED_GPUS)
        # With no count of ranks, srun starts one on each node that --gpus has spread over.
        gpus_may_spread = (
            not self.raw.keys() & {"--nodes", "--ntasks"}
            and sum(request.number for request in self._requests("--gpus")) > 1
            and "gpus" not in given
            and "srun" in script.text
        )
        self.is_spread = bool(sbatch_options.spreading(self.raw)) or gpus_may_spread
        self.values = self._gpus()
        if time := script.time():
            self.values["time"] = time
        if cpus := script.count("--cpus-per-task"):
            self.values["cpus"] = str(cpus)
        self.values |= given
        self._settle_cpus()
        self._settle_memory()
        if self.is_spread and "--nodes" not in self.raw:
            self.raw["--use-min-nodes"] = None  # takes the place of our --nodes=1
        if self.raw:
            self.values["sbatch"] = shlex.join(sbatch_options.words(self.raw))

    @property
    def gpus(self) -> int:
        """On each node. Where sbatch gets the script's own option, this is an estimate."""
        return int(self.values["gpus"])

    def _gpus(self) -> dict[str, str]:
        gres = [item for item in (self.raw.get("--gres") or "").split(",") if item]
        requests = [r for option in ("--gres", *GPUS) for r in self._requests(option)]
        if "gpus" in self._given:
            gres = [item for item in gres if not _PART_OF_A_GPU.match(item)]
        elif any(map(_PART_OF_A_GPU.match, gres)):
            return {"gpus": "1"}
        elif len(requests) > 1 or any(map(self._is_beyond_gres, requests)):
            return {"gpus": str(max(map(self._on_a_node, requests)))}

        # A script with no #SBATCH lines had its GPU from the launcher.
        _, model, count = requests[-1] if requests else ("", "", 0 if self.script.values else 1)
        count = int(self._given.get("gpus", count))
        self._drop("--gres", *GPUS, *(() if count else _NEED_GPUS))
        if others := [item for item in gres if not _GPU.fullmatch(item)]:
            # This --gres replaces expgrid's own, so it must ask for the GPUs as well.
            gpu = ":".join(filter(None, ("gpu", model, str(count))))
            self.raw["--gres"] = ",".join([gpu, *others] if count else others)
        return {"gpus": str(count)} | ({"gpu_type": model} if model and count else {})

    def _requests(self, option: str) -> list[_GpuRequest]:
        def parse(text: str) -> list[_GpuRequest]:
            prefix = "" if option == "--gres" else "gpu:"
            found = [_GPU.fullmatch(prefix + item) for item in text.split(",")]
            if prefix and not all(found):
                raise ValueError("2 or v100:2")
            return [_GpuRequest(option, gpu[1] or "", int(gpu[2] or 1)) for gpu in found if gpu]

        return self.script.parsed(option, parse) or []

    def _is_beyond_gres(self, request: _GpuRequest) -> bool:
        """Whether a count of GPUs on each node would say something else."""
        is_by_node = request.option in ("--gres", "--gpus-per-node")
        return request.option == "--gpus-per-socket" or (self.is_spread and not is_by_node)

    def _on_a_node(self, request: _GpuRequest) -> int:
        if request.option == "--gpus":
            return math.ceil(request.number / self._nodes)
        return request.number * (
            self._ranks_on_a_node if request.option == "--gpus-per-task" else 1
        )

    def _settle_cpus(self) -> None:
        if "cpus" in self._given:
            self._drop("--cpus-per-gpu")
        has_ranks = any(option in RANKS for option in sbatch_options.spreading(self.raw))
        if has_ranks and self.gpus and "--cpus-per-gpu" not in self.raw:
            # Or each rank would get the site's per_gpu for all of the node's GPUs.
            self.values.setdefault("cpus", "1")

    def _settle_memory(self) -> None:
        if "mem" in self._given:
            self._drop(*MEMORY)
        is_counted = not self.is_spread and not self.raw.keys() & {"--exclusive", *GPUS}
        # Slurm sets the variable only for the option itself.
        is_counted &= "SLURM_MEM_PER_" not in self.script.text
        cpus, gpus = (int(self.values.get("cpus", 0)), self.gpus) if is_counted else (0, 0)
        for option, times in zip(MEMORY, (1, cpus, gpus), strict=True):
            if option in self.raw and (mib := (self.script.mib(option) or 0) * times):
                self.values["mem"] = format_memory(mib)
                self._drop(option)

    def _drop(self, *options: str) -> None:
        for option in options:
            self.raw.pop(option, None)
