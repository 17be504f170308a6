"""A pool of servers. The runner stays on the submitting machine; each attempt is a container."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Sequence

from expgrid.backends.pool import container, host_cache, ssh
from expgrid.backends.pool.attempt import ContainerAttempt
from expgrid.backends.pool.avoidance import failed_hosts, need_elsewhere
from expgrid.backends.pool.host_probe import (
    HostProbe,
    Label,
    container_row,
    probe_script,
    read_probe,
)
from expgrid.backends.pool.mirror import CopyFailed, Mirror
from expgrid.backends.pool.placement import Need, Placer
from expgrid.backends.pool.protocol import parse_answer
from expgrid.backends.pool.ssh import Host, NoAnswer, Session
from expgrid.backends.pool.task_settings import settings_of
from expgrid.backends.pool.wait_queue import Ticket
from expgrid.gpus.choice import Policy
from expgrid.gpus.forecast import Shortage
from expgrid.gpus.probe import BY_BUS, Gpu, model_of
from expgrid.runner.command import NotStarted
from expgrid.runner.node import Node, Wait
from expgrid.runner.shell import portable_start
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Attempt, Record, TaskFile

_LONGEST_LOCK_SECONDS = 300
_MOST_FAILED_COPIES = 3


class PoolNode(Node):
    def __init__(self, execution: Execution, task: TaskFile) -> None:
        super().__init__(execution, task)
        self._settings = settings = settings_of(task)
        policy = Policy.of(settings)
        self._placer = Placer(Need.of(task), policy, settings["cpus"])
        self._refusals: dict[str, str] = {}
        self._failed_copies: Counter[str] = Counter()
        self._swept: dict[str, float] = {}
        self._ticket = self._new_ticket()
        self._lock: Session | None = None
        """From `reserve` until the container starts, the session that holds its host's lock."""
        self._attempt: ContainerAttempt | None = None
        self._cards: list[Gpu] = []

    def reserve(self, wait: Wait) -> list[str] | None:
        try:
            while True:
                self._renew_need()
                self._ticket.take()
                need = self._placer.need
                while need is self._placer.need:  # until a host refuses, or is to be avoided
                    if not need.hosts:
                        raise NotStarted(_by_cause(self._refusals))
                    if (why := self._try_hosts(wait)) is None:
                        return [str(gpu.number) for gpu in self._cards]
                    if not wait(why, self._settings["poll"]):
                        return None
        finally:
            self._ticket.give_up()

    @staticmethod
    def mounts(task: TaskFile) -> list[str]:
        return [mount["target"] for mount in settings_of(task)["mounts"]]

    def host(self) -> str:
        assert self._attempt
        return self._attempt.host.name

    def name(self) -> str | None:
        return self.host() if self._attempt else None

    def gpu_model(self, gpus: list[str]) -> str:
        return model_of(self._cards)

    def job_id(self) -> str | None:
        return self._attempt.name if self._attempt else None

    def environment(self, gpus: list[str]) -> dict[str, str]:
        # A container numbers its own GPUs from 0, unless it is privileged and sees them all.
        sees_all = any(word.startswith("--privileged") for word in self._settings["docker_args"])
        devices = [gpu.uuid if sees_all else str(n) for n, gpu in enumerate(self._cards)]
        return {"CUDA_VISIBLE_DEVICES": ",".join(devices)} | BY_BUS

    def spawn(self, variables: dict[str, str], seconds: float) -> ContainerAttempt:
        assert self._attempt
        assert self._lock
        mem = int(variables["EXPGRID_MEM_MB"] or 0)
        run = portable_start(self.execution, self.task, variables)
        script = self._attempt.scripts.start(self.task, self._label(seconds), mem, seconds, run)
        self._attempt.prepare(self._lock, script)
        self._lock = None
        return self._attempt

    def adopt(self, attempt: Attempt) -> ContainerAttempt | None:
        host, name = self._settings["hosts"].get(attempt["host"]), attempt["job_id"]
        if host and name and name.startswith(container.PREFIX):
            self._attempt = ContainerAttempt(self.execution, self.task, host, name)
        return self._attempt

    def release(self) -> None:
        self._ticket.give_up()
        attempt, self._attempt = self._attempt, None
        self._unlock()
        if attempt:
            attempt.close()
            if attempt.refusal:
                self._refuse(attempt.host, attempt.refusal)

    def continues_in_place(self, record: Record) -> bool:
        return True

    def _try_hosts(self, wait: Wait) -> Shortage | str | None:
        """None once a host is locked and has room. Else why not."""
        if (ahead := self._ticket.ahead()) is None:
            return f"waiting for {self._placer.need}, behind earlier tasks"
        if self._renew_need():
            return f"waiting for {self._placer.need}"
        hosts = {name: self._settings["hosts"][name] for name in self._placer.need.hosts}
        known = {name: probe for name, host in hosts.items() if (probe := host_cache.latest(host))}
        need = self._placer.need
        if self._refusals and all(need.never_fits(name, known.get(name)) for name in hosts):
            raise NotStarted(_by_cause(self._refusals))
        obstacles = dict.fromkeys(hosts, "it has not answered yet") | self._refusals
        swept = [name for name, probe in known.items() if self._sweep(hosts[name], probe)]
        for name in sorted(self._placer.order(known), key=failed_hosts(self.execution).count):
            host, probe = hosts[name], known[name]
            has_changed = name in swept or host_cache.has_news(host)
            placed = self._placer.place(name, probe, ahead)
            if not isinstance(placed, str) or (has_changed and not probe.silence):
                placed = self._send_files(host, wait) or self._claim(host, ahead)
            if not isinstance(placed, str):
                return None
            obstacles[name] = placed
        host_cache.refresh(hosts.values(), self._settings["poll"])
        outlook = self._placer.outlook(known)
        return Shortage(f"{need}{outlook} ({_by_cause(obstacles)})", has_forecast=bool(outlook))

    def _claim(self, host: Host, ahead: Sequence[Need]) -> list[Gpu] | str:
        """Look again under the host's lock, and keep it if there is room."""
        self._lock, begun = Session(host, _LONGEST_LOCK_SECONDS), time.time()
        patience = container.LOCK_SECONDS + host_cache.PROBE_SECONDS
        try:
            text = self._lock.ask(container.LOCK + probe_script(), patience, is_last=False)
        except NoAnswer as silence:
            text = str(silence)
        probe, answer = read_probe(text), parse_answer(text)
        placed = self._placer.place(host.name, probe, ahead)
        if answer and answer["busy"]:
            placed = answer["busy"][0]
        elif self._sweep(host, probe):
            placed = "a cancelled task is being removed"
        if isinstance(placed, str):
            self._unlock()
        else:
            name, self._cards = container.new_name(self.task), placed
            self._attempt = ContainerAttempt(self.execution, self.task, host, name)
            text += container_row(name, self._label(self.task["time"] or math.inf))
        host_cache.post(host, text, begun)
        return placed

    def _send_files(self, host: Host, wait: Wait) -> str | None:
        """Before the claim, so that no GPU stands locked during a copy. Returns what went wrong."""
        if not self._settings["mirror"]:
            return None
        mirror = Mirror(host, self._settings, self.execution)
        try:
            mirror.send(self.task, lambda: wait(f"copying files to {host.name}", 1))
        except CopyFailed as error:
            problem, begun = f"cannot copy files to it: {error}", time.time()
            try:
                ssh.ask(host, ":")
                self._failed_copies[host.name] += not self.execution.is_cancelled()
            except NoAnswer as silence:
                host_cache.post(host, str(silence), begun)
            if self._failed_copies[host.name] >= _MOST_FAILED_COPIES:
                self._refuse(host, problem)
            return problem
        return None

    def _sweep(self, host: Host, probe: HostProbe) -> bool:
        """Remove containers that already have their verdict. True if one was still running."""
        has_stopped_one = False
        for found in container.concluded(probe):
            if time.time() - self._swept.get(found.name, 0) > 60:
                self._swept[found.name] = time.time()
                script = container.removal(found, self._settings)
                if found.is_live:
                    has_stopped_one = True
                    try:
                        ssh.ask(host, script)
                    except NoAnswer:
                        del self._swept[found.name]
                elif self._is_left_over(found.label.folder):
                    ssh.tell(host, script)
        return has_stopped_one

    def _is_left_over(self, folder: str) -> bool:
        """Or else its own runner is removing it just now."""
        holder = Execution(folder).lease().holder()
        return holder.presence() == "gone" and (
            bool(holder.process) or time.time() - holder.beat > 10
        )

    def _refuse(self, host: Host, why: str) -> None:
        self.execution.note(f"cannot start on {host.name}: {why}")
        # Sorted, so that tasks which are refused alike say so in the same words.
        self._refusals = dict(sorted((self._refusals | {host.name: why}).items()))
        self._renew_need()

    def _renew_need(self) -> bool:
        need = need_elsewhere(self.execution, self.task, self._refusals)
        if has_changed := need != self._placer.need:
            self._placer = self._placer._replace(need=need)
            self._ticket.give_up()
            self._ticket = self._new_ticket()
        return has_changed

    def _new_ticket(self) -> Ticket:
        submission = self.execution.submission()
        place = (submission["time"], submission["token"]) if submission else (time.time(), "")
        return Ticket(self.execution.results, *place, self._placer.need)

    def _label(self, seconds: float) -> Label:
        task, uuids = self.task, [gpu.uuid for gpu in self._cards]
        until = None if math.isinf(seconds) else round(time.time() + seconds)
        cpus = self._placer.need.cpus
        return Label(task["label"], self.execution.path, uuids, task["gpu_mem"], cpus, until)

    def _unlock(self) -> None:
        if self._lock:
            self._lock.close()
        self._lock = None


def _by_cause(problems: dict[str, str]) -> str:
    hosts: dict[str, list[str]] = {}
    for host, problem in problems.items():
        hosts.setdefault(problem, []).append(host)
    return ". ".join(f"{', '.join(names)}: {problem}" for problem, names in hosts.items())


NODE = PoolNode
