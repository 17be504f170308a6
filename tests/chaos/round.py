"""One grid under fire: its launches, its trainers' pace, and an account of what faults touched."""

import json
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from chaos import invariants, witness
from harness import wait_for

TRAINERS = 12
"""Four of them are trials. The finals do not count, since they wait for no release."""
FINALS = 2
_KEPT_BACK = 4  # for the faults that need a trainer to let go, or one to strike
PACK = {"time": "40s", "gpus": 2, "cpus": 4}
_PACK_ENDS_AFTER = 25  # its time less its grace of 9 s, and less what its job takes to start it
_GRID = """
    replicas: 4
    experiments:
      a: {sweep: {lr: [1, 2]}}
      b:
        replicas: 2
        tune:
          space: {lr: {range: [3, 9]}}
          trials: 3
          metric: min:eval.score
          halving: {param: rung, values: [1, 2]}
    stages:
      prepare:
        per: []
        local: true
        command: "WORK prepare/all {dir} 2 data"
        outputs: [metrics.json, rest.json]
      train:
        command: "MARK; WORK train$mark/{run} {dir} 40 {prepare} {args} {seed}"
        outputs: [metrics.json]
        resources: {gpus: 1, time: 1h}
        grace: 3s
        retries: 1
      eval:
        command: "MARK; WORK eval$mark/{run} {dir} 2 {train}"
        resources: {time: 1h}
        grace: 3s
"""


def furnish(project):
    # The disk's errors spare the command itself, so they are no excuse for starting it again.
    work = "CHAOS_SPARED=1 {python} -IS work.py"
    # While a trial has failed another may win, whose finals have the same names but are new work.
    mark = "case {run} in b.*) mark=-{lr};; *) mark=;; esac"
    grid = _GRID.replace("WORK", work).replace("MARK", mark)
    if "pack" in project.backend.site:  # an hour fits no pack, unless it comes in slices
        grid = grid.replace("retries: 1", "retries: 1\n        slices: 2")
        grid = grid.replace("resources: {time: 1h}", "resources: {cpus: 1}")
    project.write("config/config.yaml", grid)
    project.write("work.py", Path(__file__).with_name("work.py").read_text())
    project.env.pop("NVIDIA_VISIBLE_DEVICES", None)  # the witness takes it for Docker's word


def _task_of(record):
    """As its command calls itself."""
    mark = f"-{record['tuned']['lr']}" if record["name"].startswith("b.") else ""
    return f"{record['stage']}{mark}/{record['name']}"


def met_packs_end(attempt):
    return bool(attempt.pack and attempt.warned) and (
        attempt.warned - attempt.pack.began > _PACK_ENDS_AFTER
    )


