"""The pool's decisions, with no host. tests/clusters/pool runs it against sshd and Docker."""

import fcntl
import subprocess
from collections import defaultdict

import pytest

from expgrid.backends.pool import ssh, wait_queue
from expgrid.backends.pool.attempt import ending_from
from expgrid.backends.pool.host_probe import Label, container_row, probe_script, read_probe
from expgrid.backends.pool.paths import covering_mount, source_files
from expgrid.backends.pool.placement import Need, Placer
from expgrid.backends.pool.protocol import framed, parse_answer
from expgrid.backends.pool.resolve import resolve
from expgrid.backends.pool.runtime import share_agent
from expgrid.errors import UserError
from expgrid.gpus.choice import Policy, Request
from expgrid.sites.load import choose_site
from expgrid.store.inputs import InputHasher

CARDS = """\
Welcome to gpu1!
expgrid:gpu 0, GPU-a, 16384, 1, Tesla V100
expgrid:gpu 1, GPU-b, 81920, 1, NVIDIA A100
expgrid:cores 4
"""


def probe(*rows):
    return read_probe(CARDS + "".join(rows) + "expgrid:end\n")


def container(uuids, gpu_mem=None, cpus=1, state="running"):
    row = container_row("expgrid-x", Label("train/x.0", "/x", uuids, gpu_mem, cpus, None))
    return row.replace("- expgrid-x created", f"c0ffee expgrid-x {state}")


def need(gpus=1, gpu_type=None, gpu_mem=None, cpus=1):
    return Need({"gpu1": None}, Request(gpus, gpu_type, gpu_mem), cpus)


def place(wanted, found, ahead=(), free="idle"):
    placed = Placer(wanted, Policy(free, 100), None).place("gpu1", found, ahead)
    return placed if isinstance(placed, str) else [gpu.number for gpu in placed]


def test_a_container_holds_its_gpu_before_it_uses_memory_and_until_it_has_exited():
    assert place(need(), probe(container(["GPU-a"], state="created"))) == [1]
    assert place(need(2), probe(container(["GPU-a"]))) == "GPU 0 is taken by train/x.0"
    assert place(need(2), probe(container(["GPU-a"], state="exited"))) == [0, 1]


def test_a_process_of_a_sharing_container_is_told_from_a_colleagues():
    rows = container(["GPU-a"], gpu_mem=4096), "expgrid:process GPU-a, 7, 50, python\n"
    wanted = need(gpu_type="v100", gpu_mem=4096)
    assert place(wanted, probe(*rows, "expgrid:owner 7 ada:1000 c0ffee python\n")) == [0]
    assert "used by process 7" in place(wanted, probe(*rows, "expgrid:owner 7 bo:1001 -\n"))
    assert place(wanted, probe(*rows), free="room") == [0]


def test_a_later_task_takes_only_cards_that_no_earlier_one_could_use():
    assert place(need(), probe(), ahead=[need(2)]) == "earlier tasks come first"
    assert place(need(), probe(), ahead=[need(gpu_type="v100")]) == [1]
    assert place(need(), probe(), ahead=[need(3), need(0)]) == [0]


def test_tasks_without_a_gpu_fill_the_cores_and_need_no_driver():
    broken = "expgrid:gpu-fault nvidia-smi does not answer\n"
    assert place(need(0, cpus=2), probe(container([], cpus=2), broken)) == []
    assert place(need(0, cpus=3), probe(container([], cpus=2))) == "its cores are taken"
    assert place(need(0, cpus=99), probe()) == []
    assert place(need(), probe(broken)) == "nvidia-smi does not answer"


def test_an_answer_that_is_cut_short_or_lacks_docker_is_silence():
    assert read_probe(CARDS + "Connection reset by peer.\n").silence == "Connection reset by peer"
    assert probe("expgrid:container-fault docker does not answer\n").silence
    assert probe("expgrid:container 1 theirs running {}\n").containers == []


