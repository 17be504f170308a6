"""A site's `oar:` section."""

from __future__ import annotations

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from expgrid.backends.section import BackendSettings
from expgrid.errors import suggest
from expgrid.yamlfile.fields import Duration, Many, Options, Text, Whole

# Other braces belong to OAR, as in {gpu IS NOT NULL}.
_PLACEHOLDER = r"\{(\w+)\}"
_AMOUNTS = ("gpus", "cpus", "cpus_per_gpu", "mem", "gpu_mem", "gpu_type")
_RESERVED_OPTIONS = {
    r"-l.*|--resource": "set gpu_request or cpu_request instead",
    r"-p.*|--property": "set properties instead",
    r"--checkpoint|--signal": "set the stage's grace and signal instead",
    r"-[dOE].*|--directory|--stdout|--stderr": "remove it: logs go to the task's folder",
    r"-[ICS].*|--interactive|--connect|--scanscript|--array.*|--resubmit": "remove it",
}


def _placeholders(*allowed: str) -> AfterValidator:
    def validate(template: str) -> str:
        for name in re.findall(_PLACEHOLDER, template):
            if name not in allowed:
                raise ValueError(f'unknown placeholder "{{{name}}}"; {suggest(name, allowed)}')
        return template

    return AfterValidator(validate)


def _request(template: str) -> str:
    if re.search(r"walltime\s*=", template):
        raise ValueError("the walltime comes from the stage's time; remove it here")
    if not re.search(r"\w\s*=", re.sub(r"\{[^{}]*\}", "", re.sub(_PLACEHOLDER, "1", template))):
        raise ValueError("names no resource; write it like /nodes=1/core={cpus}")
    return template


def _host(name: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise ValueError(f'"{name}" is not a host name; write a list, such as [node1, node2]')
    return name


def _own_options(options: list[str]) -> list[str]:
    for option in options:
        for pattern, remedy in _RESERVED_OPTIONS.items():
            if re.fullmatch(pattern, option.partition("=")[0]):
                raise ValueError(f"expgrid cannot pass on {option}; {remedy}")
    return options


Condition = Annotated[Text, _placeholders(*_AMOUNTS)]
Request = Annotated[Text, _placeholders("gpus", "cpus", "cpus_per_gpu"), AfterValidator(_request)]


class OarSettings(BackendSettings):
    """For --profile oar."""

    queue: Text | None = None
    """oarsub --queue."""
    project: Text | None = None
    """oarsub --project."""
    types: Many[Text] = []
    """oarsub --type, once for each."""
    gpu_request: Request = "{gpu IS NOT NULL}/nodes=1/gpu={gpus}"
    """oarsub -l for tasks with GPUs, less the walltime. It may hold {gpus}, {cpus} and
    {cpus_per_gpu}."""
    cpu_request: Request = "/nodes=1/core={cpus}"
    """The same for tasks without GPUs."""
    properties: Many[Condition] = []
    """SQL conditions for oarsub -p. One that holds {mem} or {gpu_mem} (MiB), or {gpu_type}
    (quoted for you), applies to the tasks that set that resource."""
    gpu_properties: Many[Condition] = []
    """The same, for tasks with GPUs only."""
    gpu_devices: Literal["auto", "environment", "isolated", "property"] = "auto"
    """How a job learns its GPUs. environment: the site sets CUDA_VISIBLE_DEVICES. isolated: the
    job sees only its own, numbered from 0. property: from device_property. auto: the first of
    these that holds on the node."""
    device_property: Text = "gpudevice"
    """The property of OAR's resources that holds a GPU's index on its host."""
    besteffort: Literal["over-quota", "always", "never"] = "over-quota"
    """When jobs go in as besteffort and idempotent. over-quota: long jobs beyond max_long_jobs."""
    max_long_jobs: Whole | None = Field(None, ge=0)
    """The most jobs that you may have in long_queue, from all your projects."""
    long_after: Duration = 36000
    """The walltime above which a job is long."""
    long_queue: Text = "long"
    """The queue in which the site puts long jobs."""
    prefer_hosts: Many[Annotated[Text, AfterValidator(_host)]] = []
    """GPU tasks are kept to these hosts while one of them has enough free GPUs."""
    resubmit: bool = True
    """Whether tasks with slices or retries go in as idempotent, so that OAR itself starts the
    next attempt. If not, the controller submits it."""
    export: Many[Text] = ["*"]
    """Globs for the launch's environment variables that reach the job."""
    extra: Annotated[Options, AfterValidator(_own_options)] = []
    """Further oarsub options, such as --notify mail:me@example.org."""


SETTINGS = OarSettings
