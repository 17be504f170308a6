"""One container, from its start to its removal, across any silence of its host."""

from __future__ import annotations

import math
import os
import re
import time
from contextlib import suppress

from expgrid.backends.pool import host_cache, ssh, wait_queue
from expgrid.backends.pool.container import REMOVAL_DELAY_SECONDS, Scripts, has_recorded_end
from expgrid.backends.pool.mirror import CopyFailed, Mirror, MirrorGone
from expgrid.backends.pool.protocol import Answer, parse_answer
from expgrid.backends.pool.ssh import Host, NoAnswer, Session
from expgrid.backends.pool.task_settings import settings_of
from expgrid.backends.pool.usage import usage_from
from expgrid.errors import UserError
from expgrid.runner.command import NotStarted
from expgrid.runner.remote_attempt import Ending, RemoteAttempt, Wait
from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.record_schema import TaskFile

_START_SECONDS = 90
_ALARM_SECONDS = 5  # for the container's alarm to act before Docker is asked to
_KILL_SECONDS = 20
_DOCKER_RESTARTED = "255"  # the exit code of a container that Docker finds dead when it starts


class ContainerAttempt(RemoteAttempt):
    def __init__(self, execution: Execution, task: TaskFile, host: Host, name: str) -> None:
        self._execution, self._task, self._settings = execution, task, settings_of(task)
        self.host, self.name = host, name
        self.scripts = Scripts(execution.path, name, self._settings)
        self.refusal: str | None = None
        """Why its host would not start it."""
        self._session: Session | None = None
        self._start_script = ""
        self._has_started = False
        self._next_try = 0.0
        self._last_words: Answer | None = None
        self._stop_script: str | None = None
        self._kill_at = math.inf
        self._is_given_up = False

    def prepare(self, lock: Session, start_script: str) -> None:
        self._session, self._start_script = lock, start_script

    def proceed(self) -> None:
        assert self._session
        answer = None
        with suppress(NoAnswer):  # it may have started; waiting for it will tell
            answer = parse_answer(self._session.ask(self._start_script, _START_SECONDS))
        self._hang_up()
        if answer and answer["refused"]:
            self.refusal = _dockers_words(answer["refused"])
            self._announce()
            raise NotStarted(self.refusal, is_final=False)
        self._has_started = bool(answer and answer["started"])

    def has_ended(self) -> bool:
        if self._last_words or self._is_given_up:
            return True
        if self._session is None and self._is_worth_a_try():
            self._session = Session(self.host, None, "waits")
            self._session.send(self.scripts.wait(has_started=self._has_started))
        if self._session is None:
            return False
        with suppress(NoAnswer):
            if (heard := self._session.listen(0)) is None:
                return False
            answer = parse_answer(heard)
            if answer and re.match("exited|dead|created|gone", "".join(answer["state"])):
                self._last_words = answer
                self._announce()
        self._hang_up()
        self._next_try = time.monotonic() + self._settings["poll"]
        return self._last_words is not None

    def stop(self, *, at_once: bool) -> None:
        now = time.monotonic()
        self._kill_at = min(self._kill_at, now + (0 if at_once else self._task["grace"]))
        request = "kill" if at_once else "warn"
        script = self.scripts.stop(request, by_force=now > self._kill_at + _ALARM_SECONDS)
        is_heard = now < self._kill_at + _ALARM_SECONDS + _KILL_SECONDS
        if script != self._stop_script:
            try:
                ssh.ask(self.host, script, _KILL_SECONDS)
                self._stop_script, self._next_try = script, 0
            except NoAnswer:
                is_heard = False
        if not is_heard and self._execution.is_cancelled():
            self._give_up()

    def collect(self, wait: Wait) -> Ending:
        if self._last_words and self._settings["mirror"]:
            try:
                self._fetch(self._last_words, wait)
            except MirrorGone:
                detail = f"its results vanished from {self.host.name} before they were fetched"
                return Ending(outcome="lost", detail=detail)
        if self._is_given_up or not self._last_words:
            return Ending(detail=f"cancelled by the user while {self.host.name} did not answer")
        _revalidate(self._execution, self._task)
        return ending_from(self._last_words, self.host.name, has_started=self._has_started)

    def close(self) -> None:
        """The container is removed only once its verdict is on disk."""
        self._hang_up()
        if not self._is_given_up and has_recorded_end(self._execution, self.name):
            script = f"sleep {REMOVAL_DELAY_SECONDS}\n{self.scripts.remove()}"
            if self._settings["mirror"] and self._execution.state() == "done":
                script += self.scripts.remove_copies(self._task["project"])
            ssh.tell(self.host, script)

    def _is_worth_a_try(self) -> bool:
        """After a silence, one shared probe looks for the host, not every runner."""
        if not self._next_try:
            return True
        host_cache.refresh([self.host], self._settings["poll"])
        probe = host_cache.latest(self.host)
        return time.monotonic() >= self._next_try and probe is not None and not probe.silence

    def _fetch(self, last_words: Answer, wait: Wait) -> None:
        execution, record = self._execution, self._execution.record()
        assert record
        mirror, why = Mirror(self.host, self._settings, execution), ""

        def pause() -> bool:
            # A cancelled task's checkpoint is still worth bringing back.
            if not wait(why or f"copying results from {self.host.name}", 1):
                if not execution.is_cancelled():
                    raise UserError(f"{self._task['label']}: the next launch fetches its results")
                return not why and not execution.is_cancelled(at_once=True)
            return True

        if last_words["ending"] and not last_words["clock"]:  # the clock is written first
            raise MirrorGone
        while True:
            try:
                return mirror.fetch(
                    record["history"][-1], pause, is_whole=bool(last_words["clock"])
                )
            except CopyFailed as error:
                why = f"cannot fetch its results from {self.host.name} yet: {error}"
            next_try = time.monotonic() + 3 * self._settings["poll"]
            while time.monotonic() < next_try:
                if not pause():
                    return self._give_up()

    def _give_up(self) -> None:
        """On a shared disk the container reads this. Else a later runner removes it."""
        self._is_given_up = True
        files.write_text(f"{self.scripts.trace}.stop", "kill\n")

    def _announce(self) -> None:
        host_cache.announce(self.host)
        wait_queue.wake_the_first()

    def _hang_up(self) -> None:
        if self._session:
            self._session.close()
        self._session = None


