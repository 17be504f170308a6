"""The scripts that start, await, stop and remove the container of one attempt."""

from __future__ import annotations

import math
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from shlex import quote

from expgrid.backends.pool.host_probe import Container, HostProbe, Label
from expgrid.backends.pool.paths import outside_inputs
from expgrid.backends.pool.protocol import quote_path, shell_source
from expgrid.backends.pool.task_settings import Mount, Settings
from expgrid.errors import UserError
from expgrid.runner.code.workdir import workdir_of
from expgrid.runner.shell import (
    CHOOSE_SHELL,
    ENDED_AFTER_WARNING,
    FILTERS,
    KILLING,
    LAUNCHERS,
    RUN_START,
    SHELLS,
)
from expgrid.runner.signals import STOP_SIGNALS
from expgrid.runner.warning import bit
from expgrid.store.execution import Execution
from expgrid.store.record_schema import TaskFile

PREFIX = "expgrid-"
REMOVAL_DELAY_SECONDS = 2  # Docker is just then starting the next task on the same GPU
LOCK_SECONDS = 30
_UNREADABLE_SECONDS = 60  # for a disk that falters just as a container's ending is read
# The same lock as that of tasks launched on the host itself. It lasts until the session ends.
LOCK = f"""
[ -d "$claims" ] || mkdir -m 1777 "$claims" 2>/dev/null
exec 9<"$claims"
flock -w {LOCK_SECONDS} 9 || say busy "another launch holds its lock"
"""


def new_name(task: TaskFile) -> str:
    readable = re.sub(r"[^A-Za-z0-9_.]+", "-", task["label"])[:80]
    return f"{PREFIX}{readable}-{os.urandom(4).hex()}"


def warning_constants(signal: str) -> str:
    """For outermost.sh."""
    programs = f"shells='{' '.join(SHELLS)}' launchers='{' '.join(LAUNCHERS)}'"
    return f"{programs} caught={bit(signal)} all={sum(map(bit, STOP_SIGNALS))}"


def entry_script(task: TaskFile) -> str:
    texts = {"start": RUN_START, "filters": " ".join(FILTERS)}
    texts |= {"killing": f"[expgrid] {KILLING}", "ended": f"[expgrid] {ENDED_AFTER_WARNING}"}
    parts = [" ".join(f"{name}={quote(text)}" for name, text in texts.items())]
    if task.get("signal_to") == "outermost":
        parts += [warning_constants(task["signal"]), shell_source("outermost.sh")]
    entry = "\n".join([*parts, shell_source("measure.sh"), shell_source("entry.sh")])
    if task["signal"] == "INT":  # entry.sh then needs bash, which with --posix reads no BASH_ENV
        in_bash = 'exec "$EXPGRID_SHELL" --posix -c "$script" "$0" "$@"'
        entry = f'script={quote(entry)}\n[ "$EXPGRID_SHELL" = sh ] || {in_bash}\neval "$script"'
    return f"{CHOOSE_SHELL}\n{entry}"


def concluded(probe: HostProbe) -> list[Container]:
    """Those whose attempts have a verdict, so that they are leftovers or were given up."""
    found = []
    for container in probe.containers:
        with suppress(OSError, UserError):  # it may be anybody's
            execution = Execution(container.label.folder)
            if container.id != "-" and has_recorded_end(execution, container.name):
                found.append(container)
    return found


def removal(leftover: Container, settings: Settings) -> str:
    return Scripts(leftover.label.folder, leftover.name, settings).remove(keeps_logs=True)


def has_recorded_end(execution: Execution, name: str) -> bool:
    history = record["history"] if (record := execution.record()) else []
    return any(attempt["job_id"] == name and attempt["ended"] for attempt in history)


