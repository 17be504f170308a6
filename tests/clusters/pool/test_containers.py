"""What a command finds in its container, and what is refused before anything starts."""

import json
import os
import pwd

from clusters.pool.lab import FOLDER, USER, containers, docker
from harness import wait_for

HOLDING = """
    experiments: {a: {}}
    stages:
      train:
        command: TRACE; save_on_warning; hold
"""


def log(project, task, name="stdout.log"):
    return (project.root / "results" / task / name).read_text()


def test_a_container_has_its_mounts_user_memory_and_secrets_and_is_removed(project):
    secret = "s3cr3t 'of' $(the) \"lab\"\nin two lines"
    project.write('../odd, "name"/data', "mounted\n")
    project.write("../outside/input", "input\n")
    (FOLDER / "gpu1/home/.netrc").write_text("netrc\n")
    mounts = ['../odd, "name":/data:ro', "~/.netrc"]
    pool = {"hosts": ["gpu1"], "mounts": mounts, "shm_size": "300M", "docker_args": "-e RAW='a b'"}
    project.site(pool=pool, env={"TOKEN": secret}, setup="export SET_UP=yes")
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            inputs: [../outside]
            command: |
              TRACE
              cat /data/data ~/.netrc ../outside/input
              touch /data/new 2>/dev/null || echo read-only
              df -m /dev/shm | awk 'END {print $2}'
              {python} -c 'import getpass; print(getpass.getuser())'
              echo "$RAW, $SET_UP, {host}, $NVIDIA_VISIBLE_DEVICES"
              printf %s "$TOKEN" > {dir}/token
              hold
    """)
    launch = project.start()
    project.wait_until_holding("a.0")
    shown = project.run("ps", "-ewwo", "args").out + project.expgrid("status").text
    project.release()
    shown += launch.finish() + json.dumps(project.record("train/a.0"))

    assert log(project, "train/a.0").splitlines() == [
        *["mounted", "netrc", "input", "read-only", "300", USER, "a b, yes, gpu1, void"]
    ]
    token = project.dir("train/a.0") / "token"
    assert token.read_text() == secret
    assert token.stat().st_uid == pwd.getpwnam(USER).pw_uid
    assert "s3cr3t" not in shown
    wait_for(lambda: not containers(project))
    wait_for(lambda: not list(token.parent.parent.glob(".expgrid-*")))


def test_an_image_with_only_sh_warns_the_saving_child_and_kills_the_deaf(project):
    project.site(pool={"image": "lab/busybox"})
    project.write(
        "saver.sh",
        """
        trap 'sleep 0.5; echo saved; exit 0' "$1"
        while :; do sleep 0.1; done
        """,
    )
    project.grid("""
        experiments: {a: {}}
        stages:
          piped:
            command: sh saver.sh TERM | grep -v DEBUG | tee {dir}/copy; echo a further line
            resources: {time: 5s}
            grace: 3s
          interrupted:
            command: sh saver.sh INT
            resources: {time: 5s}
            grace: 3s
            signal: INT
          deaf:
            command: trap '' TERM; sleep 600
            resources: {time: 2s}
          tidy:
            command: sleep 600 & kill 0; sleep 1
          leaves:
            command: sleep 600 &
    """)
    project.snakemake(code=1)
    reasons = {task.split("/")[0]: row["reason"] for task, row in project.status().items()}
    timeouts = dict.fromkeys(["piped", "interrupted", "deaf"], "timeout")
    assert reasons == timeouts | {"tidy": "exit", "leaves": None}
    assert log(project, "piped/a.0") == log(project, "interrupted/a.0") == "saved\n"


def test_the_kernels_memory_kill_is_retried_with_twice_the_memory(project):
    project.site(pool={"docker_args": "--memory-swappiness=0"})
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: "{python} -c 'b\\"x\\" * int(\\"130000000\\")'"
            resources: {mem: 100M}
            retries: 1
    """)
    project.snakemake()
    history = project.record("train/a.0")["history"]
    assert [(a["mem"], a["outcome"]) for a in history] == [(100, "oom"), (200, "done")]
    assert 110 < history[1]["used"]["mem"] < 160
    assert history[1]["used"]["cpu_seconds"] > 0


