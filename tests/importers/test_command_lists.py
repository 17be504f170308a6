import codecs

import pytest

from harness.gpus import StandInGpus

LINES = [
    "cd a && python run.py --epochs 42",
    "awk '{print $1}' {dir} \"${HOME}\" {{x}} # why: because",
    "python b.py \\\n  --lr 1e-4",
    "a & b & wait",
    "true",
]


def lines_of(grid):
    return [run.params["line"] for run in grid.runs]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_each_line_is_a_job_and_blanks_and_comments_are_not(project, imported, ending):
    text = "# jobs\n\n" + "\n \t\n  # python off.py \\\n".join(LINES)
    content = codecs.BOM_UTF8 + text.replace("\n", ending).encode()
    (project.root / "my list").write_bytes(content)
    assert lines_of(imported("my list")) == LINES
    assert lines_of(imported("my list", "--first", "2")) == LINES[:2]


def test_a_line_reaches_the_shell_as_typed(project, imported, words_of):
    project.write("list.txt", "x=1; show {dir} '{{a}} $x' \"$x\" python # comment\n")
    assert words_of(imported("list.txt").tasks[0]) == ["{dir}", "{{a}} $x", "1", "python"]


def test_names_and_versions_survive_editing_the_list(project, imported):
    project.write("list.txt", "\n".join(LINES))
    before = imported("list.txt").versions
    assert next(iter(before)).startswith("train/run_epochs_42-")
    project.write("other.txt", "\n".join(["new", *LINES[:0:-1]]))
    assert len(imported("other.txt").versions.items() & before.items()) == len(LINES) - 1


def test_repeats_and_pinned_gpus_are_warned_of(project, imported):
    project.write("list.txt", "python a.py\nCUDA_VISIBLE_DEVICES=3 python b.py\npython a.py\n")
    grid = imported("list.txt")
    assert len(grid.runs) == 2
    assert "list.txt:2: sets CUDA_VISIBLE_DEVICES" in grid.warnings
    assert "list.txt:3: repeats line 1" in grid.warnings


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n# nothing\n", "1: has no commands"),
        (b"a\nnohup python b.py > log 2>&1 &\n", "2: ends in &"),
        (b"(python b.py &) # it's quick\n", "1: ends in &"),
        (b"a\nb \\\n", "2: ends in \\"),
        (b"a\n\0\1", "2: has a NUL byte"),
    ],
)
def test_a_bad_list_is_named_with_its_line(project, refused, content, message):
    (project.root / "list.txt").write_bytes(content)
    assert refused("list.txt").startswith(f"list.txt:{message}")


def test_any_program_is_pinned_and_a_freed_gpu_is_taken_with_no_gpu_list(project, imported):
    gpus = StandInGpus(project, 4)
    gpus.occupy(0, 1, 2, 3)
    lines = [f"cd trace && echo {name} $CUDA_VISIBLE_DEVICES >> starts" for name in ("a", "python")]
    project.write("list.txt", "\n\n".join([*lines, "cd nowhere && python run.py"]))
    missing = imported("list.txt").tasks[-1]
    launch = project.start()
    launch.wait_for_text("waiting for")
    assert project.starts() == []

    gpus.occupy()
    assert f"{missing} failed (exit)" in launch.finish(code=1)
    devices = project.devices()
    assert devices.keys() == {"a", "python"}
    assert {*devices.values()} <= {*"0123"}


def test_only_a_background_command_that_is_not_waited_for_is_warned_of(project, imported):
    harmless = [*LINES, "a '&' \"b & c\" \\& 2>&1 |& b &> log # R&"]
    project.write("list.txt", "\n".join(["nohup python a.py & echo $! > pid", *harmless]))
    (warning,) = imported("list.txt").warnings.splitlines()
    assert "list.txt:1: counts as done without waiting" in warning
