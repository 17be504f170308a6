"""A site's `local:` section, and the rule for when a GPU counts as free."""

from __future__ import annotations

import os
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from expgrid.yamlfile.fields import Many, Memory, Section, Text, Whole


def _all_means_unset(value: Any) -> Any:
    return None if value == "all" else value


GpuList = Annotated[
    Many[Annotated[Whole, Field(ge=0)]] | None,
    BeforeValidator(_all_means_unset, json_schema_input_type=Literal["all"] | int | list[int]),
]


class GpuPolicy(Section):
    free: Literal["idle", "no-process", "room"] = "idle"
    """When a GPU may be taken. idle: no process and under free_below in use. no-process: no
    process, whatever is in use. room: enough memory left for gpu_mem, even beside others."""
    free_below: Memory = 100
    """The memory in use under which a GPU is idle."""


class LocalSettings(GpuPolicy):
    gpus: GpuList = None
    """The GPUs that tasks may take, by nvidia-smi's index. If unset, those in
    CUDA_VISIBLE_DEVICES, else all."""
    exec: Text | None = None
    """A running container of this machine to run tasks in. It must have the project mounted at
    the same path."""
    user: Text | None = None
    """docker exec --user. If unset, your own user and group ids."""

    def allowed_gpus(self) -> list[str] | None:
        """Indices or UUIDs. None is all."""
        if self.gpus is not None:
            return [str(number) for number in self.gpus]
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        return None if visible is None else [word.strip() for word in visible.split(",")]
