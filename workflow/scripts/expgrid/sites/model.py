"""The site file. This one model validates it and yields its JSON schema."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field, create_model

from expgrid.backends.registry import sections
from expgrid.grid.model import Resources
from expgrid.store.patience import FILE_DELAY_SECONDS
from expgrid.yamlfile.fields import Duration, Environment, Lines, Many, Memory, Section, Text, Whole


class PerGpu(Section):
    cpus: Whole | None = Field(None, ge=1)
    """CPU cores for each GPU that a task asks for."""
    mem: Memory | None = None
    """Host memory for each GPU that a task asks for."""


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
    stages: dict[str, StageSettings] = {}
    """Settings for one stage, over the site's own."""


SiteFile = dict[str, Site]
