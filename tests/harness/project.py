"""A project in a temporary folder, driven through the real commands."""

import contextlib
import copy
import csv
import io
import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from expgrid import cli
from harness import wait_for

# Commands that source it can say: started, hold, save_on_warning. They use only `sh`.
TOOLS = """
trace=$(pwd)/trace
name=$1 dir=$2
echo "$name ${CUDA_VISIBLE_DEVICES-}" >> "$trace/starts"
echo x >> "$dir/attempts"
attempt=$(wc -l < "$dir/attempts")
# A pulse in a shared file shows life from any host or container.
hold() {
    until [ -e "$trace/go" ] || [ -e "$trace/go.$name" ]; do
        [ -d "$trace" ] || exit 9
        echo "$attempt" >> "$trace/pulse.$name"
        sleep 0.1 || true
    done
}
save_on_warning() { trap 'echo saved >> "$dir/saves"; exit 0' "${1:-TERM}"; }
"""
_LATER_KEYS = ("file_delay", "pack")  # than the first release


@dataclass
class Backend:
    """How to reach one back end from a test."""

    name: str = "local"
    flags: list[str] = field(default_factory=list)
    site: dict = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    user: str | None = None
    """Who runs the commands, if not we."""
    bin: Path = Path(sys.executable).parent
    short_time: str = "3s"
    """A time limit that leaves a command long enough to start."""
    has_snapshots: bool = False
    """Whether every test's grid gets `snapshot: true`."""

    def has_submitted(self, project, tasks):
        """Whether so many tasks have had a job each, or no more than that if they are packed."""
        jobs = self.submissions(project)
        return jobs is None or (jobs <= tasks if "pack" in self.site else jobs == tasks)

    def submissions(self, project):
        """How many jobs the scheduler has been given by this project, where there is one."""
        assert self.name == "local", "a cluster must count them"

    def live_jobs(self, project):
        """How many of them it still has, where there is one."""
        assert self.name == "local", "a cluster must count them"


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err


class Launch:
    """A `snakemake` in the background, in a process group of its own as under a terminal."""

    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def text(self):
        return self._log.read_text()

    def wait_for_text(self, text):
        wait_for(lambda: text in self.text or self.process.poll() is not None, text)
        assert text in self.text

    def signal(self, number):
        os.killpg(self.process.pid, number)

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            self.signal(signal.SIGKILL)
        self.process.wait()

    def finish(self, code=0, patience=240):
        try:
            self.process.wait(timeout=patience)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"the launch hangs:\n{self.text}") from None
        assert self.process.returncode == code, self.text
        assert "Traceback" not in self.text
        return self.text


