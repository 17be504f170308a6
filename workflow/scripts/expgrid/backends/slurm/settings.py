"""A site's `slurm:` section."""

from __future__ import annotations

import shlex
from typing import Literal

from expgrid.backends.section import BackendSettings
from expgrid.yamlfile.fields import Many, Options, Text


class SlurmSettings(BackendSettings):
    """For --profile slurm."""

    account: Text | None = None
    """sbatch --account."""
    partition: Text | None = None
    """sbatch --partition."""
    qos: Text | None = None
    """sbatch --qos."""
    constraint: Text | None = None
    """sbatch --constraint."""
    exclude: Many[Text] = []
    """Nodes to keep jobs away from."""
    gpu_type: Text | None = None
    """The GPU model for stages that name none."""
    gpu_option: Literal["--gres", "--gpus-per-node", "--gpus", "none"] = "--gres"
    """How this site wants GPUs asked for. none: not at all, since its nodes come with them."""
    requeue: bool = True
    """Whether jobs may requeue themselves. If not, the controller submits the next slice."""
    extra: Options = []
    """Further sbatch options, such as --hint=nomultithread. They win over expgrid's own."""

    def rule_resources(self) -> dict[str, str | None]:
        excluded = [f"--exclude={','.join(self.exclude)}"] if self.exclude else []
        return {
            "gpu_model": self.gpu_type,
            "slurm_account": self.account,
            "slurm_partition": self.partition,
            "qos": self.qos,
            "constraint": self.constraint,
            "slurm_extra": shlex.join([*self.extra, *excluded]),
        }


SETTINGS = SlurmSettings
