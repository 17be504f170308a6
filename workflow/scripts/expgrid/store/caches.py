"""Digests that are worked out once: of files, and of what Python source means."""

from __future__ import annotations

import io
import json
import os
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from expgrid.hook.kinds import PYTHON, digest_of, examine
from expgrid.store import files
from expgrid.store.code_archive import CodeArchive

# A second change within one tick of the file system's clock would go unseen.
_SETTLED_NANOSECONDS = 2 * 10**9


class _Cache:
    """A file under results/.expgrid that keeps what the last process to save it has asked for."""

    def __init__(self, results: str, name: str) -> None:
        self._results, self._path = results, f"{results}/.expgrid/digests/{name}.json"
        self._asked: dict[str, Any] = {}

    @cached_property
    def _saved(self) -> dict[str, Any]:
        return files.read_json(self._path) or {}

    def save(self) -> None:
        """Best effort, and only into a results folder that is there already."""
        with suppress(OSError):
            is_news = self._asked and not self._asked.items() <= self._saved.items()
            if is_news and os.path.isdir(self._results):
                os.makedirs(os.path.dirname(self._path), exist_ok=True)
                files.write_text(self._path, json.dumps(self._asked))
                self._saved = dict(self._asked)


class FileDigests(_Cache):
    """A file is read again only when its size, or the time of its last change, is new."""

    def of(self, name: str, info: os.stat_result, compute: Callable[[], str]) -> str:
        signature = [info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino]
        is_settled = time.time_ns() - info.st_ctime_ns > _SETTLED_NANOSECONDS
        entry = self._asked.get(name) or self._saved.get(name)
        if not entry or entry[:-1] != signature:
            entry = [*signature, compute()]
        if is_settled:
            self._asked[name] = entry
        return str(entry[-1])


class Meanings(_Cache):
    """Equal for Python files that differ only in comments, docstrings and layout."""

    def __init__(self, results: str, purpose: str) -> None:
        # Syntax trees differ between releases of Python, so no record holds one of these.
        super().__init__(results, f"{purpose}-{sys.implementation.cache_tag}")
        self._archive = CodeArchive(results)
        self._unread: set[str] = set()

    def save(self) -> None:
        """Only now does it write, so only now are damaged copies discarded."""
        while self._unread:
            self._archive.content(self._unread.pop())
        super().save()

    def of(self, path: str, digest: str, location: str | None = None) -> str:
        """The content is that of the file at `location`, or else the archive's."""
        if not (path.endswith(PYTHON) and digest):
            return digest
        if not (meaning := self._asked.get(digest) or self._saved.get(digest)):
            if (source := self._source(digest, location)) is None:
                self._unread.add(digest)
                return digest
            meaning = _meaning(source) or digest
        self._asked[digest] = meaning
        return str(meaning)

    def _source(self, digest: str, location: str | None) -> bytes | None:
        with suppress(OSError):
            if location and (found := examine(location))[0] == digest:
                return found[1]
        return self._archive.content(digest, discard_damaged=False)


def _meaning(source: bytes) -> str | None:
    import ast  # here, since most runners never need it

    try:
        with warnings.catch_warnings(action="ignore"):  # about the user's escape sequences
            module = ast.parse(source)
        # docopt takes a program's options, and their defaults, from its docstring.
        for node in () if b"docopt" in source else ast.walk(module):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                del node.body[: ast.get_docstring(node, clean=False) is not None]
                node.body = [line for line in node.body if not isinstance(line, ast.Pass)]
            elif isinstance(node, ast.Constant):
                node.kind = None  # u"text"
        return digest_of(ascii(ast.dump(module)).encode())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return _tokens(source)


def _tokens(source: bytes) -> str | None:
    """For the syntax of a Python that is newer than ours. Docstrings then count."""
    import tokenize

    try:
        tokens = tokenize.tokenize(io.BytesIO(source).readline)
        words = [
            token.string.strip() or token.type
            for token in tokens
            if token.type not in (tokenize.COMMENT, tokenize.NL)
        ]
    except (SyntaxError, ValueError, tokenize.TokenError):
        return None
    return digest_of(ascii(words).encode())
