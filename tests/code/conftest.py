import subprocess
import sys
from pathlib import Path

import pytest


class Environment:
    """A Python that knows nothing of expgrid."""

    def __init__(self, folder):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        self.bin = Path(folder, "bin")
        (self.site,) = Path(folder).glob("lib/*/site-packages")

    def install(self, name, release, module):
        for old in self.site.glob(f"{name}-*.dist-info"):
            old.rename(self.site / f"{name}-{release}.dist-info")
        for path, text in {
            f"{name}-{release}.dist-info/RECORD": f"{module}/__init__.py,,\n",
            f"{module}/__init__.py": "",
        }.items():
            (self.site / path).parent.mkdir(parents=True, exist_ok=True)
            (self.site / path).write_text(text)


@pytest.fixture
def environment(project):
    """Inside the project, where people keep theirs, and the site's `python`."""
    made = Environment(project.root / "env")
    project.site(python=str(made.bin / "python"))
    return made
