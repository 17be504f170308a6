"""A site's `custom:` section."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from expgrid.backends.custom.presets import PRESETS
from expgrid.backends.custom.shell import placeholders_in
from expgrid.backends.section import BackendSettings
from expgrid.errors import suggest
from expgrid.yamlfile.fields import Lines, Many, Section, Text

PLACEHOLDERS_OF_RESOURCE = {
    "gpus": {"gpus"},
    "gpu_type": {"gpu_type"},
    "gpu_mem": {"gpu_mem"},
    "cpus": {"cpus"},
    "mem": {"mem", "mem_per_cpu"},
    "time": {"time", "minutes"},
}
_OF_A_JOB = ("script", "name", "log", *sorted(set().union(*PLACEHOLDERS_OF_RESOURCE.values())))


def _placeholders(*allowed: str, required: tuple[str, ...] = ()) -> AfterValidator:
    def validate(template: str) -> str:
        names = placeholders_in(template)
        for name in names:
            if name not in allowed:
                raise ValueError(f'unknown placeholder "{{{name}}}"; {suggest(name, allowed)}')
        for name in required:
            if name not in names:
                raise ValueError(f"has no {{{name}}}; pass that on to the scheduler")
        return template

    return AfterValidator(validate)


JobOptions = Annotated[Text, _placeholders(*_OF_A_JOB)]
Submit = Annotated[Lines, _placeholders(*_OF_A_JOB, "options", required=("script", "name"))]
Cancel = Annotated[Lines, _placeholders("ids", required=("ids",))]


class Requests(Section):
    gpus: JobOptions | None = None
    """For tasks with GPUs, such as -q gpu.q -l gpu={gpus}."""
    gpu_type: JobOptions | None = None
    """For tasks with a gpu_type, such as -l gpu_model={gpu_type}."""
    gpu_mem: JobOptions | None = None
    """For tasks with a gpu_mem. {gpu_mem} is in MiB."""
    cpus: JobOptions | None = None
    """For tasks with more than one CPU, such as -pe smp {cpus}."""
    mem: JobOptions | None = None
    """For tasks with a mem. {mem} and {mem_per_cpu} are in MiB."""
    time: JobOptions | None = None
    """For tasks with a time. {time} is H:MM:SS, and {minutes} is rounded up."""


class CustomSettings(BackendSettings):
    """For --profile custom."""

    scheduler: Literal["gridengine", "pbs", "lsf"] | None = None
    """Fills in submit, status, cancel and requests for this scheduler."""
    submit: Submit | None = None
    """A shell command that queues {script} as a job called {name}, and prints the job's id."""
    status: Lines | None = None
    """A shell command that prints ID STATE NAME for each of your unfinished jobs. STATE is queued,
    running or error."""
    cancel: Cancel | None = None
    """A shell command that deletes the jobs {ids}."""
    options: Many[JobOptions] = []
    """Added to {options} for every task, such as -q long -P nlp."""
    requests: Requests = Field(default_factory=Requests)
    """Added to {options} for the tasks that set that resource."""
    gpu_variables: Many[Text] = ["CUDA_VISIBLE_DEVICES", "SGE_HGR_gpu", "ROCR_VISIBLE_DEVICES"]
    """The first of these that a job has names its GPUs. With [], choosing them is left to you."""
    export: Many[Text] = ["*"]
    """Globs for the launch's environment variables that reach the job."""

    def over_preset(self) -> dict[str, Any]:
        """These settings, with the scheduler's where they are silent."""
        own, preset = self.model_dump(exclude_none=True), PRESETS.get(self.scheduler or "", {})
        requests = preset.get("requests", {}) | own["requests"]
        status_format = "own" if self.status else self.scheduler
        return preset | own | {"requests": requests, "status_format": status_format}


SETTINGS = CustomSettings
