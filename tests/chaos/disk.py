"""A small disk of the project's own, which can really be filled."""

import errno
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager


@contextmanager
def mounted(folder):
    """Afterwards the folder holds a copy of what was on the disk, to look into a failure."""
    os.makedirs(folder, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m,mode=755", "chaos", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["cp", "-a", folder, f"{folder}.copy"], check=False)
        subprocess.run(["umount", "--lazy", folder], check=True)
        shutil.rmtree(folder)  # which also unmounts it in the pool's hosts
        os.rename(f"{folder}.copy", folder)


@contextmanager
def filled(folder):
    assert os.path.ismount(folder), "only a disk of our own may be filled"
    with tempfile.TemporaryFile(dir=folder, buffering=0) as filler:
        try:
            while True:
                filler.write(bytes(1 << 16))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        yield
