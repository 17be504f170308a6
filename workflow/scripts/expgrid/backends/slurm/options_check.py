"""Refuse the sbatch options, given as such or as variables, under which jobs would be lost."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from expgrid.backends.requests import TaskRequest
from expgrid.backends.slurm.gpu_request import asked_by
from expgrid.backends.slurm.settings import SlurmSettings
from expgrid.errors import UserError

_UNSUPPORTED = r"--(array|clusters?|wait|wrap|test-only)(=.*)?|-[aMW].*"
_UNSUPPORTED_VARIABLES = {
    "SBATCH_ARRAY_INX": "--array",
    "SBATCH_CLUSTERS": "--clusters",
    "SBATCH_WAIT": "--wait",
}


def check_options(requests: Sequence[TaskRequest[SlurmSettings]]) -> None:
    for request in requests:
        is_budget = request.task.stage.settings.on_timeout == "done"  # it is in the version
        refused = f"{_UNSUPPORTED}|--time(-min)?(=.*)?|-t.*" if is_budget else _UNSUPPORTED
        for key, options, where in (
            ("extra", request.site.settings.extra, request.site.where),
            ("sbatch", request.resources.sbatch, request.where),
        ):
            if option := next((o for o in options if re.fullmatch(refused, o)), None):
                problem = f"expgrid cannot follow a job with {option}; remove it"
                raise UserError(f"{where(key)}: {problem}")


def check_variables() -> list[str]:
    """Returns warnings."""
    refused = dict(_UNSUPPORTED_VARIABLES)
    # Every command of Slurm's obeys this one, so a single cluster does no harm.
    if re.search(r",|^all$", os.environ.get("SLURM_CLUSTERS", "")):
        refused["SLURM_CLUSTERS"] = "several clusters"
    for name, option in refused.items():
        if name in os.environ:
            problem = f"expgrid cannot follow a job with {option}; run `unset {name}`"
            raise UserError(f"{name} is set in your shell: {problem}")
    return [
        f"{name} is set in your shell, but tasks get only the GPUs that their resources ask for"
        for name, value in sorted(os.environ.items())
        if name.startswith("SBATCH_") and asked_by([_as_option(name, value)])
    ]


def _as_option(variable: str, value: str) -> str:
    return f"--{variable.removeprefix('SBATCH_').lower().replace('_', '-')}={value}"
