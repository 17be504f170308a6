"""Nothing in a grid, a file's name or a log can steer the terminal."""

import re

from harness.terminal import Terminal

LOG = b"\x1b[31mred\x1b[0m 1%\r2% \xff \xc2\x9b \x1b]0;title\x07\x1b[2J\n"
PIPED = 'expgrid logs "$@" | od -An -v -tx1 -w9999'
GRID = r"""
results: "out\e[2J"
axes: {lang: ["e\e[2Js"]}
experiments: {a: {}}
stages:
  train: {command: "cat log >&2; : {lang}", outputs: ["model\e[2J"], retries: 1, slices: 2}
"""


def test_escapes_are_shown_as_text(project):
    name = "grid\x1b[2J.yaml"
    project.write(name, GRID)
    (project.root / "log").write_bytes(LOG)
    grid = ("--configfile", name)

    launch = project.snakemake(*grid, code=1).text
    assert r"\x9b \x1b]0;title\x07\x1b[2J" in launch
    assert r"ended without writing model\x1b[2J" in launch
    assert not re.search("[\x1b\x07\x9b]", launch)

    with Terminal(project, "expgrid", "logs", *grid) as terminal:
        assert terminal.finish() == 0
    assert "\x1b[31mred\x1b[0m 1%\r2% " + r"\xff \x9b \x1b]0;title\x07\x1b[2J" in terminal.text
    assert LOG.hex(" ") in project.run("sh", "-c", PIPED, "sh", *grid).out

    project.edit("cat log", "cat ./log", name)  # so that gc has something to list
    for command in (["check"], ["status"], ["cancel"], ["gc"], ["logs", "x\x1b[2J"]):
        text = project.expgrid(*command, *grid, code=None).text
        assert r"\x1b[2J" in text
        assert "\x1b" not in text
