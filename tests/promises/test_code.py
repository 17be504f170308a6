"""Promise 8: a result knows its code, and with a snapshot it runs that of its launch."""

TRAINER = """
    import importlib, json, subprocess, sys
    import model
    importlib.import_module("kinds." + sys.argv[1])
    subprocess.run([sys.executable, "-c", "import child"], check=True)
    print(json.dumps({"score": model.SCORE * int(open("conf/scale.yaml").read())}))
"""


def test_an_edit_marks_the_results_that_used_the_file_and_no_others(project):
    project.write("train.py", TRAINER)
    project.write("model.py", "SCORE = 1")
    project.write("conf/scale.yaml", "2")
    project.write("scripts/run.sh", '. "$(dirname "$0")/settings"\nexport PYTHONPATH=.\n"$@"')
    untouched = ("kinds/a.py", "kinds/b.py", "child.py", "scripts/settings", "unused.py")
    for name in untouched:
        project.write(name, "x=1\n")
    project.grid("""
        experiments: {a: {}, b: {}}
        stages:
          train:
            command: sh scripts/run.sh python3 train.py {experiment} > {dir}/metrics.json
          eval:
            command: cat {train}/metrics.json
    """)
    project.snakemake()
    for name in ("kinds/a.py", "unused.py"):
        project.write(name, "x=2\n")
    project.write("model.py", '"""The model."""\n\nSCORE = (1)  # for now\n')
    assert project.outdated() == {key: ["kinds/a.py"] for key in ["train/a.0", "eval/a.0"]}

    changed = ["child.py", "conf/scale.yaml", "scripts/settings"]
    for name in changed:
        project.write(name, "3\n")
    assert project.outdated()["eval/b.0"] == changed
    assert "-x=1\n+x=2\n" in project.expgrid("diff").out


def test_a_snapshot_holds_through_queueing_slices_and_retries(project):
    project.write("model.py", "SCORE = 'old'")
    project.write("run.sh", "python3 -c 'import model; print(model.SCORE)'; cat words data/large")
    project.write("words", "hola\n")
    project.write("data/large", "ignored\n")
    project.write("data/.gitignore", "*")
    project.grid("""
        snapshot: true
        experiments: {a: {}}
        stages:
          prepare:
            command: TRACE_prepare; hold; mkdir cache; echo cached > cache/vocabulary
          train:
            inputs: [words, model.py]
            command: |
              TRACE; sh run.sh; cat cache/vocabulary; echo $attempt >> log.txt
              [ $attempt != 1 ]
              [ $attempt = 2 ] || touch {dir}/model
            outputs: [model]
            slices: 2
            retries: 1
    """)
    launch = project.start()
    project.wait_until_holding("prepare:a.0")
    project.write("model.py", "SCORE = 'new'")
    project.write("words", "adios\n")
    (project.root / "run.sh").unlink()
    project.release()
    launch.finish()

    assert project.printed("train/a.0").split() == ["old", "hola", "ignored", "cached"] * 3
    assert (project.root / "log.txt").read_text() == "1\n2\n3\n"
    assert (project.root / "cache/vocabulary").read_text() == "cached\n"
    assert not list(project.root.glob("results/store/*/*/work*"))
