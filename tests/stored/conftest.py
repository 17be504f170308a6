import shutil
from pathlib import Path

import pytest


@pytest.fixture
def unpack():
    """Puts the stored project of format 1 into a new one, with new file times as in a checkout."""

    def into(project):
        stored = Path(__file__).with_name("format-1")
        shutil.copytree(
            stored, project.root, symlinks=True, copy_function=shutil.copy, dirs_exist_ok=True
        )
        return project

    return into