class Scripts:
    def __init__(self, folder: str, name: str, settings: Settings) -> None:
        self._folder, self._name, self._settings = folder, quote(name), settings
        self.trace = f"{folder}/.{name}"
        """What the names of the files that entry.sh reads and writes begin with."""
        self._trace_on_host = quote_path(self._on_host(self.trace))

    def start(self, task: TaskFile, label: Label, mem: int | None, seconds: float, run: str) -> str:
        """Says "started", or "refused" if the command has certainly not run."""
        unseen = f"it does not see {task['project']}; mount it there, or set shared_fs: false"
        return f"""
export EXPGRID_START={quote(run)}
groups=$(for group in $(id -G); do echo "--group-add=$group"; done)
if [ ! -e {quote_path(self._on_host(self._folder))}/command.sh ]; then
    say refused {quote(unseen)}
elif said=$({self.run_line(task, label, mem, seconds)} 2>&1 9<&-); then
    say started yes
    {self._mirror_claim(label)}
else
    docker rm --force {self._name} >/dev/null 2>&1
    {self._is_gone()} && [ ! -e {self._trace_on_host}.clock ] && say refused "$said"
fi"""

    def run_line(self, task: TaskFile, label: Label, mem: int | None, seconds: float) -> str:
        settings, grace = self._settings, task["grace"]
        workdir = workdir_of(Execution(self._folder), task)
        options = ["--pull=never", "--init=false", "--entrypoint=sh", "--env=EXPGRID_START"]
        options += [f"--label=expgrid={label.text()}", f"--workdir={workdir}"]
        options += [f"--env=HOME={settings['home']}", f"--stop-timeout={math.ceil(grace) + 1}"]
        options.append("--stop-signal=SIGTERM")  # the one that entry.sh heeds, not the image's
        # Without the inner quotes Docker reads the list as CSV, and grants one GPU.
        devices = f'--gpus="device={",".join(label.uuids)}"'
        options.append(devices if label.uuids else "--env=NVIDIA_VISIBLE_DEVICES=void")
        options += [f"--memory={mem}m"] if mem else []
        options += [f"--shm-size={settings['shm_size']}m"] if settings["shm_size"] else []
        user = '--user="$(id -u):$(id -g)" --env=USER="$(id -un)" $groups'
        logs = f"{self.trace}." if settings["mirror"] else f"{self._folder}/"
        warn_at = -1 if math.isinf(seconds) else max(round(100 * (seconds - grace)), 0)
        arguments = [self.trace, logs, task["signal"], str(warn_at), str(round(100 * grace))]
        return " ".join(
            [
                f"docker run --detach --name={self._name}",
                quote(f"--user={settings['user']}") if settings["user"] else user,
                shlex.join(options),
                *map(_mount_option, self._mounts(task)),
                shlex.join([*settings["docker_args"], settings["image"]]),
                shlex.join(["-c", entry_script(task), task["label"], *arguments]),
            ]
        )

    def wait(self, *, has_started: bool) -> str:
        """Says "state" only if Docker did: `docker wait` prints 0 for what never ran."""
        fields = "{{.State.Status}} {{.State.ExitCode}} {{.State.OOMKilled}}"
        # A start that we did not see through may be under way.
        await_start = "" if has_started else 'flock -s "$claims" true 2>/dev/null'
        folder = quote_path(self._on_host(self._folder))
        return f"""
{await_start}
code=$(docker wait {self._name} 2>/dev/null)
tries={0 if self._settings["mirror"] else _UNREADABLE_SECONDS}
until ending=$(cat {self._trace_on_host}.ending 2>/dev/null) ||
    {{ [ "$code" != 0 ] && cat {folder}/command.sh >/dev/null 2>&1; }}; do
    [ $((tries -= 1)) -ge 0 ] && sleep 1 || break
done
if [ "$code $ending" = "0 exit 0" ]; then
    say state "exited 0 false"
elif state=$(docker inspect --type=container --format='{fields}' {self._name} 2>/dev/null); then
    say state "$state"
    say log "$(docker logs --tail=3 {self._name} 2>&1)"
elif {self._is_gone()}; then
    say state "gone 0 false"
fi
say ending "${{ending:-$(cat {self._trace_on_host}.ending 2>/dev/null)}}"
say clock "$(tail -n 1 {self._trace_on_host}.clock 2>/dev/null)"
say used "$(tail -n 3 {self._trace_on_host}.used 2>/dev/null)"
"""

    def stop(self, request: str, *, by_force: bool) -> str:
        """The file is for the container's alarm. Force is for one that does not heed it."""
        force = f"docker kill {self._name} >/dev/null 2>&1" if by_force else ""
        return f"echo {request} >{self._trace_on_host}.stop\n{force}"

    def remove(self, *, keeps_logs: bool = False) -> str:
        kinds = ["clock", "ending", "stop", "used"]
        kinds += [] if keeps_logs else ["stdout.log", "stderr.log"]
        return f"""
docker rm --force --volumes {self._name} >/dev/null 2>&1 9<&- || {self._is_gone()} &&
    rm -f {" ".join(f"{self._trace_on_host}.{kind}" for kind in kinds)}
"""

    def remove_copies(self, project: str) -> str:
        """Of a finished task's code, in the mirror. A link there is that of a later task."""
        execution = Execution(self._folder)
        work, trace = (quote_path(self._on_host(p)) for p in (execution.work, execution.trace))
        return f"rm -rf {trace}; [ -L {work}{quote(project)} ] || rm -rf {work}"

    def _is_gone(self) -> str:
        listing = f"docker ps --all --quiet --filter=name={self._name}"
        return f'{{ listed=$({listing} 2>/dev/null) && [ -z "$listed" ]; }}'

    def _mirror_claim(self, label: Label) -> str:
        """Tasks launched on the host itself read claim files, not labels."""
        if not label.uuids:
            return ":"
        return f"""(
        claim="$claims"/pool-{self._name}
        exec 8>"$claim" && chmod 644 "$claim" && flock 8 &&
            printf '%s\\n' {quote(label.text())} >&8
        {{ docker wait {self._name}; rm -f "$claim"; }} 9<&- &
    ) >/dev/null 2>&1"""

    def _mounts(self, task: TaskFile) -> Iterator[Mount]:
        own = {mount["target"]: mount for mount in self._settings["mounts"]}
        yield from own.values()
        writable = (task["project"], Execution(self._folder).results)
        for path in dict.fromkeys([*writable, *outside_inputs(task, self._settings)]):
            if path not in own:
                source = self._on_host(path)
                yield {"source": source, "target": path, "is_read_only": path not in writable}

    def _on_host(self, path: str) -> str:
        return f"{self._settings['mirror'] or ''}{path}"


def _mount_option(mount: Mount) -> str:
    """Unlike -v, this refuses a missing source. Docker reads it as a row of CSV."""
    source, target = (path.replace('"', '""') for path in (mount["source"], mount["target"]))
    rest = f'","target={target}"{",readonly" if mount["is_read_only"] else ""}'
    return quote('--mount=type=bind,"source=') + quote_path(source) + quote(rest)
