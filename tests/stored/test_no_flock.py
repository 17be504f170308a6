"""A project on a file system that refuses locks, as NFS without lockd and some Lustres do."""

from harness import wait_for
from harness.gpus import StandInGpus

NO_LOCKS = """
    import errno, fcntl, os

    def refusing(real):
        def lock(file, *rest):
            descriptor = file if isinstance(file, int) else file.fileno()
            if os.readlink(f"/proc/self/fd/{descriptor}").startswith(os.environ["NO_LOCKS_UNDER"]):
                number = getattr(errno, os.environ["NO_LOCKS_ERROR"])
                raise OSError(number, os.strerror(number))
            return real(file, *rest)
        return lock

    fcntl.flock, fcntl.lockf = refusing(fcntl.flock), refusing(fcntl.lockf)
"""
GRID = """
    experiments: {a: {}, b: {}}
    stages:
      train:
        command: TRACE; hold
        resources: {gpus: 1}
      eval:
        command: |
          TRACE_eval
          {python} -c 'import fcntl; fcntl.flock(open("tools.sh"), fcntl.LOCK_SH)' 2>&1 || true
"""


def test_launches_exclude_and_adopt_each_other_and_share_a_gpu_in_turn(project):
    StandInGpus(project, 1)
    project.env["PYTHONPATH"] = str(project.write("fault/sitecustomize.py", NO_LOCKS).parent)
    project.env |= {"NO_LOCKS_UNDER": f"{project.root}/", "NO_LOCKS_ERROR": "ENOLCK"}
    project.grid(GRID)
    first = project.start()
    (trainer,) = wait_for(project.starts)
    assert "in use by another launch" in project.snakemake(code=1).text
    first.kill()

    project.env["NO_LOCKS_ERROR"] = "ENOSYS"
    second = project.start()
    second.wait_for_text("1 adopted")
    project.wait_until_holding(trainer)
    assert project.starts() == [trainer]
    project.release()
    second.finish()
    assert project.starts() == ["a.0", "b.0", "eval:a.0", "eval:b.0"]
    assert "Function not implemented" in (project.root / "results/eval/a.0/stdout.log").read_text()
