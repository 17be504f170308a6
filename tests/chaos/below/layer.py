"""What lies below a project in a round: a shared disk and clocks that can be made to lie."""

import os
import struct
import subprocess
from contextlib import contextmanager
from enum import IntFlag
from pathlib import Path

from harness import wait_for

# Set in a job, in a pool host's sessions, and in its containers.
_NODE_VARIABLES = (
    "SLURMD_NODENAME",
    "OAR_NODEFILE",
    "SGE_JOB_SPOOL_DIR",
    "DOCKER_HOST",
    "NVIDIA_VISIBLE_DEVICES",
)
_CLOCK = struct.Struct("qq")


class Side(IntFlag):
    LOGIN = 1
    NODES = 2


class Call(IntFlag):
    LOOK = 1
    READ = 2
    WRITE = 4
    ANY = LOOK | READ | WRITE


class Layer:
    def __init__(self, results, clocks):
        self._results, self._clocks = results, clocks

    def arm(self, kind, sides, seconds, calls=Call.ANY, glob="*"):
        os.setxattr(self._results, f"user.{kind}", f"{sides:d} {seconds} {calls:d} {glob}".encode())

    def disarm(self, kind):
        self.arm(kind, Side(0), 0)

    def progress(self, kind):
        """How many calls have got a wrong answer, and whether the fault's time is up."""
        hits, is_over = map(int, os.getxattr(self._results, f"user.{kind}").split())
        return hits, bool(is_over)

    def set_clock(self, side, seconds_ahead):
        with self._clocks.open("r+b") as file:
            file.seek(_CLOCK.size * (side == Side.NODES))
            file.write(_CLOCK.pack(seconds_ahead, 0))

    def wrong_readings(self, side):
        """Since that clock was last set."""
        return _CLOCK.unpack_from(self._clocks.read_bytes(), _CLOCK.size * (side == Side.NODES))[1]


@contextmanager
def laid_under(project):
    """Needs root, and the packages in packages.txt."""
    tools, results = project.root.parent, project.root / "results"
    _compile("shared_disk.c", tools / "shared_disk", "-I/usr/include/fuse3", "-lfuse3")
    _compile("hosts.c", tools / "hosts.so", "-shared", "-fPIC")
    (clocks := tools / "clocks").write_bytes(bytes(2 * _CLOCK.size))
    for name in _NODE_VARIABLES:
        project.env.pop(name, None)
    project.env |= {"CHAOS_LOGIN": "1", "CHAOS_CLOCKS": str(clocks)}
    project.env["LD_PRELOAD"] = str(tools / "hosts.so")
    results.mkdir(exist_ok=True)
    server = subprocess.Popen([tools / "shared_disk", results, *_NODE_VARIABLES])
    try:
        wait_for(lambda: results.is_mount() or server.poll() is not None, "the shared disk")
        assert server.poll() is None, "FUSE cannot be mounted here"
        yield Layer(results, clocks)
    finally:
        server.kill()
        server.wait()
        subprocess.run(["umount", "--lazy", results], check=False)


def _compile(source, target, *flags):
    subprocess.run(["gcc", "-o", target, Path(__file__).with_name(source), *flags], check=True)