@pytest.mark.parametrize(
    ("state", "ending", "clock", "has_started", "expected"),
    [
        ("exited 255 false", "exit 255", "100", True, (255, None)),
        ("exited 0 true", "exit 0", "100", True, (0, None)),
        ("exited 0 false", "timeout", "100", True, (None, "timeout")),
        ("gone 0 false", "exit 0", "100", False, (0, None)),  # pruned while nobody looked
        ("gone 0 false", "", "0", False, (None, "lost")),
        ("gone 0 false", "", "", False, (None, "preempted")),
        ("created 0 false", "", "", False, (None, "preempted")),
        ("exited 255 false", "", "3000", False, (None, "preempted")),  # a power cut
        ("exited 137 true", "", "0", True, (None, "oom")),
        ("exited 1 false", "", "", True, (None, "submit")),
        ("exited 0 false", "", "100", True, (None, "lost")),  # a full disk
    ],
)
def test_only_the_commands_own_word_is_an_exit_status(state, ending, clock, has_started, expected):
    answer = defaultdict(list, state=[state], ending=[ending], clock=[clock])
    assert ending_from(answer, "gpu1", has_started=has_started)[:2] == expected


def test_a_script_that_arrives_in_part_does_nothing(tmp_path):
    whole = framed("touch ran\nsay word 'a  b'")

    def run(text):
        done = subprocess.run(
            ["sh", "-s"], input=text, cwd=tmp_path, capture_output=True, text=True
        )
        return parse_answer(done.stdout)

    assert run(whole[: whole.index("say word")]) is None
    assert not (tmp_path / "ran").exists()
    assert run(whole) == {"word": ["a  b"]}


def test_the_line_keeps_the_order_of_submission_within_a_project(tmp_path, monkeypatch):
    monkeypatch.setattr(wait_queue, "runtime_folder", lambda: str(tmp_path))
    wide, first, second = (
        wait_queue.Ticket("/r", t, "", need(n)) for t, n in ((9, 2), (10, 1), (11, 1))
    )
    elsewhere = wait_queue.Ticket("/other", 12, "", need())
    for ticket in (elsewhere, second, wide):
        ticket.take()
    first.keep()
    assert [t.ahead() for t in (wide, first, second, elsewhere)] == [[], [need(2)], None, []]
    first.give_up()
    assert second.ahead() == [need(2)]


def test_a_runner_uses_the_ssh_agent_of_the_latest_launch(tmp_path, monkeypatch):
    monkeypatch.setattr(ssh, "runtime_folder", lambda: str(tmp_path))
    links = []
    for login in ("monday", "tuesday"):
        (tmp_path / login).write_text(login)
        monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / login))
        links.append(share_agent()["SSH_AUTH_SOCK"])
    assert (tmp_path / links[0]).read_text() == "tuesday"


def settings_from(folder, pool):
    (folder / "config").mkdir(exist_ok=True)
    (folder / "config/sites.yaml").write_text(f"default:\n  pool:\n    {pool}\n")
    return resolve(choose_site(folder).for_backend("pool", "train"))


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        ("hosts: {-oProxyCommand=x: all}", "is not a valid name; name it as for ssh"),
        ("hosts: {gpu1: [first]}", 'found "first"; write a whole number'),
        ("image: --privileged", "is not the name of an image"),
        ("mounts: [/data:data]", '"/data:data" is not a mount; write it like'),
        ("docker_args: --gpus=all", "--gpus cannot be set here; use the stage's resources"),
        ("docker_args: --ipc=host --rm", "--rm cannot be set here"),
        ("mirror: /", "must be a folder of its own"),
        ("sharedfs: false", 'did you mean "shared_fs"?'),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(tmp_path, pool, message):
    with pytest.raises(UserError, match=r"^config/sites.yaml:3: default.pool") as caught:
        settings_from(tmp_path, pool)
    assert message in str(caught.value)


