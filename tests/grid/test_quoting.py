"""Whatever a value holds and wherever its placeholder stands, real shells pass it on as text."""

import contextlib
import json
import random
import subprocess

import pytest

from expgrid.errors import UserError
from expgrid.grid.script import render_script
from harness.grids import load

PIECES = [
    *"'\"`$\\ \t\n*?[]{}()<>|&;#!~=,%-.:@0aé",
    *["$(touch pwned)", "`touch pwned`", "; touch pwned;", "${HOME}", "$HOME", "{v}", "{dir}"],
    *["EOF", "\nEOF\n", "..", "a[$(touch pwned)]", "\\n", "-n", "", "plain"],
]
# Each prints <, the value, and >.
PLACES = [
    "printf %s \\<{v}\\>",
    "printf '<%s>' {v}",
    'printf %s "<{v}>"',
    "printf %s '<{v}>'",
    'printf %s "<"\'{v}\'">"',
    'x={v}; printf %s "<$x>"',
    "printf %s \"$(printf '<%s>' {v})\"",
    'printf %s "$(printf %s "<{v}>")"',
    "printf %s \"`printf '<%s>' {v}`\"",
    'printf %s "<${unset_name:-{v}}>"',
    'e=; printf %s "<$e{v}>"',
    "# it's a comment with {v} and {unknown}\nprintf '<%s>' {v}",
    "printf %s \"$(case x in x) printf '<%s>' {v};; esac)\"",
    ": $((1 << 2)) \"${#HOME}\" a#b \\' ; printf '<%s>' {v}",
    'printf %s "$(cat <<EOF\n<{v}>\nEOF\n)"',
    ": <<'ONE' <<-TWO\nit's\nONE\n\t\"\n\tTWO\nprintf '<%s>' {v}",
    'printf %s "<$VALUE>"',
]
BASH_PLACES = ["printf %s $'<{v}>'", "printf %s \"$(cat <<< '<{v}>')\""]


def run(folder, command, params, shell="bash", env=None):
    stage = {"command": command, "env": env or {}}
    text = json.dumps({"experiments": {"a": {"params": params}}, "stages": {"s": stage}})
    (task,) = load(folder, text.encode()).tasks
    script = render_script(task, lambda _: "/my results/it's $HOME", "python")
    done = subprocess.run([shell, "-ec", script], cwd=folder, capture_output=True, check=True)
    assert not (folder / "pwned").exists()
    return done.stdout.decode()


@pytest.mark.parametrize("shell", ["bash", "sh"])
@pytest.mark.parametrize("seed", range(4))
def test_random_values_stay_text_in_every_place(tmp_path, shell, seed):
    places = PLACES + BASH_PLACES * (shell == "bash")
    rng = random.Random(seed)
    for _ in range(15):
        value = "".join(rng.choices(PIECES, k=rng.choice([1, 1, 3, 8])))
        printed = run(tmp_path, "\n".join(places), {"v": value}, shell, {"VALUE": "{v}"})
        assert printed == f"<{value}>" * len(places)


@pytest.mark.parametrize(
    ("command", "value", "printed"),
    [
        ("printf '<%s>' {v}", ["a b", "", "c"], "<a b><><c>"),
        ("printf '<%s>' \"{v}\"", ["a b", "c"], "<a b c>"),
        ("printf '<%s>' {v:raw}", "a 'b c'", "<a><b c>"),
        ("printf '<%s>' {dir}/x '{dir}'", 0, "</my results/it's $HOME/x></my results/it's $HOME>"),
        ("echo {v}>out; cat out", 2, "2\n"),
        ("echo {x,{v}} {1..2} {a..b}", "1,2", "x 1,2 1 2 a b\n"),
        ("x=1; echo ${x} {{v}} {} | awk '{print $1 $2 $3}'", 0, "1{v}{}\n"),
        ("""echo '{"a": {"b": {v}}}' {k:1}""", 5, '{"a": {"b": 5}} {k:1}\n'),
        ("echo $(( {v} * (1 + 1) ))", -4, "-8\n"),
        ("cat <<'EOF'\n$HOME {v}\nEOF", "$(touch pwned)", "$HOME $(touch pwned)\n"),
    ],
)
def test_lists_raw_values_and_braces_of_other_languages(tmp_path, command, value, printed):
    assert run(tmp_path, command, {"v": value}) == printed


@pytest.mark.parametrize(
    "command",
    ["echo $(({v}))", "(( {v} ))", '[[ "{v}" -gt 1 ]]', "[[ 1 -eq {v} ]]", "echo ${x[{v}]}"],
)
def test_text_is_refused_where_the_shell_would_evaluate_it(tmp_path, command):
    with pytest.raises(UserError, match="as arithmetic"):
        run(tmp_path, command, {"v": "a[$(touch pwned)]"})


def test_a_value_cannot_end_a_quoted_here_document(tmp_path):
    with pytest.raises(UserError, match="could end this quoted here-document"):
        run(tmp_path, "cat <<'EOF'\n{v}\nEOF", {"v": "x\nEOF\ntouch pwned"})


@pytest.mark.parametrize(
    ("line", "goes_on"),
    [
        ("cd missing && true", False),
        ("true &&\n  false {v} && true # it's over", False),
        ("false && cat <<EOF\ntext\nEOF", False),
        ("true && cat <<'EOF' >/dev/null\na && b\nEOF", True),
        ("[ -e missing ] && resume=1", True),
        ("false && true || true", True),
        ("if false && true\nthen false\nfi", True),
        ("case x in\nx) true && true;;\nesac", True),
        ("x='a && b\n'; true && \\\n  true", True),
    ],
)
def test_a_failing_line_stops_the_command_also_before_two_ampersands(tmp_path, line, goes_on):
    with contextlib.nullcontext() if goes_on else pytest.raises(subprocess.CalledProcessError):
        assert run(tmp_path, f"{line}\necho next", {"v": "a b"}) == "next\n"
