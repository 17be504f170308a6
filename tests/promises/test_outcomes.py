"""Promises 4, 5 and 7: nothing is deleted, done means done, one failure stops little."""

import pytest

from harness import wait_for


@pytest.mark.brief
def test_each_failure_is_named_and_stops_only_what_needs_it(project):
    project.grid(r"""
        experiments:
          good: {params: {do: touch model}}
          crash: {params: {do: "echo no such layer >&2; exit 3"}}
          pipe: {params: {do: "touch model; false | cat"}}
          forgets: {params: {do: "true"}}
          gpu: {params: {do: "echo 'RuntimeError: CUDA out of memory.' >&2; exit 1"}}
        stages:
          train:
            command: |
              TRACE
              cd {dir}
              {do:raw}
            outputs: [model]
          eval:
            command: |
              TRACE_eval
              echo '{"score": 1}' > {dir}/metrics.json
    """)
    text = project.snakemake(code=1).err

    status = project.status()
    reasons = {"crash": "exit", "pipe": "exit", "forgets": "missing-output", "gpu": "gpu-oom"}
    for name, reason in reasons.items():
        assert status[f"train/{name}.0"]["reason"] == reason
        assert status[f"eval/{name}.0"]["state"] == "blocked"
        assert f"train/{name}.0 failed ({reason})" in text
        assert status[f"train/{name}.0"]["dir"].split("/")[-2] + "/stderr.log" in text
    assert "no such layer" in project.expgrid("logs", "train/crash.0").out
    counts = {row["variant"]: (row["n"], row["expected"]) for row in project.table("summary")}
    assert counts == {"good": ("1", "1")} | dict.fromkeys(reasons, ("0", "1"))
    assert project.starts() == sorted(["eval:good.0", "good.0", *(f"{n}.0" for n in reasons)])


def test_memory_doubles_after_oom_alone_and_a_timeout_gets_a_slice(project):
    project.grid(f"""
        experiments:
          hungry: {{params: {{do: "[ $attempt -gt 1 ] || {{ echo MemoryError >&2; exit 1; }}"}}}}
          slow: {{params: {{do: "save_on_warning; [ $attempt -gt 1 ] || hold"}}}}
          broken: {{params: {{do: "echo SyntaxError >&2; exit 1"}}}}
        stages:
          train:
            command: TRACE; echo $EXPGRID_MEM_MB >> {{dir}}/memory; {{do:raw}}
            resources: {{mem: 300M, time: {project.backend.short_time}}}
            grace: 1s
            slices: 2
            retries: 1
    """)
    project.snakemake(code=1)

    def memory(name):
        return (project.root / f"results/train/{name}.0/out/memory").read_text().split()

    assert memory("hungry") == ["300", "600"]
    assert memory("slow") == memory("broken") == ["300", "300"]
    assert list(project.states().values()) == ["done", "done", "failed"]
    assert [a["outcome"] for a in project.record("train/slow.0")["history"]] == ["timeout", "done"]


@pytest.mark.brief
def test_slices_warn_continue_in_the_same_folder_and_run_out(project):
    project.grid(f"""
        experiments: {{endless: {{}}}}
        stages:
          train: &slices
            # Exit 0 after the warning, even with the outputs there, is not done.
            command: TRACE; save_on_warning USR1; touch {{dir}}/model; hold
            outputs: [model]
            resources: {{time: {project.backend.short_time}}}
            signal: USR1
            grace: 1s
            slices: 2
          forever:
            <<: *slices
            on_timeout: done
          early:
            command: echo x >> {{dir}}/n; [ $(wc -l < {{dir}}/n) -lt 2 ] || touch {{dir}}/model
            outputs: [model]
            slices: 5
    """)
    assert "in slice 2 of 2; no slices are left" in project.snakemake(code=1).err

    rows = {task: (r["state"], r["reason"], r["attempts"]) for task, r in project.status().items()}
    assert rows == {
        "train/endless.0": ("failed", "timeout", 2),
        "forever/endless.0": ("done", None, 2),
        "early/endless.0": ("done", None, 2),
    }
    assert (project.dir("train/endless.0") / "saves").read_text() == "saved\n" * 2
    wait_for(lambda: not project.backend.live_jobs(project))


def test_a_retry_continues_and_a_change_starts_empty_and_keeps_the_old(project):
    project.grid("""
        experiments: {kept: {params: {lr: 0.1}}, edited: {params: {lr: 0.2}}}
        stages:
          train:
            command: |
              TRACE
              epoch=$(cat {dir}/checkpoint 2>/dev/null || echo 0)
              while [ $epoch -lt 5 ]; do
                epoch=$((epoch + 1))
                echo "lr {lr} epoch $epoch"
                echo $epoch > {dir}/checkpoint
                [ $epoch != 3 ] || [ -e trace/go ] || sh -c 'kill -9 $$'
              done
    """)
    project.snakemake(code=1)
    old = project.dir("train/edited.0")
    project.release()
    project.edit("0.2", "0.3")
    assert "1 failed before (exit)" in project.snakemake().err

    def log(name):
        return (project.root / f"results/train/{name}.0/stdout.log").read_text().splitlines()

    assert log("kept") == [f"lr 0.1 epoch {epoch}" for epoch in range(1, 6)]
    assert log("edited") == [f"lr 0.3 epoch {epoch}" for epoch in range(1, 6)]
    assert (old / "checkpoint").read_text() == "3\n"


def test_a_task_whose_input_changed_before_its_turn_does_not_start(project):
    project.write("data.txt", "first")
    project.grid("""
        snapshot: false
        experiments: {a: {}}
        stages:
          train:
            command: TRACE; hold
          eval:
            inputs: [data.txt]
            command: TRACE_eval
    """)
    launch = project.start()
    project.wait_until_holding("a.0")
    project.write("data.txt", "other")
    project.release()
    assert "eval/a.0 failed (changed): data.txt changed" in launch.finish(code=1)
    assert project.starts() == ["a.0"]


def test_values_reach_the_command_as_typed(project):
    project.grid(r"""
        axes: {lang: [no]}
        experiments:
          a:
            params: {lr: 1e-4, v: 1.10, id: 010, at: 12:00:00, text: "it's $(touch pwned) \"x\" *"}
        stages:
          train:
            env: {GREETING: "{text}!"}
            command: printf '%s\n' {lang} {args} "$GREETING" > {dir}/words
    """)
    project.snakemake()
    text = 'it\'s $(touch pwned) "x" *'
    assert (project.dir("train/a.no.0") / "words").read_text().splitlines() == [
        *["no", "--at", "12:00:00", "--id", "010", "--lr", "1e-4", "--text", text],
        *["--v", "1.10", f"{text}!"],
    ]
    assert not (project.root / "pwned").exists()
