"""A site's `local:` section."""

from __future__ import annotations

import os

from expgrid.backends.section import GpuList, GpuPolicy
from expgrid.yamlfile.fields import Text


class LocalSettings(GpuPolicy):
    """For tasks on the machine that runs Snakemake."""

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


SETTINGS = LocalSettings
