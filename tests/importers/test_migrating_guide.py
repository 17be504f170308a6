import re
from pathlib import Path

import pytest

from expgrid.importers import grid_text
from expgrid.sites.model import SiteFile
from expgrid.yamlfile.document import Document
from expgrid.yamlfile.validate import validate

GUIDE = Path(__file__).parents[2] / "docs/migrating.md"
EXAMPLES = re.findall(r"```yaml\n(.*?)```", GUIDE.read_text(), re.DOTALL)


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_each_example_is_a_valid_file(number):
    if (text := EXAMPLES[number]).startswith("# config/sites.yaml"):
        assert validate(Document.parse(text, GUIDE.name), SiteFile)
    else:
        assert grid_text.load(text, GUIDE).tasks
