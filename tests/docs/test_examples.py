"""The manual's YAML is accepted as it stands. tests/clusters/slurm runs the tutorial."""

import re
from pathlib import Path

import pytest

from expgrid.sites.load import choose_site
from harness.grids import load

ROOT = Path(__file__).parents[2]
PAGES = [
    str(page.relative_to(ROOT))
    for page in (ROOT / "README.md", ROOT / "config/README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```yaml" in page.read_text()
]
INPUTS = ["train.py", "eval.py", "data/es", "data/eu", "data/no", "examples/charlm/train.py"]
REST_OF_A_GRID = "experiments: {a: {}}\nstages: {train: {command: train}}\n"


@pytest.mark.parametrize("page", PAGES)
def test_each_example_is_a_valid_file(tmp_path, page):
    for folder in ("config", "data", "examples/charlm"):
        (tmp_path / folder).mkdir(parents=True)
    for name in INPUTS:
        (tmp_path / name).touch()
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    for text in examples:
        if text.startswith(("# config/sites.yaml", "default:")):
            (tmp_path / "config/sites.yaml").write_text(text)
            name = re.search(r"^([\w-]+):", text, re.MULTILINE)[1]
            assert choose_site(tmp_path, name).name == name
        else:
            assert load(
                tmp_path, REST_OF_A_GRID + text if text.startswith("report:") else text
            ).runs
