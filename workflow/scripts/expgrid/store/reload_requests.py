"""How `expgrid reload` talks to the live launch, which may be on another login node.

Each file bears the number of the launch's lease, so that no later launch takes it for its own.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from expgrid.store import files
from expgrid.store.folder import Store
from expgrid.store.lease import Lease

_PREFIX = "reload."
_LOOK_SECONDS = 0.5


class Answer(NamedTuple):
    is_taken_up: bool
    lines: list[str]


class Mailbox:
    def __init__(self, store: Store, lease_number: int) -> None:
        self._folder, self._number = store.private, lease_number
        self._stem = f"{store.private}/{_PREFIX}{lease_number}"
        self._sign, self._request = f"{self._stem}.open", f"{self._stem}.request"
        self._answers: dict[str, Answer] = {}
        self.has_request = False
        self.on_request: Callable[[], None] = lambda: None
        """Called in another thread, again and again until the request is answered."""

    @contextmanager
    def opened(self, grid: str) -> Iterator[None]:
        """For the launch. Answers outlast it, since it may end right after giving one."""
        for name in files.entries(self._folder):
            if name.startswith(_PREFIX):
                files.discard(f"{self._folder}/{name}")
        with suppress(OSError):  # on a full disk, a launch can still follow live work
            files.write_json(self._sign, grid)
        closed = threading.Event()
        threading.Thread(target=self._watch, args=(closed,), name="mailbox", daemon=True).start()
        try:
            yield
        finally:
            closed.set()
            files.discard(self._sign)

    def answer(self, reload: Callable[[], Answer]) -> None:
        """Once for each request, however often it is sent."""
        self.has_request = False
        with suppress(OSError):  # the request stays, for the next try
            if isinstance(token := files.read_json(self._request), int):
                if (path := self._answer_file(token)) not in self._answers:
                    self._answers[path] = reload()
                files.write_json(path, self._answers[path])
            files.remove(self._request)

    def grid(self) -> str | None:
        """That of the launch. None if the lease's holder takes no requests."""
        grid: str | None = files.read_json(self._sign)
        return grid

    def ask(self, on_wait: Callable[[], None]) -> Answer | None:
        """None if the launch ends first."""
        token = int.from_bytes(os.urandom(6))
        path = self._answer_file(token)
        try:
            while True:
                is_there = self.is_attended()  # first: it may answer, and end at once
                if (answer := files.read_json(path)) or not is_there:
                    return Answer(*answer) if answer else None
                if not files.exists(self._request):  # also where another's has displaced ours
                    files.write_json(self._request, token)
                on_wait()
                time.sleep(0.1)
        finally:
            files.discard(path)
            with suppress(OSError):
                if files.read_json(self._request) == token:
                    files.remove(self._request)

    def is_attended(self) -> bool:
        holder = Lease(self._folder).holder()
        return holder.number == self._number and holder.is_beating()

    def _answer_file(self, token: int) -> str:
        return f"{self._stem}.answer.{token}"

    def _watch(self, closed: threading.Event) -> None:
        while not closed.wait(_LOOK_SECONDS):
            if os.path.exists(self._request):
                self.has_request = True
                self.on_request()