class Project:
    def __init__(self, root, backend=None):
        self.root, self.backend = root, backend or Backend()
        self.env = {
            **os.environ,
            "PATH": f"{self.backend.bin}:{os.environ['PATH']}",
            "PWD": str(root),
            "EXPGRID_CLAIMS": str(root.parent / "claims"),
            **self.backend.env,
        }
        self.env.pop("CUDA_VISIBLE_DEVICES", None)
        self._launches = []
        with contextlib.redirect_stdout(io.StringIO()):
            assert cli.main(["init", str(root)]) == 0
        self._equip()

    def init_again(self):
        """Start over, with the `expgrid init` that is now first on the PATH."""
        site = {key: value for key, value in self.backend.site.items() if key not in _LATER_KEYS}
        self.backend = replace(self.backend, site=site, has_snapshots=False)
        shutil.rmtree(self.root)
        self.root.mkdir()
        self.run("expgrid", "init")
        self._equip()

    def _equip(self):
        self.write("tools.sh", TOOLS)
        self.write("trace/starts", "")
        self.write("trace/.gitignore", "*")  # so that a snapshot links the folder
        self.site()

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def grid(self, text):
        """`TRACE` in a command counts its start, and brings in the functions of TOOLS."""
        traced = "set -- {run} {dir}; . ./tools.sh"
        text = re.sub(r"command: (TRACE\w*)(?=[,}])", r'command: "\1"', text)
        for stage in ("prepare", "eval"):
            text = text.replace(f"TRACE_{stage}", traced.replace("{run}", f"{stage}:{{run}}"))
        text = textwrap.dedent(text.replace("TRACE", traced))
        if self.backend.has_snapshots and "snapshot:" not in text:
            text = text.replace("stages:", "snapshot: true\nstages:", 1)
        self.write("config/config.yaml", text)

    def edit(self, old, new, name="config/config.yaml"):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def site(self, **settings):
        """The back end's own settings, with these over them."""
        site = dict(self.backend.site)
        for key, value in settings.items():
            site[key] = site.get(key, {}) | value if isinstance(value, dict) else value
        self.write("config/sites.yaml", yaml.safe_dump({"default": site}))

    def run(self, *command, code=0):
        done = subprocess.run(command, capture_output=True, text=True, timeout=240, **self._how())
        outcome = Outcome(done.returncode, done.stdout, done.stderr)
        assert code is None or outcome.code == code, outcome.text
        assert "Traceback" not in outcome.text
        return outcome

    def snakemake(self, *flags, code=0):
        return self.run("snakemake", *self.backend.flags, *flags, code=code)

    def start(self, *flags):
        log = self.root.parent / f"{self.root.name}.{len(self._launches)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                ["snakemake", *self.backend.flags, *flags],
                stdout=file,
                stderr=file,
                start_new_session=True,
                **self._how(),
            )
        self._launches.append(Launch(process, log))
        return self._launches[-1]

    def expgrid(self, *words, code=0):
        if self.backend.name != "local":
            return self.run("expgrid", *words, code=code)
        # In this process, which spares each call the start of Python.
        out, err = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
        with contextlib.chdir(self.root), contextlib.redirect_stdout(out):  # noqa: SIM117
            with contextlib.redirect_stderr(err):
                outcome = Outcome(cli.main(words), out.buffer.getvalue().decode(), err.getvalue())
        assert code is None or outcome.code == code, outcome.text
        return outcome

    def status(self, *words):
        return {
            row["task"]: row for row in json.loads(self.expgrid("status", "--json", *words).out)
        }

    def states(self):
        return {task: row["state"] for task, row in self.status().items()}

    def outdated(self):
        return {task: row["outdated"] for task, row in self.status().items() if row["outdated"]}

    def printed(self, task):
        return (self.root / "results" / task / "stdout.log").read_text()

    def git(self, *words):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return self.run("git", *who, *words).out

    def dir(self, task):
        return Path(self.status()[task]["dir"])

    def record(self, task):
        """Through the task's link, with no call to a scheduler. Empty before it has one."""
        path = self.root / "results" / task / "record.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def table(self, name):
        with (self.root / f"results/tables/{name}.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    def starts(self):
        """The names of traced commands, once per start, sorted."""
        return sorted(line.split()[0] for line in self._lines("trace/starts"))

    def devices(self):
        """The CUDA_VISIBLE_DEVICES of each name's last start."""
        return dict(line.partition(" ")[::2] for line in self._lines("trace/starts"))

    def pulses(self, name):
        """The attempt number of each pulse of a command that holds."""
        return [int(line) for line in self._lines(f"trace/pulse.{name}")]

    def wait_until_holding(self, *names):
        """Until each gives a pulse from now on."""
        assert names
        before = {name: len(self.pulses(name)) for name in names}
        try:
            wait_for(
                lambda: all(len(self.pulses(n)) > before[n] for n in names), f"{names} to hold"
            )
        except AssertionError as error:
            logs = "".join(launch.text for launch in self._launches)
            raise AssertionError(f"{error}\n{logs}\n{self.expgrid('status').text}") from None

    def release(self, name=None):
        (self.root / "trace" / (f"go.{name}" if name else "go")).touch()

    def close(self):
        for launch in self._launches:
            launch.kill()
        if (self.root / "results/store").exists():
            self.expgrid("cancel", "--now", code=None)
        if (self.root / "trace").exists():
            self.release()

    def _lines(self, name):
        path = self.root / name
        return path.read_text().splitlines() if path.exists() else []

    def _how(self):
        how = {"cwd": self.root, "env": self.env, "stdin": subprocess.DEVNULL}
        if self.backend.user:
            account = pwd.getpwnam(self.backend.user)
            owner = f"{account.pw_uid}:{account.pw_gid}"
            subprocess.run(["chown", "-Rhf", "--from=0", owner, self.root.parent], check=False)
            how["env"] = self.env | {"USER": account.pw_name, "LOGNAME": account.pw_name}
            how["env"]["HOME"] = str(self.root.parent)
            how |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        return how


def copy_of(project, *flags):
    other = copy.copy(project)
    other.root, other._launches = project.root.with_name("copy"), []
    other.env = project.env | {"PWD": str(other.root)}
    subprocess.run(["cp", "-r", *flags, project.root, other.root], check=True)
    return other
