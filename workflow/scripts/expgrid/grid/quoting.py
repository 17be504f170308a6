"""Put values into shell text so that they stay text.

A plain word is written in place. Anything else is assigned to a variable at the top of the
script and only referred to, so the shell never parses it, however intricate the command is.
"""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, field

from expgrid.grid.template import Placeholder

_PLAIN = re.compile(r"(?!.*\.\.)[A-Za-z0-9_./:+@%-]+")
_REFERENCE = {
    "bare": '"${%s}"',
    "double": "${%s}",
    "arithmetic": "${%s}",
    "single": "'\"${%s}\"'",
    "ansi": "'\"${%s}\"$'",
}


def refusal(slot: Placeholder, words: list[str]) -> str | None:
    """Why these words cannot stand at this place as mere text, if they cannot."""
    text = " ".join(words)
    if slot.context == "arithmetic" and not re.fullmatch(r"[-+]?[0-9]+", text):
        return f'the shell would evaluate "{text}" as arithmetic here; use a whole number'
    if slot.context == "verbatim" and ("\n" in text or text.strip() == slot.terminator):
        return "its value could end this quoted here-document; pass it through env"
    return None


@dataclass
class Quoter:
    _variables: dict[str, str] = field(default_factory=dict)

    def words(self, slot: Placeholder, words: list[str]) -> str:
        """Several words stay apart where the placeholder is bare, and join inside quotes."""
        if slot.context == "verbatim" or slot.mode == "raw":
            return " ".join(words)
        return " ".join(self._word(slot, word) for word in words)

    def variable(self, slot: Placeholder, name: str) -> str:
        return _REFERENCE[slot.context] % name

    def assignments(self) -> list[str]:
        return [f"{name}={shlex.quote(text)}" for text, name in self._variables.items()]

    def _word(self, slot: Placeholder, word: str) -> str:
        if not slot.may_merge and _PLAIN.fullmatch(word):
            return word
        name = self._variables.setdefault(word, f"expgrid_{len(self._variables) + 1}")
        return self.variable(slot, name)
