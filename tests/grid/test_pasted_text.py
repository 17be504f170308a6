"""Characters that come with pasted text get a warning with their line, and are kept."""

import pytest

from expgrid.grid.advice import advice
from expgrid.sites.load import choose_site
from harness.grids import load, scripts

GRID = """\
experiments:
  a:
    params: {lr: VALUE}
stages:
  train:
    command: |
      echo 'first \N{EN DASH} of all'  # that\N{RIGHT SINGLE QUOTATION MARK}s\N{NO-BREAK SPACE}all
      echo {lr}
      LINE
"""


def grid_with(tmp_path, line="true", value="1"):
    return load(tmp_path, GRID.replace("LINE", line).replace("VALUE", value).encode())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train\xa0--fast\xa0--well", "U+00A0 (no-break space); if it was pasted by mistake"),
        ("python -c 'x =\u202f1'", "narrow no-break space"),
        ("train\xa0# not a comment", "no-break space"),
        ("tra\u200bin", "it is invisible"),
        ("train --fast\u200d", "it is invisible"),
        ("train \u2013fast", "type - or --"),
        ("train --bias \u22121", "minus sign"),
        ("train --name \u201ca b\u201d", "left double quotation mark"),
        ("train --lr\uff1d1", "fullwidth equals sign"),
    ],
    ids=ascii,
)
def test_in_a_command(tmp_path, line, words):
    grid = grid_with(tmp_path, line)
    (warning,) = advice(grid)
    assert warning.startswith("grid.yaml:9: stages.train.command: has the character")
    assert words in warning
    assert line in scripts(grid)["train/a.0"]


@pytest.mark.parametrize("value", ["0.1\xa0", "\u22121", "\u201cadam\u201d"], ids=ascii)
def test_in_a_value(tmp_path, value):
    (warning,) = advice(grid_with(tmp_path, value=value))
    assert warning.startswith("grid.yaml:3: experiments.a.params.lr: has the character")


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ('echo "l\u2019été \u2014 \u201cchaud\u201d"', "déjà\xa0vu"),
        ("echo \u0645\u06cc\u200c\u0631\u0648\u0645", "say \u201chi\u201d"),
    ],
    ids=["French", "Persian"],
)
def test_prose_is_left_in_peace(tmp_path, line, value):
    assert list(advice(grid_with(tmp_path, line, value))) == []


def test_in_the_chosen_site(tmp_path):
    (tmp_path / "config").mkdir()
    sites = "other: {setup: a\xa0b}\ndefault:\n  setup:\n    - true\n    - module\xa0load cuda\n"
    (tmp_path / "config/sites.yaml").write_text(sites)
    (warning,) = choose_site(tmp_path).check(grid_with(tmp_path))
    assert warning.startswith("config/sites.yaml:5: default.setup[1]: has the character U+00A0")
