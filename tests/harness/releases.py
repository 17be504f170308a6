"""Build wheels of expgrid, and install them where they replace each other. Needs no network."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
FIRST_RELEASE = "b8a1001"


def output_of(*command, **how):
    done = subprocess.run(command, capture_output=True, **how)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout


def build_wheel(source, folder):
    output_of(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=source)
    (wheel,) = folder.glob("*.whl")
    return wheel


def build_release(commit, folder):
    """The wheel of a commit in this repository's history."""
    archive = shutil.which("git") and subprocess.run(
        ["git", "-C", CHECKOUT, "archive", commit], capture_output=True
    )
    if not archive or archive.returncode:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs git, and the commit {commit}: try `git fetch --unshallow`")
    source = folder / "source"
    source.mkdir()
    output_of("tar", "-x", "-C", source, input=archive.stdout)
    return build_wheel(source, folder)


class Environment:
    """A virtual environment that borrows all packages but expgrid from the one of `lender`."""

    def __init__(self, folder, lender):
        self.bin = folder / "bin"
        output_of(lender / "python", "-m", "venv", "--without-pip", folder)
        (packages,) = folder.glob("lib/python*/site-packages")
        # One by one, or Snakemake would also find the plugins of the lender's expgrid.
        for package in (lender.parent / packages.relative_to(folder)).iterdir():
            if "expgrid" not in package.name and package.name != "__pycache__":
                (packages / package.name).symlink_to(package)
        script = (lender / "snakemake").read_text()
        (self.bin / "snakemake").write_text(f"#!{self.bin}/python\n{script}")
        (self.bin / "snakemake").chmod(0o755)

    def install(self, wheel):
        """pip first removes every file of the expgrid that is there."""
        options = ["--no-index", "--no-deps", "--force-reinstall"]
        output_of(self.bin / "python", "-I", "-m", "pip", "--isolated", "install", *options, wheel)
