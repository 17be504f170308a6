"""A site's `pool:` section as task.json keeps it."""

from __future__ import annotations

from typing import TypedDict, cast

from expgrid.backends.pool.ssh import Host
from expgrid.store.record_schema import TaskFile


class Mount(TypedDict):
    source: str
    """On the host: absolute, or beginning with ~/."""
    target: str
    is_read_only: bool


class Settings(TypedDict):
    hosts: dict[str, Host]
    gpus: dict[str, list[str] | None]
    """The indices that each host allows. None is all."""
    cpus: int | None
    free: str
    free_below: int
    image: str
    mounts: list[Mount]
    shm_size: int | None
    user: str | None
    home: str
    docker_args: list[str]
    mirror: str | None
    """The folder on each host that stands for this machine's /. None on a shared file system."""
    exclude: list[str]
    poll: float


def settings_of(task: TaskFile) -> Settings:
    hosts = {name: Host(*fields) for name, fields in task["settings"]["hosts"].items()}
    return cast(Settings, task["settings"] | {"hosts": hosts})