def test_a_stopped_container_starts_again_and_a_removed_one_is_lost(project):
    project.site(pool={"hosts": ["gpu2"]})
    project.grid(HOLDING)
    launch = project.start()
    project.wait_until_holding("a.0")
    docker("gpu2", "stop", containers(project)["train/a.0"])
    wait_for(lambda: 2 in project.pulses("a.0"))
    assert (project.dir("train/a.0") / "saves").read_text() == "saved\n"
    docker("gpu2", "rm", "--force", project.record("train/a.0")["history"][-1]["job_id"])
    assert "train/a.0 failed (lost): its container on gpu2 was" in launch.finish(code=1)
    assert [a["outcome"] for a in project.record("train/a.0")["history"]] == ["preempted", "lost"]


def test_docker_stop_and_the_time_limit_warn_a_command_whose_signal_is_int(project):
    project.site(pool={"hosts": ["gpu2"]})
    project.write(
        "saver.sh",
        """
        trap 'sleep 0.5; echo saved; exit 0' INT
        touch "$1/ready"
        while :; do sleep 0.1; done
        """,
    )
    project.grid("""
        experiments: {a: {}}
        stages:
          stopped:
            command: "[ $EXPGRID_ATTEMPT = 2 ] || sh saver.sh {dir}"
            signal: INT
          timed:
            command: sh saver.sh {dir}
            resources: {time: 6s}
            grace: 3s
            signal: INT
    """)
    launch = project.start()
    wait_for(lambda: list(project.root.glob("results/store/stopped/*/out/ready")))
    docker("gpu2", "stop", containers(project)["stopped/a.0"])
    launch.finish(code=1)
    assert [a["outcome"] for a in project.record("stopped/a.0")["history"]] == ["preempted", "done"]
    assert log(project, "stopped/a.0") == log(project, "timed/a.0") == "saved\n"


def test_what_can_never_work_is_refused_with_its_line(project):
    def refusal(**pool):
        project.site(pool=pool)
        return project.snakemake(code=1).err

    project.grid(HOLDING)
    said = refusal(mounts=["/no/such"])
    assert "config/sites.yaml:" in said
    assert "default.pool.mounts: gpu1 has no /no/such; create it" in said
    assert "lab/none is not on gpu1 and gpu2; build it there" in refusal(image="lab/none")
    project.edit("; hold", "; hold\n    resources: {gpus: 2}")
    said = refusal(hosts={"gpu1": [0], "gpu2": [1]})
    assert "config/config.yaml:6: stages.train.resources.gpus: train/a.0 asks for 2 GPUs" in said
    assert "gpu2: 1 x NVIDIA RTX A6000" in said
    assert project.starts() == []


def test_dockers_own_refusal_fails_the_task_with_no_attempt(project):
    project.site(pool={"docker_args": "--no-such-option"})
    project.grid(HOLDING)
    said = project.snakemake(code=1).err
    assert "failed (submit): " in said
    assert "unknown flag: --no-such-option" in said
    assert project.record("train/a.0")["attempts"] == 0


def test_after_a_refusal_a_task_does_not_wait_for_hosts_that_cannot_hold_it(project):
    project.site(pool={"docker_args": "--no-such-option", "hosts": {"gpu1": "all", "gpu2": []}})
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: echo trained
            resources: {gpus: 1}
    """)
    assert "unknown flag: --no-such-option" in project.snakemake(code=1).err


def test_a_host_whose_key_is_not_known_is_not_used(project):
    config = (FOLDER / "ssh_config").read_text().replace(f"{FOLDER}/known_hosts", os.devnull)
    project.site(pool={"ssh_config": str(project.write("ssh_config", config))})
    project.grid(HOLDING)
    assert "gpu1: its host key is unknown or has changed" in project.snakemake(code=1).err
    assert project.starts() == []
