"""What `snakemake --profile NAME` would launch, for commands that take the same flag."""

from __future__ import annotations

from typing import NamedTuple

from expgrid.backends.registry import backend_named
from expgrid.engine import internals
from expgrid.engine.invocation import backend_of
from expgrid.errors import UserError


class Profile(NamedTuple):
    backend: str
    config: list[str]
    configfile: str | None


def read_profile(name: str | None) -> Profile:
    """With no name, SNAKEMAKE_PROFILE and profiles/default still apply."""
    try:
        arguments = internals.parsed_command_line([] if name is None else [f"--profile={name}"])
    except SystemExit:  # Snakemake has said why
        remedy = "name a folder that holds a config.yaml, such as slurm, oar, ssh-docker or custom"
        raise UserError(f"--profile {name or ''}: cannot be read; {remedy}") from None
    backend = backend_of(arguments.executor or "local", arguments.cluster_generic_submit_cmd)
    if backend_named(backend).is_submitted_by_snakemake:
        problem = f"Snakemake itself submits the jobs of the executor {arguments.executor}"
        raise UserError(f"--profile: {problem}, so expgrid cannot try them; launch one task")
    files = arguments.configfile or [None]
    return Profile(backend, arguments.config or [], files[0] and str(files[0]))
