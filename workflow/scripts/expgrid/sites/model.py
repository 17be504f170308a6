"""The site file. This one model validates it and yields its JSON schema."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, create_model

from expgrid.backends.registry import sections
from expgrid.grid.model import Resources
from expgrid.store.patience import FILE_DELAY_SECONDS
from expgrid.yamlfile.fields import (
    Duration,
    Environment,
    Lines,
    Many,
    Memory,
    Section,
    Text,
    Whole,
    as_text,
)


class PerGpu(Section):
    cpus: Whole | None = Field(None, ge=1)
    """CPU cores for each GPU that a task asks for."""
    mem: Memory | None = None
    """Host memory for each GPU that a task asks for."""


class Pack(Section):
    time: Duration | None = None
    """How long each pack may run. The site or the stage must set it."""
    gpus: Whole | None = Field(None, ge=1)
    """The GPUs of a pack for tasks that use some. If unset, those of one task."""
    cpus: Whole | None = Field(None, ge=1)
    """Its cores. If unset, enough for as many tasks as it has GPUs for, or for one."""
    mem: Memory | None = None
    """Its host memory. If unset, enough for as many tasks as it has GPUs or cores for."""
    jobs: Whole = Field(10, ge=1)
    """The most packs that are queued or running at once."""


def _off_means_none(value: Any) -> Any:
    if not isinstance(value, dict) and as_text(value) not in ("off", "false", "no", "none"):
        raise ValueError("write it like pack: {time: 2h}, or pack: off")
    return value if isinstance(value, dict) else None


if TYPE_CHECKING:
    BackendSections = Section
else:
    BackendSections = create_model(
        "BackendSections",
        __base__=Section,
        **{name: (section, Field(default_factory=section)) for name, section in sections().items()},
    )


class Settings(BackendSections):
    per_gpu: PerGpu = Field(default_factory=PerGpu)
    """CPUs and memory for GPU tasks that do not set their own."""
    setup: Lines = ""
    """Shell lines run before each command, such as module load."""
    wrapper: Text = ""
    """Shell words put before the shell that runs the command, such as apptainer exec env.sif."""
    python: Text | None = None
    """What {python} becomes. If unset, the interpreter that runs Snakemake."""
    env: Environment = {}
    """Environment variables for each command."""
    max_jobs: Whole | None = Field(None, ge=1)
    """The most tasks that are queued or running at once."""
    pack: Annotated[
        Pack | None,
        BeforeValidator(_off_means_none, json_schema_input_type=Pack | Literal["off", False]),
    ] = None
    """Run many tasks in each job of Slurm, OAR or a custom scheduler."""


class StageSettings(Settings):
    resources: Resources = Field(default_factory=Resources)
    """Resources that replace the grid's at this site."""


class Site(Settings):
    hostnames: Many[Text] = []
    """Globs for the host names at which this site is chosen."""
    poll: Duration = 10
    """How often a launch asks the scheduler or the pool about its jobs."""
    file_delay: Duration = FILE_DELAY_SECONDS
    """The longest that a file written on one host takes to show on another."""
    notify: Lines = ""
    """A shell command that gets a summary on standard input, at a launch's first failure and at
    its end."""
    stages: dict[str, StageSettings] = {}
    """Settings for one stage, over the site's own."""


SiteFile = dict[str, Site]
