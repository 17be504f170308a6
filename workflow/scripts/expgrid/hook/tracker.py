"""An audit hook that writes down what one Python process imports, reads and writes.

It writes into the attempt's trace folder, which `runner/code/trace.py` reads at the end: a log
that all processes append to, and under its digest the content of each file that is new.
"""

from __future__ import annotations

import os
import stat
import sys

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
# Of files that are not code, over all processes: a data loader may open millions.
MOST_DATA_FILES = 1000
_WRITING = os.O_WRONLY | os.O_RDWR
_SHELL_PUNCTUATION = str.maketrans(dict.fromkeys("'\";&|()", " "))


class Tracker:
    def __init__(self, layout: Layout, trace: str) -> None:
        self._layout, self._trace = layout, trace
        self._kept = f"{os.environ['EXPGRID_RESULTS']}/{KEPT_FILES}"
        self._releases = Releases()
        self._seen: set[tuple[str, str]] = set()
        self._follows_data = True

    def listener(self) -> Callable[[str, tuple[Any, ...]], None]:
        handler_of = {
            "started": lambda: self._log("package", "python", sys.version.split()[0]),
            "open": self._opened,
            "exec": lambda code: self._imported(getattr(code, "co_filename", "")),
            "import": lambda _, extension, *__: self._imported(extension),
            "ctypes.dlopen": lambda library: self._note("read", library or ""),
            "os.rename": lambda _, target, *__: self._note("wrote", target),
            "os.system": lambda line: self._ran([line]),
            "subprocess.Popen": lambda _, words, folder, __: self._ran(words, folder),
        }.get

        # Called for every event, such as each id(), so it does as little as it can.
        def listen(event: str, arguments: tuple[Any, ...]) -> None:
            handler = handler_of(event)
            if handler is not None:
                try:  # noqa: SIM105
                    handler(*arguments)  # type: ignore[operator]
                except (OSError, ValueError, TypeError, AttributeError, RecursionError):
                    pass  # raised here, it would fail the user's own call

        listen("started", ())
        return listen

    def _opened(self, path: Any, _: str | None, flags: int) -> None:
        if not isinstance(path, int):
            kind = "appended" if flags & os.O_APPEND else "wrote" if flags & _WRITING else "read"
            self._note(kind, path)

    def _imported(self, module: str | None) -> None:
        if module and module[0] != "<":
            release = self._releases.news(module)
            if release:
                self._log("package", *release)
            self._note("read", module)

    def _ran(self, words: Any, folder: Any = None) -> None:
        for word in [words] if isinstance(words, (str, bytes, os.PathLike)) else words:
            text = os.fsdecode(word)
            for piece in {text, *text.translate(_SHELL_PUNCTUATION).split()}:
                path = os.path.join(os.fsdecode(folder or ""), piece)
                if piece.endswith(PROGRAMS) and os.path.isfile(path):
                    self._note("ran", path)

    def _note(self, kind: str, typed: Any) -> None:
        path = os.fsdecode(typed)
        is_code = path.endswith(CODE)
        if not (is_code or self._follows_data):
            return
        path = os.path.abspath(path)
        name = self._layout.name_of(path)
        if name is None or (kind, name) in self._seen:
            return
        self._seen.add((kind, name))
        if kind in ("wrote", "appended"):
            if is_code or self._has_room_for_data():
                self._log(kind, name)
            return
        self._seen.add(("read", name))  # we are about to open it ourselves
        info = os.stat(path)
        if stat.S_ISREG(info.st_mode) and (is_code or self._has_room_for_data()):
            digest, content = examine(path)
            self._log(kind, name, digest, str(info.st_mtime))
            if content is not None and not os.path.exists(f"{self._kept}/{digest}"):
                self._write(digest, content, os.O_EXCL, info.st_mode & 0o666)

    def _has_room_for_data(self) -> bool:
        self._follows_data = self._write("tally", b".", os.O_APPEND) <= MOST_DATA_FILES
        return self._follows_data

    def _log(self, *fields: str) -> None:
        self._write(LOG, os.fsencode(FIELD_END.join(fields) + ENTRY_END), os.O_APPEND)

    def _write(self, name: str, content: bytes, flag: int, mode: int = 0o666) -> int:
        """Returns the file's new size. No descriptor is kept, as programs close strange ones."""
        descriptor = os.open(f"{self._trace}/{name}", os.O_WRONLY | os.O_CREAT | flag, mode)
        try:
            os.write(descriptor, content)
            return os.lseek(descriptor, 0, os.SEEK_CUR)
        finally:
            os.close(descriptor)
