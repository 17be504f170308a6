"""The folder on this machine in which a user's launches and runners meet."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from functools import cache

from expgrid.errors import UserError
from expgrid.store import files


@cache
def runtime_folder() -> str:
    """This user's sockets, probes and queue. Short, and unlike XDG's it outlasts a login."""
    folder = os.environ.get("EXPGRID_RUNTIME", f"/tmp/expgrid-{os.getuid()}")
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    info = os.lstat(folder)
    if not stat.S_ISDIR(info.st_mode) or info.st_uid != os.getuid() or info.st_mode & 0o022:
        problem = "is not a folder that you alone can write to"
        raise UserError(f"{folder}: {problem}; set EXPGRID_RUNTIME to a short path of your own")
    return folder


def share_agent() -> dict[str, str]:
    """The environment for a runner, which outlives the login that its SSH agent belongs to.

    It names a link, which every later launch points at its own agent.
    """
    agent, link = os.environ.get("SSH_AUTH_SOCK", ""), f"{runtime_folder()}/agent"
    if os.path.exists(agent) and os.path.realpath(link) != os.path.realpath(agent):
        os.symlink(agent, scratch := files.scratch_name(link))
        os.replace(scratch, link)
    return os.environ | {"SSH_AUTH_SOCK": link}
