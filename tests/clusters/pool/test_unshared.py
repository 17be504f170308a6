"""shared_fs: false. The lab's folder `local` is a different one on each host and here."""

import shutil
import tempfile
from pathlib import Path

import pytest

from clusters.pool.lab import FOLDER, away, containers, docker
from harness import wait_for
from harness.project import Project

UNSHARED = {"shared_fs": False, "mirror": f"{FOLDER}/local/my mirror"}
SLOW = """
    experiments: {a: {}}
    stages:
      train:
        command: |
          echo $EXPGRID_ATTEMPT >> {dir}/checkpoint
          until [ -e go ]; do sleep 0.1; done
          echo trained
"""


@pytest.fixture
def project(backend):
    parent = Path(tempfile.mkdtemp(dir=FOLDER / "local"))
    project = Project(parent / "it's mine", backend)
    yield project
    project.close()
    shutil.rmtree(parent)


def copy_on(host, project):
    pattern = f"my mirror/*{project.root}"
    return wait_for(lambda: next((FOLDER / host / "local").glob(pattern), None))


def wait_until_started(project, host):
    wait_for(lambda: list(copy_on(host, project).glob("results/store/train/*/out/checkpoint")))


def test_sources_and_upstream_folders_go_out_and_results_come_back(project):
    stages = {"eval": {"pool": {"hosts": ["gpu2"]}}}
    project.write("big/unused", "")
    project.write("big/words", "hola\n")
    project.write("../elsewhere/more", "adios\n")
    project.write("old.py", "")
    project.grid("""
        experiments: {a: {}}
        stages:
          prepare:
            local: true
            command: echo prepared > {dir}/corpus
          train:
            inputs: [big/words, "../elsewhere/*"]
            command: |
              cat big/* ../elsewhere/more > {dir}/model
              ln -s {prepare}/corpus {dir}/corpus
              ls *.py big; echo on {host} >&2
          eval:
            command: cat {train}/corpus {train}/model > {dir}/all
    """)
    assert "gpu1 does not see" in project.snakemake(code=1).err

    project.site(pool=UNSHARED | {"hosts": ["gpu1"], "exclude": ["big"]}, stages=stages)
    project.snakemake()
    assert (project.dir("eval/a.0") / "all").read_text() == "prepared\nhola\nadios\n"
    assert project.expgrid("logs", "train/a.0").out.count("on gpu1") == 1
    log = project.root / "results/train/a.0/stdout.log"
    assert log.read_text().split() == ["old.py", "big:", "words"]
    assert not list(copy_on("gpu1", project).rglob("task.json"))

    (project.root / "old.py").rename(project.root / "new.py")
    (copy_on("gpu1", project) / "cache.py").touch()  # as if a command had left it
    shutil.rmtree(project.root / "results")
    project.snakemake("--until", "train")
    assert log.read_text().split() == ["cache.py", "new.py", "big:", "words"]


def test_a_checkpoint_follows_its_task_from_host_to_host(project):
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: |
              last=$(ls {dir})
              touch {dir}/epoch$EXPGRID_ATTEMPT
              rm -f {dir}/"$last" 2>/dev/null || true
              echo "{host} found $last"
              [ $EXPGRID_ATTEMPT = 3 ]
    """)
    for host, code in (("gpu1", 1), ("gpu2", 1), ("gpu1", 0)):
        project.site(pool=UNSHARED | {"hosts": [host]})
        project.snakemake(code=code)
    assert [path.name for path in project.dir("train/a.0").iterdir()] == ["epoch3"]
    assert (project.root / "results/train/a.0/stdout.log").read_text().splitlines() == [
        *["gpu1 found ", "gpu2 found epoch1", "gpu1 found epoch2"]
    ]


def test_a_task_is_done_only_when_its_results_have_arrived(project):
    project.site(pool=UNSHARED | {"hosts": ["gpu1"]})
    project.grid(SLOW)
    launch = project.start()
    wait_until_started(project, "gpu1")
    (checkpoint,) = copy_on("gpu1", project).glob("results/store/train/*/out/checkpoint")
    checkpoint.chmod(0)
    (copy_on("gpu1", project) / "go").touch()
    wait_for(lambda: "cannot fetch its results" in project.record("train/a.0")["detail"])
    assert project.states() == {"train/a.0": "running"}
    checkpoint.chmod(0o644)
    launch.finish()
    assert (project.dir("train/a.0") / "checkpoint").read_text() == "1\n"
    assert (project.root / "results/train/a.0/stdout.log").read_text() == "trained\n"


@pytest.mark.alone
def test_a_container_that_was_given_up_is_removed_and_its_files_are_kept(project):
    project.site(pool=UNSHARED | {"hosts": ["gpu1"]})
    project.grid(SLOW)
    project.start()
    wait_until_started(project, "gpu1")
    with away("gpu1"):
        project.expgrid("cancel")
    assert docker("gpu1", "ps", "--quiet")

    project.write("go", "")
    project.snakemake()
    wait_for(lambda: not containers(project))
    assert (project.dir("train/a.0") / "checkpoint").read_text() == "2\n"
    (kept,) = copy_on("gpu1", project).glob("results/store/train/*/unfetched/**/checkpoint")
    assert kept.read_text() == "1\n"


def test_code_is_tracked_and_a_snapshot_goes_out_and_its_files_come_back(project):
    project.write("model.py", "SCORE = 'old'")
    project.write(".gitignore", "corpus\nresults\n")
    project.write("corpus", "hola\n")
    project.grid("""
        snapshot: true
        experiments: {a: {}}
        stages:
          prepare:
            local: true
            command: TRACE_prepare; hold
          train:
            command: |
              {python} -c 'import model; print(model.SCORE, open("mounted/set").read())' > notes
              echo "$PWD/corpus" > {dir}/path
          eval:
            command: cat notes "$(cat {train}/path)"
    """)
    (shared := FOLDER / f"data-{project.root.parent.name}").mkdir()
    (shared / "set").write_text("there")
    mounts = [f"{shared}:{project.root}/mounted"]
    stages = {"eval": {"pool": {"hosts": ["gpu2"]}}}
    project.site(pool=UNSHARED | {"hosts": ["gpu1"], "mounts": mounts}, stages=stages)
    launch = project.start()
    project.wait_until_holding("prepare:a.0")
    project.write("model.py", "SCORE = 'new'")
    project.release()
    launch.finish()
    shutil.rmtree(shared)

    assert project.printed("eval/a.0") == "old there\nhola\n"
    assert (project.root / "notes").read_text() == "old there\n"
    assert project.outdated()["train/a.0"] == ["model.py"]
    wait_for(lambda: not list(copy_on("gpu1", project).glob("results/store/train/*/work")))


def test_under_a_snapshot_a_checkpoint_at_a_relative_path_follows_its_slices(project):
    project.grid("""
        snapshot: true
        experiments: {a: {}}
        stages:
          train:
            command: echo $EXPGRID_ATTEMPT >> checkpoint; [ $EXPGRID_ATTEMPT = 3 ]
            retries: 2
    """)
    project.site(pool=UNSHARED | {"hosts": ["gpu1"]})
    project.snakemake()
    assert (project.root / "checkpoint").read_text() == "1\n2\n3\n"
