"""The building blocks of a back end's section in the site file."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from expgrid.yamlfile.fields import Many, Memory, Section, Whole


class BackendSettings(Section):
    def rule_resources(self) -> dict[str, str | None]:
        """These settings as the scheduler's stock executor plugin reads them from a rule."""
        return {}


def _all_means_unset(value: Any) -> Any:
    return None if value == "all" else value


GpuList = Annotated[
    Many[Annotated[Whole, Field(ge=0)]] | None,
    BeforeValidator(_all_means_unset, json_schema_input_type=Literal["all"] | int | list[int]),
]


class GpuPolicy(BackendSettings):
    free: Literal["idle", "no-process", "room"] = "idle"
    """When a GPU may be taken. idle: no process and under free_below in use. no-process: no
    process, whatever is in use. room: enough memory left for gpu_mem, even beside others."""
    free_below: Memory = 100
    """The memory in use under which a GPU is idle."""
