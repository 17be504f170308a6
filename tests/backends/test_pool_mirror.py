"""The mirror with a real rsync, and a local shell in place of ssh."""

import shutil
import time
from pathlib import Path

import pytest

from expgrid.backends.pool.mirror import Mirror, MirrorGone
from expgrid.backends.pool.ssh import Host
from expgrid.store.execution import Execution

pytestmark = pytest.mark.skipif(not shutil.which("rsync"), reason="needs rsync")


class Here(Host):
    def ssh(self, lane="calls"):
        return ["sh", "-c", 'shift; eval "$*"', "sh"]


def pause():
    time.sleep(0.002)
    return True


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class Copies:
    def __init__(self, folder):
        self.project, self.root = folder / "project", folder / "my mirror"
        self.task = self.project / "results/store/train/x"
        write(self.task / "command.sh")
        settings = {"mirror": str(self.root), "mounts": [], "exclude": []}
        self.mirror = Mirror(Here("gpu1", None, "", True), settings, Execution(str(self.task)))

    def send(self):
        self.mirror.send({"project": str(self.project), "inputs": []}, pause)

    def there(self, path):
        return Path(f"{self.root}{path}")


@pytest.fixture
def copies(tmp_path):
    return Copies(tmp_path)


def test_a_deleted_folder_leaves_the_mirror_but_for_what_commands_wrote(copies):
    data = copies.project / "data"
    for name in ("es/deep/1", "eu/1", "fr"):
        write(data / name)
    copies.send()
    for name in ("es/__pycache__/a.pyc", "eu/cache"):
        write(copies.there(data / name))
    shutil.rmtree(data)
    write(data / "fr/1")
    copies.send()
    left = {str(path.relative_to(copies.there(data))) for path in copies.there(data).rglob("*")}
    assert left == {"eu", "eu/cache", "fr", "fr/1"}


def test_the_file_of_parameters_is_sent_with_the_command(copies):
    write(copies.task / "args.json", '{"lr": 1}')
    copies.send()
    assert copies.there(copies.task / "args.json").read_text() == '{"lr": 1}'


def test_a_vanished_mirror_deletes_nothing_here(copies):
    write(copies.task / "out/checkpoint")
    with pytest.raises(MirrorGone):
        copies.mirror.fetch({"job_id": "c", "log_offsets": {}}, pause, is_whole=True)
    assert (copies.task / "out/checkpoint").exists()


def test_a_send_spares_caches_upstream_and_files_that_were_never_fetched(copies, monkeypatch):
    records = {name: {"read": [], "attempts": n} for name, n in (("once", 1), ("twice", 2))}
    records["x"] = {"read": ["prepare/once", "prepare/twice"], "attempts": 0}
    monkeypatch.setattr(Execution, "record", lambda self: records[self.id])
    once, twice = (copies.project / f"results/store/{key}/out" for key in records["x"]["read"])
    for folder in (once, twice):
        write(folder / "corpus")
        write(copies.there(folder / "extra"))
    write(copies.task / ".c.stop")
    for attempts in (1, 2):
        records["x"]["attempts"] = attempts
        write(copies.there(copies.task / "out/checkpoint"), str(attempts))
        copies.send()
    assert {path.name for path in copies.there(once).iterdir()} == {"corpus", "extra"}
    assert {path.name for path in copies.there(twice).iterdir()} == {"corpus"}
    kept = copies.there(copies.task / "unfetched").rglob("checkpoint")
    assert sorted(path.read_text() for path in kept) == ["1", "2"]
