"""Read the word forms and UPOS tags of a Universal Dependencies treebank."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

COLUMNS = 10
RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]+[-.][0-9]+")


class InputError(Exception):
    """A problem that the user can fix; it is shown without a traceback."""


@dataclass(frozen=True)
class Sentence:
    forms: tuple[str, ...]
    tags: tuple[str, ...]


def read_split(treebank: Path, split: str) -> list[Sentence]:
    """Read `train`, `dev` or `test`. The largest treebanks cut `train` into several files."""
    if not treebank.is_dir():
        raise InputError(
            f"{treebank}: no such folder; clone the treebank there from "
            "https://github.com/UniversalDependencies"
        )
    pattern = f"*-{split}*.conllu"
    files = sorted(path for path in treebank.glob(pattern) if not path.name.startswith("."))
    if not files:
        raise InputError(
            f"{treebank}: no {split} split (no file matches {pattern}); "
            "choose a treebank that has train, dev and test splits"
        )
    sentences = [sentence for path in files for sentence in read_conllu(path)]
    if not sentences:
        raise InputError(f"{files[0]}: the {split} split has no sentences")
    if all(form == "_" for sentence in sentences for form in sentence.forms):
        raise InputError(
            f'{files[0]}: every form is "_", so this treebank is distributed without its text; '
            "its README says how to restore it"
        )
    return sentences


def read_conllu(path: Path) -> Iterator[Sentence]:
    """Yield the syntactic words of each sentence, without range lines and empty nodes."""
    forms: list[str] = []
    tags: list[str] = []
    for where, line in _lines(path):
        if not line.strip():
            if forms:
                yield Sentence(tuple(forms), tuple(tags))
            forms, tags = [], []
        elif not line.startswith("#") and (word := _word(line, len(forms) + 1, where)):
            forms.append(word[0])
            tags.append(word[1])
    if forms:
        yield Sentence(tuple(forms), tuple(tags))


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield `file:line` and the line. Decoding line by line lets an error name its line."""
    with path.open("rb") as file:
        for number, raw in enumerate(file, start=1):
            where = f"{path}:{number}"
            try:
                line = raw.decode("utf-8")
            except UnicodeDecodeError:
                raise InputError(f"{where}: not valid UTF-8; convert the file") from None
            yield where, line.removeprefix("\ufeff").rstrip("\r\n")


def _word(line: str, expected_id: int, where: str) -> tuple[str, str] | None:
    """Return the form and tag on a line, or None for a range line or an empty node."""
    fields = line.split("\t")
    if len(fields) != COLUMNS:
        raise InputError(f"{where}: expected {COLUMNS} tab-separated columns, found {len(fields)}")
    word_id, form, _lemma, tag = fields[:4]
    if RANGE_OR_EMPTY_NODE.fullmatch(word_id):
        return None
    if word_id != str(expected_id):
        hint = "; put a blank line between sentences" if word_id == "1" else ""
        raise InputError(f'{where}: expected word ID {expected_id}, found "{word_id}"{hint}')
    if not form:
        raise InputError(f"{where}: the FORM column is empty")
    if tag in ("", "_"):
        raise InputError(f'{where}: the word "{form}" has no UPOS tag in column 4')
    return form, tag
