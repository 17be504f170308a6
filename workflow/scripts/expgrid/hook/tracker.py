"""Writes down what one Python process imports, reads and writes.

It writes into the attempt's trace folder, which `runner/code/trace.py` reads at the end: a log
that all processes append to, and under its digest the content of each file that is new.
"""

from __future__ import annotations

import os
import stat

from .kinds import CODE, PROGRAMS, examine
from .layout import Layout
from .releases import Releases

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

LOG, FIELD_END, ENTRY_END = "log", "\0", "\0\n"
KEPT_FILES = "store/.code/files"
"""Where a results folder has the contents that earlier tasks have used."""
# Over all processes. A data loader may open millions of files, and they may be named like configs.
_MOST_FILES = {"data": 1000, "configs": 2000}
# Beyond these it is probably a data set. If not, the runner keeps them when the attempt ends.
_MOST_COPIES_OF_DATA = 20
_NO_FILE_OF_OURS = ("<", os.path.dirname(os.__file__) + "/")
_SHELL_PUNCTUATION = str.maketrans(dict.fromkeys("'\";&|()", " "))


class Tracker:
    def __init__(self, layout: Layout, trace: str) -> None:
        self._layout, self._trace = layout, trace
        self._kept = f"{os.environ['EXPGRID_RESULTS']}/{KEPT_FILES}"
        # Over NFS, hosts that append to one file overwrite each other.
        rank = os.environ.get("EXPGRID_NODE_RANK", "0")
        self._log = LOG if rank == "0" else f"{LOG}.{rank}"
        self._releases = Releases()
        self._seen: set[tuple[str, str]] = set()
        self._counts: dict[str, int] = {}
        self._full: set[str] = set()

    def handlers(self) -> dict[str, Callable[..., object]]:
        """By audit event."""
        return {
            "open": self._opened,
            "exec": lambda code: self._imported(getattr(code, "co_filename", "")),
            "import": lambda _, extension, *__: self._imported(extension),
            "ctypes.dlopen": lambda library: self.note("read", library or ""),
            "os.rename": lambda _, target, *__: self.note("wrote", target),
            "os.system": lambda line: self._ran([line], None, None),
            "subprocess.Popen": lambda _, words, folder, env: self._ran(words, folder, env),
        }

    def note(self, kind: str, typed: Any) -> None:
        path = os.fsdecode(typed)
        sort = (
            "programs" if path.endswith(PROGRAMS) else "configs" if path.endswith(CODE) else "data"
        )
        if sort in self._full:
            return
        path = os.path.abspath(path)
        name = self._layout.name_of(path)
        if name is None or (kind, name) in self._seen:
            return
        self._seen.add((kind, name))
        if kind in ("wrote", "appended"):
            if self._has_room(sort):
                self.log(kind, name)
            return
        self._seen.add(("read", name))  # we are about to open it ourselves
        info = os.stat(path)
        if stat.S_ISREG(info.st_mode) and self._has_room(sort):
            digest, content = examine(path)
            self.log(
                kind, name, digest, str(info.st_mtime), "binary" if content is None else "text"
            )
            is_worth_it = sort != "data" or self._counts[sort] <= _MOST_COPIES_OF_DATA
            if content is not None and is_worth_it and not os.path.exists(f"{self._kept}/{digest}"):
                self._write(digest, content, os.O_EXCL, info.st_mode & 0o666)

    def log(self, *fields: str) -> None:
        self._write(self._log, os.fsencode(FIELD_END.join(fields) + ENTRY_END), os.O_APPEND)

    def _opened(self, path: Any, _: str | None, flags: int) -> None:
        if isinstance(path, int) or (isinstance(path, str) and path.endswith(".pyc")):
            return
        if flags & (os.O_WRONLY | os.O_RDWR):
            self.note("appended" if flags & os.O_APPEND else "wrote", path)
        if not flags & (os.O_WRONLY | os.O_CREAT):
            self.note("read", path)

    def _imported(self, module: str | None) -> None:
        if module and ("/site-packages/" in module or "/dist-packages/" in module):
            release = self._releases.news(module)
            if release:
                self.log("package", *release)
        elif module and not module.startswith(_NO_FILE_OF_OURS):
            self.note("read", module)

    def _ran(self, words: Any, folder: Any, env: Any) -> None:
        env, hook = os.environ if env is None else env, os.environ.get("EXPGRID_HOOK", "")
        if "EXPGRID_TRACE" in env and hook not in env.get("PYTHONPATH", ""):
            env["PYTHONPATH"] = ":".join(filter(None, (hook, env.get("PYTHONPATH"))))
        for word in [words] if isinstance(words, (str, bytes, os.PathLike)) else words:
            text = os.fsdecode(word)
            for piece in {text, *text.translate(_SHELL_PUNCTUATION).split()}:
                path = os.path.join(os.fsdecode(folder or ""), piece)
                if piece.endswith(PROGRAMS) and os.path.isfile(path):
                    self.note("ran", path)

    def _has_room(self, sort: str) -> bool:
        if sort in _MOST_FILES:
            self._counts[sort] = self._write(sort, b".", os.O_APPEND)
            if self._counts[sort] > _MOST_FILES[sort]:
                self._full.add(sort)
        return sort not in self._full

    def _write(self, name: str, content: bytes, flag: int, mode: int = 0o666) -> int:
        """Returns the file's new size. No descriptor is kept, as programs close strange ones."""
        descriptor = os.open(f"{self._trace}/{name}", os.O_WRONLY | os.O_CREAT | flag, mode)
        try:
            os.write(descriptor, content)
            return os.lseek(descriptor, 0, os.SEEK_CUR)
        finally:
            os.close(descriptor)
