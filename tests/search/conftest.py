import pytest

from search.staging import GRID, Searched


@pytest.fixture
def searched(tmp_path):
    return Searched(tmp_path / "my project", GRID)
