"""A site's `slurm:` section."""

from __future__ import annotations

from expgrid.yamlfile.fields import Many, Options, Section, Text


class SlurmSettings(Section):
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
    requeue: bool = True
    """Whether jobs may requeue themselves. If not, the controller submits the next slice."""
    extra: Options = []
    """Further sbatch options, such as --hint=nomultithread. They win over expgrid's own."""