class Round:
    def __init__(self, project, dice, below):
        self.below = below
        self.project, self.root, self.dice = project, project.root, dice
        self.launch, self.is_packed = None, "pack" in project.backend.site
        self.struck_packs, self.seconds_to_clear = set(), 45
        self.released, self.hurt, self.purged, self._written_off = set(), set(), set(), set()
        self.finished = {}
        """The task of each folder that has been seen done."""
        self._finishers, self._story = {}, []
        furnish(project)
        trap = project.write(
            "trap/sitecustomize.py", Path(__file__).with_name("trap.py").read_text()
        )
        project.env["PYTHONPATH"] = str(trap.parent)

    def note(self, words):
        self._story.append(f"{time.strftime('%T')} {words}")
        (self.root.parent / "story").write_text("\n".join([*self._story, ""]))

    def is_controlled(self):
        return self.launch is not None and self.launch.process.poll() is None

    def relaunch(self):
        """As a user would, on finding that the launch has ended."""
        if not self.is_controlled():
            self.note(f"launch, after status {self.launch and self.launch.process.returncode}")
            self.launch = self.project.start()

    def wait(self, condition, what, *, relaunching=True):
        def look():
            self._note_finishers()
            if not (value := condition()):
                if relaunching:
                    self.relaunch()
                time.sleep(0.2)
            return value

        return wait_for(look, f"{what}; see {self.root.parent}", timeout=240)

    def wait_until_under_way(self):
        self.relaunch()
        self.wait(lambda: " to run" in self.launch.text, "the launch to begin")

    def pause(self, longest, shortest=0):
        end = time.monotonic() + self.dice.uniform(shortest, longest)
        self.wait(lambda: time.monotonic() >= end, "a pause", relaunching=False)

    def victim(self):
        """The attempt and the process of a trainer that cannot finish yet."""

        def staying():
            return [p for p in self._held() if not p[0].pack or p[0].pack.age() < _PACK_ENDS_AFTER]

        return self.dice.choice(self.wait(staying, "a trainer"))

    def wait_for_end_of(self, attempt):
        def has_ended():
            return all(attempt.id != other.id for other, _ in witness.live(self.root))

        self.wait(has_ended, f"{attempt.task} to stop", relaunching=False)

    def release(self, task):
        self.note(f"release {task}")
        self.released.add(task)
        self.project.release(task.partition("/")[2])

    def let_one_end(self):
        """So that a verdict is written, and a task started, in the midst of what follows."""
        if len(self.released) < TRAINERS - _KEPT_BACK and (held := self._held()):
            self.release(self.dice.choice(held)[0].task)

    def fail_new_commands(self, host, seconds):
        """`host` may be "all"."""
        mark = self.project.write("trace/breaking", str(time.monotonic() + seconds))
        mark.rename(self.root / f"trace/broken.{host}")

    def write_off(self, folder):
        """A finished task has lost its result, so its work may be done again."""
        task = self.finished.pop(folder)
        del self._finishers[task]
        self._written_off |= {a.id for a in witness.attempts(self.root) if a.task == task}

    @contextmanager
    def hurting(self, host=None):
        """Unfinished attempts, on that host or anywhere, may have to start again after this."""
        self._note_finishers()
        finished = set(self._finishers)
        before = witness.attempts(self.root)
        latest = {attempt.task: attempt for attempt in before}
        yield
        for attempt in [*latest.values(), *witness.attempts(self.root)[len(before) :]]:
            if attempt.task not in finished and host in (None, attempt.host):
                self.hurt.add(attempt.id)

    def finish(self):
        """The launch under way may fail for what it has suffered. The next one may not."""
        self.note("release all")
        for mark in self.root.glob("trace/broken.*"):
            mark.unlink()
        self.project.release()
        self.wait(lambda: not self.is_controlled(), "the launch to end", relaunching=False)
        self.relaunch()
        self.wait(lambda: not self.is_controlled(), "the last launch to end", relaunching=False)
        self.launch.finish()

    def breaches(self, undisturbed):
        def leftovers():
            return [*invariants.leftovers(self.project), *invariants.packs_left(self.root)]

        with suppress(AssertionError):  # schedulers take a moment to clear a job away
            wait_for(lambda: not leftovers(), timeout=self.seconds_to_clear)
        attempts = [a for a in witness.attempts(self.root) if a.id not in self._written_off]
        assert len(self._finishers) >= 1 + 2 * (TRAINERS + FINALS)
        assert self._finishers.keys() <= {attempt.task for attempt in attempts}
        hurt = self.hurt | {
            a.id for a in attempts if self._was_in_struck_pack(a) or met_packs_end(a)
        }
        return [
            *invariants.different_tables(self.root / "results", undisturbed),
            *invariants.finished_tasks_run_again(attempts, self._finishers),
            *invariants.restarts_without_cause(attempts, hurt),
            *invariants.lost_checkpoints(attempts),
            *invariants.twins(attempts),
            *invariants.double_bookings(attempts),
            *invariants.unpacked(attempts if self.is_packed else [], hurt),
            *leftovers(),
        ]

    def _was_in_struck_pack(self, attempt):
        """One that starts as its pack is killed finds no ancestors, and knows only its job."""
        if attempt.pack:
            return attempt.pack in self.struck_packs
        return any(attempt.job == pack.job for pack in self.struck_packs)

    def _held(self):
        trainers = (p for p in witness.live(self.root) if p[0].task.startswith("train/"))
        return sorted(
            (p for p in trainers if p[0].task not in self.released), key=lambda p: p[0].task
        )

    def _note_finishers(self):
        for folder in set(self.root.glob("results/store/[!.]*/*-*")) - self.finished.keys():
            with suppress(FileNotFoundError, NotADirectoryError):
                if (record := json.loads((folder / "record.json").read_text()))["state"] == "done":
                    self.finished[folder] = _task_of(record)
        done = set(self.finished.values())
        if fresh := done - self._finishers.keys():
            last = {attempt.task: attempt.id for attempt in witness.attempts(self.root)}
            self._finishers |= {task: last.get(task) for task in fresh}
