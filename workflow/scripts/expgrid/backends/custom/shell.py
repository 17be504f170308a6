"""The site's shell commands: fill in their placeholders, and run them."""

from __future__ import annotations

from collections.abc import Mapping
from subprocess import CompletedProcess

from expgrid.backends.answers import Unreachable
from expgrid.backends.commands import call, one_line
from expgrid.grid.quoting import Quoter
from expgrid.grid.shell_syntax import annotate
from expgrid.grid.template import parse, placeholders


def placeholders_in(template: str) -> list[str]:
    return [slot.name for slot in placeholders(annotate(parse(template, set())))]


def fill(template: str, values: Mapping[str, list[str]]) -> str:
    """Each value stays text, wherever in the shell's syntax its placeholder stands."""
    quoter = Quoter()
    command = "".join(
        part if isinstance(part, str) else quoter.words(part, values[part.name])
        for part in annotate(parse(template, set()))
    )
    return "; ".join([*quoter.assignments(), command])


def run(role: str, command: str, project: str) -> CompletedProcess[str]:
    """A failure in any line, or anywhere in a pipe, is the command's."""
    try:
        return call(["bash", "-e", "-o", "pipefail", "-c", command], cwd=project)
    except Unreachable as error:
        raise Unreachable(f"{role} failed: {error}") from None


def complaint(role: str, answer: CompletedProcess[str]) -> str:
    words = one_line(answer.stderr) or one_line(answer.stdout)[:200]
    return f"{role} failed: {words or f'exit status {answer.returncode}'}"
