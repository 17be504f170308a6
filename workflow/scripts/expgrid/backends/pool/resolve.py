"""Turn a site's `pool:` section into settings that mean the same wherever they are read."""

from __future__ import annotations

import hashlib
import os
import re
from functools import cache

from expgrid.backends.answers import Unreachable
from expgrid.backends.commands import call, one_line
from expgrid.backends.pool.settings import PoolSettings, split_mount
from expgrid.backends.pool.ssh import Host
from expgrid.backends.pool.task_settings import Mount, Settings
from expgrid.backends.requests import StageSite
from expgrid.errors import UserError
from expgrid.store.processes import hostname

_LONGEST_POLL_SECONDS = 3  # a task that waits should notice a free GPU within seconds


def resolve(site: StageSite[PoolSettings]) -> Settings:
    pool, project, home = site.settings, site.project_folder, site.env.get("HOME", "/tmp")
    config = pool.ssh_config and os.path.join(project, os.path.expanduser(pool.ssh_config))
    try:
        hosts = {name: _host(name, config) for name in pool.hosts}
    except Unreachable as error:
        where = site.where("ssh_config" if config else "hosts")
        raise UserError(f"{where}: {error}; mend your SSH set-up") from None
    return {
        "hosts": hosts,
        "gpus": {name: None if g is None else list(map(str, g)) for name, g in pool.hosts.items()},
        "cpus": pool.cpus,
        "free": pool.free,
        "free_below": pool.free_below,
        "image": pool.image or "",
        "mounts": [_mount(text, project, home) for text in pool.mounts],
        "shm_size": pool.shm_size,
        "user": pool.user,
        "home": home,
        "docker_args": pool.docker_args,
        "mirror": None if pool.shared_fs else f"{pool.mirror}/{hostname()}",
        "exclude": pool.exclude,
        "poll": min(site.poll, _LONGEST_POLL_SECONDS),
    }


@cache
def _host(name: str, config: str | None) -> Host:
    answer = call(["ssh", "-G", "-T", *(["-F", config] if config else []), name])
    if answer.returncode:
        raise Unreachable(one_line(answer.stderr))
    key = hashlib.sha256(f"{name}\n{answer.stdout}".encode()).hexdigest()[:16]
    has_own_socket = re.search(r"^controlpath (?!none$)", answer.stdout, re.MULTILINE)
    return Host(name, config, key, bool(has_own_socket))


def _mount(text: str, project: str, home: str) -> Mount:
    source, target, is_read_only = split_mount(text)
    if source.partition("/")[0] != "~":
        source = os.path.normpath(os.path.join(project, source))
    if target.partition("/")[0] == "~":
        target = home + target[1:]
    target = os.path.normpath(os.path.join(project, target))
    return {"source": source, "target": target, "is_read_only": is_read_only}
