"""What a task is told of its world, and what the user is told of how its attempts ended."""

from harness import wait_for

SAVED_NOTHING = "a slice changed nothing in {dir}"


def test_endings_that_may_have_cost_work_are_told(project):
    project.grid(f"""
        experiments:
          saves: {{params: {{do: "save_on_warning; hold"}}}}
          forgets: {{params: {{do: "sleep 60"}}}}
          crashes: {{params: {{do: "exec sh -c 'trap \\"exit 3\\" TERM; sleep 60 & wait'"}}}}
          deaf: {{params: {{do: "sh -c 'trap \\"\\" TERM; sleep 60'"}}}}
          untidy: {{params: {{do: "(trap '' TERM; sleep 60) &"}}}}
        stages:
          train:
            command: |
              [ {{experiment}} = forgets ] || {{ TRACE; }}
              date > {{dir}}/events.out.tfevents.$EXPGRID_ATTEMPT
              echo '{{"score": 1}}' > {{dir}}/metrics.json
              echo {{id}} $EXPGRID_RUN_ID {{port}} $MASTER_PORT ${{SLURM_NTASKS-none}} {{nodes}}
              {{do:raw}}
            resources: {{time: {project.backend.short_time}}}
            grace: 1s
            slices: 2
            on_timeout: done
    """)
    launch, screen = project.snakemake().err, project.expgrid("status").out
    details = {row["name"][:-2]: row["detail"] for row in project.status().values()}

    assert details.pop("saves") == ""
    assert details.pop("forgets").startswith(SAVED_NOTHING)
    assert details == {
        "crashes": "crashed after the warning (exit status 3)",
        "deaf": "was killed, not having ended within its grace",
        "untidy": "left processes running, which were killed",
    }
    for text in (launch, screen):
        assert f"train/forgets.0: {SAVED_NOTHING}" in text
        assert text.count(SAVED_NOTHING) == 1
    assert all(detail in screen and detail in launch for detail in details.values())
    marked = [line.split()[0] for line in project.expgrid("table").out.splitlines() if "¶" in line]
    assert sorted(marked) == ["crashes", "deaf", "forgets", "¶"]
    notes = {row["variant"]: row["note"] for row in project.table("summary")}
    assert notes["crashes"] == "may not have saved after the warning: train/crashes.0"

    folder = project.dir("train/saves.0").parent
    slices = [line.split() for line in (folder / "stdout.log").read_text().splitlines()]
    assert len(slices) == 2
    for run_id, variable, port, master_port, ranks, nodes in slices:
        assert (run_id, variable, ranks, nodes) == (folder.name, folder.name, "none", "1")
        assert 20_000 <= int(port) == int(master_port) < 29_400


TRAINER = """
import multiprocessing, os, signal, sys, time
warned = []
signal.signal(signal.SIGTERM, lambda *_: warned.append(1))
def load(pipe):
    signal.signal(signal.SIGTERM, lambda *_: os._exit(1))  # as PyTorch's workers do
    while pipe.recv():
        pipe.send("batch")
ours, theirs = multiprocessing.Pipe()
multiprocessing.get_context("fork").Process(target=load, args=(theirs,)).start()
theirs.close()
def step():
    ours.send(True)
    ours.recv()
    time.sleep(0.05)
step()
open("trace/up", "w").close()
while not warned:
    step()
for _ in range(10):
    step()
ours.send(False)
open(sys.argv[1], "w").write(f"warned {len(warned)}")
"""


def test_a_trainer_behind_wrappers_keeps_its_workers_while_it_saves(project):
    project.write("train.py", TRAINER)
    project.write("wrap.py", "import subprocess, sys; subprocess.run(sys.argv[1:])")
    project.write("wrap.sh", '"$@" | tee /dev/null')
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: sh wrap.sh {python} wrap.py {python} train.py {dir}/saved
            grace: 30s
    """)
    launch = project.start()
    wait_for((project.root / "trace/up").exists)
    project.expgrid("cancel", "train/a.0")
    launch.finish(code=1)
    assert (project.dir("train/a.0") / "saved").read_text() == "warned 1"