def test_mounts_are_relative_to_the_project_and_to_each_sides_home(tmp_path):
    mounts = settings_from(tmp_path, "mounts: [~/.netrc, 'data:ro', '/a b:~/c:rw']")["mounts"]
    assert [tuple(mount.values()) for mount in mounts] == [
        ("~/.netrc", "/tmp/.netrc", False),
        (f"{tmp_path}/data", f"{tmp_path}/data", True),
        ("/a b", "/tmp/c", False),
    ]


def test_inputs_are_copied_even_if_excluded_and_results_and_environments_never(tmp_path):
    sent = ["config/sites.yaml", "data/es", "train.py"]
    for name in [*sent, "data/eu", "a.ckpt", ".git/HEAD", "env/pyvenv.cfg", "results/x", "big/x"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "pilot/.expgrid").mkdir(parents=True)
    (tmp_path / "pilot/checkpoint").touch()
    (tmp_path / "loop").symlink_to(".")
    pool = f"{{exclude: [data/, '*.ckpt'], mounts: '/mnt:{tmp_path}/big'}}"
    settings = settings_from(tmp_path, pool)
    task = {"project": str(tmp_path), "inputs": ["data/?s", "big"]}
    found = set(source_files(task, settings, f"{tmp_path}/results"))
    assert found == {f"{tmp_path}/{name}" for name in sent}


def test_a_folder_named_tilde_is_not_the_home_folder(tmp_path, monkeypatch):
    for name in ("home/private", "project/~/stray", "project/~root/stray"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    project, results = str(tmp_path / "project"), str(tmp_path / "project/results")
    settings = settings_from(tmp_path, "{}")
    found = set(source_files({"project": project, "inputs": ["*"]}, settings, results))
    assert found == {f"{project}/~/stray", f"{project}/~root/stray"}

    before = InputHasher(project, results).identify("*")
    (tmp_path / "project/~root/stray").write_text("changed")
    assert InputHasher(project, results).identify("*") != before


def test_only_a_host_that_certainly_lacks_the_gpus_is_not_worth_waiting_for():
    assert need(3).never_fits("gpu1", probe())
    assert need()._replace(hosts={"gpu1": []}).never_fits("gpu1", None)
    assert need().never_fits(
        "gpu1", probe("expgrid:gpu-fault nvidia-smi is not installed\n", "expgrid:absent gpu\n")
    )
    for unwell in (None, read_probe(""), probe("expgrid:gpu-fault nvidia-smi failed\n")):
        assert not need(3).never_fits("gpu1", unwell)
    assert not need(2).never_fits("gpu1", probe(container(["GPU-a"])))
    assert not need(0).never_fits("gpu1", probe())


def test_a_container_of_another_docker_daemon_holds_its_gpu_by_its_claim_file(tmp_path):
    def rows():
        script = framed(f"timeout() {{ :; }}\nclaims={tmp_path}\n{probe_script()}")
        said = subprocess.run(["sh", "-s"], input=script, capture_output=True, text=True).stdout
        return [row for row in said.splitlines(keepends=True) if "claim" in row]

    with open(tmp_path / "pool-expgrid-x", "w") as claim:
        print(Label("train/x.0", "/x", ["GPU-a"], None, 1, None).text(), file=claim, flush=True)
        assert not rows()
        fcntl.flock(claim, fcntl.LOCK_EX)
        held = rows()
    assert place(need(), probe(*held)) == [1]
    assert place(need(), probe(*held, container(["GPU-a"], state="exited"))) == [0]


@pytest.mark.parametrize(
    ("pool", "is_covered"),
    [
        ("{mounts: ['/data:ro']}", False),
        ("{mounts: ['/data:ro'], shared_fs: false}", True),
        ("{mounts: ['/v2:/data']}", True),
        ("{mounts: ['/v2:/data/corpus/es']}", True),
        ("{mounts: ['/v2:/dat']}", False),
    ],
)
def test_an_input_that_a_mount_replaces_is_noticed(tmp_path, pool, is_covered):
    settings = settings_from(tmp_path, pool)
    assert bool(covering_mount("/data/corpus", str(tmp_path), settings)) == is_covered
