"""A site's `pool:` section."""

from __future__ import annotations

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from expgrid.backends.section import GpuList, GpuPolicy
from expgrid.yamlfile.fields import Many, Memory, Options, Text, Whole, as_list, as_text, keys_match

_OURS = {
    "--rm": "expgrid removes the container once its result is recorded",
    "--restart": "use the stage's retries",
    "--gpus": "use the stage's resources",
    "--name": "expgrid names the container",
    "--entrypoint": "use the site's wrapper",
    "--init": "expgrid's alarm must be process 1",
    "--pid": "expgrid's alarm must be process 1",
    "--user": "use the user key",
    "-u": "use the user key",
    "--workdir": "commands run in the project folder",
    "-w": "commands run in the project folder",
}


def split_mount(text: str) -> tuple[str, str, bool]:
    """The source, the target, and whether it is read-only."""
    found = re.fullmatch(r"([^:]+)(?::((?:/|~/|~(?=:|$))[^:]*))?(?::(ro|rw))?", text)
    if not found:
        raise ValueError(f'"{text}" is not a mount; write it like /data or ~/cache:/cache:ro')
    return found[1], found[2] or found[1], found[3] == "ro"


def _mount(text: str) -> str:
    split_mount(text)
    return text


def _docker_args(words: list[str]) -> list[str]:
    for word in words:
        if remedy := _OURS.get(option := word.partition("=")[0]):
            raise ValueError(f"{option} cannot be set here; {remedy}")
    if words and not words[0].startswith("-"):
        raise ValueError(f'"{words[0]}" is not an option; write them like --ipc=host')
    return words


def _hosts(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    return {as_text(name): "all" for name in as_list(value)}


def _image(name: str) -> str:
    if not re.fullmatch(r"\w[\w./:@-]*", name):
        raise ValueError(f'"{name}" is not the name of an image; write it like lab/python:3.11')
    return name


def _mirror(path: str) -> str:
    if not path.startswith(("/", "~/")) or not path.strip("/~"):
        raise ValueError("must be a folder of its own, such as /scratch/me or ~/expgrid-mirror")
    return path.rstrip("/")


class PoolSettings(GpuPolicy):
    """For --profile ssh-docker."""

    hosts: Annotated[
        dict[str, GpuList],
        BeforeValidator(_hosts, json_schema_input_type=dict[str, GpuList] | list[str] | str),
        keys_match(r"\w[\w.@-]*", "name it as for ssh, and put a port in your SSH configuration"),
    ] = {}
    """Each host, named as for ssh, with the GPUs that tasks may take there: a list, or all."""
    image: Annotated[Text, AfterValidator(_image)] | None = None
    """The Docker image, which must be on the hosts already."""
    ssh_config: Text | None = None
    """A file for ssh -F. If unset, your usual SSH configuration."""
    shared_fs: bool = True
    """Whether the hosts see the project and its results at the same paths. If not, rsync copies."""
    mirror: Annotated[Text, AfterValidator(_mirror)] = "~/expgrid-mirror"
    """Without a shared file system, the folder on each host that the copies go to."""
    exclude: Many[Text] = []
    """Without a shared file system, globs for files of the project that are not copied."""
    mounts: Many[Annotated[Text, AfterValidator(_mount)]] = []
    """Further files and folders of the host to show in the container, as SOURCE[:TARGET][:ro]."""
    shm_size: Memory | None = None
    """The size of /dev/shm. Docker's default of 64M is too small for PyTorch's data loaders."""
    user: Text | None = None
    """docker run --user. If unset, the ids that you have on the host."""
    cpus: Whole | None = Field(None, ge=1)
    """How many cores of each host tasks without a GPU may fill. If unset, all."""
    docker_args: Annotated[Options, AfterValidator(_docker_args)] = []
    """Further options for docker run, such as --ipc=host."""


SETTINGS = PoolSettings
