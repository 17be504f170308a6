"""What a runner of release 0.1 imports once it has its GPUs, which may be after an upgrade."""

from expgrid.backends.local.docker_exec import ExecCommand

__all__ = ["ExecCommand"]
