"""Find out where in the shell's syntax each placeholder of a command stands."""

from __future__ import annotations

import re

from expgrid.grid.template import Placeholder, Template

_SLOT = "\0"  # stands for a placeholder; a grid file cannot hold it
_HERE_DOCUMENT = re.compile(r"<<(-?)[ \t]*((?:'[^']*'|\"[^\"]*\"|\\.|[^\s;&|<>()\0])+)")
_COMPARISON = r"-(?:eq|ne|lt|le|gt|ge)"
_ARITHMETIC_BEFORE = re.compile(rf"(?:\[\[[^\]\n]*\s{_COMPARISON}\s+[\"']?|\$\{{\w+[\[:])$")
_ARITHMETIC_AFTER = re.compile(rf"[\"']?\s+{_COMPARISON}\s[^\[\n]*\]\]")
_MERGES_BEFORE = re.compile(r"(?:[$~]\w*|\0)$")

# A condition, a fallback or a compound command: there, failing is part of the logic.
_HANDLES_FAILURE = re.compile(
    r"^\s*[\[(!]|\|\||;;|(?:^|[\s;])(?:test|if|elif|else|while|until|for|case)\s"
)

_OPENERS = {
    "$((": "arithmetic",
    "$[": "brackets",
    "$(": "substitution",
    "`": "backticks",
}
_OPENERS_WHEN_BARE = {
    **_OPENERS,
    "((": "arithmetic",
    "(": "group",
    "$'": "ansi",
    "'": "single",
    '"': "double",
}
_CLOSERS = {
    "arithmetic": "))",
    "brackets": "]",
    "parentheses": ")",
    "substitution": ")",
    "group": ")",
    "backticks": "`",
    "ansi": "'",
    "single": "'",
    "double": '"',
}
_BARE = ("bare", "substitution", "group", "backticks")
_ARITHMETIC = ("arithmetic", "brackets", "parentheses")


def annotate(template: Template) -> Template:
    """Set each placeholder's context. Those in comments become plain text."""
    slots = [part for part in template if isinstance(part, Placeholder)]
    text = "".join(part if isinstance(part, str) else _SLOT for part in template)
    positions = [slot.start() for slot in re.finditer(_SLOT, text)]
    scanner = _Scanner(text)
    scanner.scan(0, len(text), "bare")
    for slot, at in zip(slots, positions, strict=True):
        before = text[max(at - 200, 0) : at]
        slot.context, slot.terminator = scanner.contexts[at]
        slot.may_merge = bool(_MERGES_BEFORE.search(before)) or text[at + 1 : at + 2] in ("<", ">")
        is_evaluated = _ARITHMETIC_BEFORE.search(before) or _ARITHMETIC_AFTER.match(text, at + 1)
        if is_evaluated and slot.context in ("bare", "double", "single"):
            slot.context = "arithmetic"
    return [
        str(part) if isinstance(part, Placeholder) and part.context == "comment" else part
        for part in template
    ]


def check_lines(template: Template) -> Template:
    """Mark the ends of lines like `cd src && train`, whose failure `set -e` would let pass."""
    text = "".join(part if isinstance(part, str) else _SLOT for part in template)
    scanner = _Scanner(text)
    scanner.scan(0, len(text), "bare")
    checked: Template = []
    offset = 0
    for part in template:
        begin = 0
        for end in scanner.unchecked_line_ends if isinstance(part, str) else ():
            if isinstance(part, str) and offset <= end < offset + len(part):
                checked += [part[begin : end - offset], Placeholder("", None, kind="check")]
                begin = end - offset
        checked.append(part[begin:] if isinstance(part, str) else part)
        offset += len(part) if isinstance(part, str) else 1
    return checked


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self.unchecked_line_ends: list[int] = []
        self.contexts: dict[int, tuple[str, str]] = {}

    def scan(self, at: int, end: int, outermost: str) -> None:
        text, stack = self._text, [outermost]
        open_cases = [0]  # per level: a `case` pattern's ")" closes nothing
        documents: list[re.Match[str]] = []
        line = ""  # without what is quoted or nested
        while at < end:
            state, char = stack[-1], text[at]
            line += char if state == "bare" else ""
            starts_word = state in _BARE and (at == 0 or text[at - 1] in " \t\n;&|(")
            if char == _SLOT:
                self.contexts[at] = _context(state), ""
            elif char == "\\" and state != "single":
                at += 1
                self._mark(at, at + 1, "escaped")
            elif len(stack) > 1 and not open_cases[-1] and text.startswith(_CLOSERS[state], at):
                at += len(_CLOSERS[stack.pop()]) - 1
                open_cases.pop()
            elif opened := _opening(text, at, state):
                at += len(opened[0]) - 1
                stack.append(opened[1])
                open_cases.append(0)
            elif starts_word and char == "#":
                line_end = self._line_end(at)
                self._mark(at, line_end, "comment")
                at = line_end - 1
            elif starts_word and re.match(r"case\s+\S+\s+in\s", text[at : at + 200]):
                open_cases[-1] += 1
            elif starts_word and open_cases[-1] and text.startswith("esac", at):
                open_cases[-1] -= 1
            elif state in _BARE and text.startswith("<<<", at):
                at += 2
            elif state in _BARE and (document := _HERE_DOCUMENT.match(text, at)):
                documents.append(document)
                self._mark(at, document.end(), "escaped")
                at = document.end() - 1
            elif state in _BARE and char == "\n":
                while documents:
                    at = self._here_document(at + 1, documents.pop(0))
                if state == "bare" and not re.search(r"(&&|\|)[\s#]*$", line):
                    if "&&" in line and not _HANDLES_FAILURE.search(line):
                        self.unchecked_line_ends.append(at)
                    line = ""
            at += 1

    def _here_document(self, start: int, opening: re.Match[str]) -> int:
        terminator = re.sub(r"['\"\\]", "", opening[2])
        indent = r"\t*" if opening[1] else ""
        last_line = re.compile(f"^{indent}{re.escape(terminator)}$", re.MULTILINE)
        found = last_line.search(self._text, start)
        body_end, end = found.span() if found else (len(self._text),) * 2
        if terminator == opening[2]:
            self.scan(start, body_end, "document")
        else:
            self._mark(start, body_end, "verbatim", terminator)
        return end

    def _mark(self, start: int, end: int, context: str, terminator: str = "") -> None:
        for at in range(start, min(end, len(self._text))):
            if self._text[at] == _SLOT:
                self.contexts[at] = context, terminator

    def _line_end(self, at: int) -> int:
        found = self._text.find("\n", at)
        return len(self._text) if found < 0 else found


def _opening(text: str, at: int, state: str) -> tuple[str, str] | None:
    if state in ("single", "ansi"):
        return None
    openers = _OPENERS_WHEN_BARE if state in _BARE else _OPENERS
    if state in _ARITHMETIC:
        openers = {**openers, "(": "parentheses"}
    return next((pair for pair in openers.items() if text.startswith(pair[0], at)), None)


def _context(state: str) -> str:
    if state in _BARE:
        return "bare"
    if state in _ARITHMETIC:
        return "arithmetic"
    return "double" if state == "document" else state