def ending_from(last_words: Answer, host: str, *, has_started: bool) -> Ending:
    state, code, was_out_of_memory = last_words["state"][0].split()
    cause, _, status = "".join(last_words["ending"]).partition(" ")
    clock = "".join(last_words["clock"])
    seconds = int(clock) / 100 if clock.isdigit() else None
    ran = Ending(seconds=seconds, used=usage_from(last_words["used"]) or None)
    if cause == "exit" and status.isdigit():
        return ran._replace(code=int(status), kernel_killed=was_out_of_memory == "true")
    if cause in ("warn", "kill"):
        return ran
    if cause == "timeout":
        return ran._replace(outcome="timeout")
    if cause == "preempted" or code == _DOCKER_RESTARTED:
        return ran._replace(outcome="preempted", detail=f"Docker stopped its container on {host}")
    if was_out_of_memory == "true":
        return ran._replace(outcome="oom", detail="ran out of host memory")
    if not clock and state in ("exited", "dead"):
        said = "; ".join(last_words["log"]) or f"exit status {code}"
        return Ending(outcome="submit", detail=f"its container on {host} could not begin: {said}")
    if not clock and not has_started:
        return Ending(outcome="preempted", detail=f"its start on {host} was cut short", seconds=0)
    how = "was removed" if state == "gone" else f"was killed (exit status {code})"
    return ran._replace(outcome="lost", detail=f"its container on {host} {how}")


def _dockers_words(lines: list[str]) -> str:
    said = " ".join(
        text
        for text in lines
        if not re.match(r"WARNING|(See|Run) 'docker run --help'|[0-9a-f]{64}$|time=", text)
    )
    return re.sub(r"^docker: (Error response from daemon: )?", "", said).rstrip(".")


def _revalidate(execution: Execution, task: TaskFile) -> None:
    """Opening a folder makes NFS forget that the outputs were not there."""
    for output in ("", *task["outputs"]):
        folder = execution.path
        for name in ("out", *output.split("/")):
            with suppress(OSError):
                os.listdir(folder)
            folder = f"{folder}/{name}"
