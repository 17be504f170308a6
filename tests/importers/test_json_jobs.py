import codecs
import json

import pytest

from expgrid.grid.advice import advice
from harness.gpus import StandInGpus


def test_the_grid_says_what_jobs_share_once(project, imported, write_jobs):
    project.write("main.py", "")
    job = {"+name": "maze", "experiment.tasks": ["validation"], "scales": "[0,1]", "lr": 1e-05}
    write_jobs(b=job | {"seed": 1, "mctd": True}, a=job | {"seed": 0})
    assert imported("jobs").text == (
        "# Imported from jobs.\n\n"
        "params: {+name: maze, experiment.tasks: [validation], scales: [0, 1], lr: 1e-05}\n\n"
        "experiments:\n"
        "  a: {params: {seed: 0}}\n"
        "  b: {params: {seed: 1, mctd: true}}\n\n"
        "stages:\n"
        "  train:\n"
        "    inputs: [main.py]\n"
        "    command: python3 main.py hostname={host} gpu_id={gpu_ids} {args:hydra}"
        " hydra.run.dir={dir}\n"
        "    resources: {gpus: 1}\n"
    )


@pytest.mark.parametrize("odd", [{}, {"odd key": 1}])
def test_options_style_gives_every_key_its_value(imported, write_jobs, words_of, odd):
    write_jobs(a={"on": True, "off": False, "ids": "[0,1]", "sizes": [1, 2], "t": "x y"}, b=odd)
    task = imported("jobs", "--style", "options", "--entry", "show").tasks[0]
    assert words_of(task) == [
        *("--ids", "[0,1]", "--off", "False", "--on", "True", "--sizes", "1", "2", "--t", "x y")
    ]


def test_pythons_words_are_written_so_that_nothing_warns_of_them(imported, write_jobs):
    write_jobs(a={"on": True, "norm": None}, b={"on": False, "norm": None})
    grid = imported("jobs", "--style", "options")
    assert grid.runs[0].params == {"on": "True", "norm": "None"}
    assert list(advice(grid)) == []


@pytest.mark.parametrize("style", ["hydra", "options"])
def test_a_job_keeps_its_version_whatever_happens_to_the_others(
    project, imported, write_jobs, style
):
    write_jobs(a={"lr": 0.1, "note": "x y", "ids": [1, 2]}, b={"lr": 0.1, "seed": 1})
    before = imported("jobs", "--style", style).versions
    assert len({*before.values()}) == 2

    for name in ("a", "b"):
        (project.root / f"jobs/{name}.json").unlink()
    write_jobs(z={"ids": [1, 2], "note": "x y", "lr": 0.1}, c={"lr": 0.2})
    assert imported("jobs", "--style", style).versions["train/z.0"] == before["train/a.0"]
    write_jobs(odd={"$key": "[[0],[1]]"})
    assert imported("./jobs/", "--style", style).versions["train/z.0"] == before["train/a.0"]


def test_ordinary_untidiness_changes_nothing(project, imported):
    text = '{\n"name": "é",\n"lr": 0.10\n}\n\n'
    saved = {
        "plain.json": text.encode(),
        "with space.JSON": codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        "with_space.json": text.encode("utf-16"),
        "._plain.json": b"\0\5",
        "plain.json~": b"{",
        "notes.txt": b"",
    }
    (project.root / "jobs/old.json").mkdir(parents=True)
    for name, content in saved.items():
        (project.root / "jobs" / name).write_bytes(content)
    grid = imported("jobs")
    assert [run.name for run in grid.runs] == ["plain.0", "with_space.0", "with_space-2.0"]
    assert [run.params for run in grid.runs] == [{"name": "é", "lr": "0.10"}] * 3
    assert "plain, with space, with_space-2 are the same job, which runs once" in grid.warnings


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n"a": 1,\n"b": "hal', "3: not valid JSON (Unterminated string); finish the file"),
        (b'{\r\n"a": 1,\r\n', "2: not valid JSON"),
        (b"", "1: not valid JSON"),
        (b"[1]", "1: a job is one JSON object"),
        (b'{"a": 1,\n"a": 2}', '2: key "a" has a second value'),
        (b'{"a": 1,\n"b": {"c": 2}}', '2: "b" holds an object'),
        (b'{\n"a": "\xe9"}', "2: not UTF-8"),
        (b'{\n"a": "\\u0000"}', '2: "a" has a character that no command can take'),
        (b'{\n"a": "\\ud800"}', '2: "a" has a character that no command can take'),
        (b"[" * 5000, "1: nested too deeply"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_a_bad_job_is_named_with_its_line(project, refused, write_jobs, content, message):
    write_jobs(a={})
    (project.root / "jobs/b c.json").write_bytes(content)
    assert refused("jobs").startswith(f"jobs/b c.json:{message}")
    assert "b c" not in project.expgrid("import", "jobs", "--first", "1").out


def test_a_failure_is_seen_its_file_stays_and_only_new_jobs_run(project, imported, write_jobs):
    StandInGpus(project, 2).occupy(0)
    project.write(
        "main.py",
        """
        import sys
        print(sys.argv[3], file=open("trace/starts", "a"))
        print(*sys.argv[2:])
        sys.exit(3 * ("experiment=bad" in sys.argv))
        """,
    )
    write_jobs(a={"experiment": "good", "note": "$(touch x); 'y'"}, b={"experiment": "bad"})
    imported("jobs")
    assert "train/b.0 failed (exit)" in project.snakemake(code=1).err
    logged = project.expgrid("logs", "train/a.0").out
    assert r"gpu_id=1 experiment=good note='$(touch x); \'y\''" in logged
    assert json.loads((project.root / "jobs/b.json").read_text()) == {"experiment": "bad"}

    (project.root / "jobs/a.json").rename(project.root / "jobs/z.json")
    write_jobs(b={"experiment": "mended"})
    imported("jobs")
    project.snakemake()
    assert project.starts() == [f"experiment={word}" for word in ("bad", "good", "mended")]


def test_several_gpus_need_an_entry_that_hydra_can_read(imported, refused, write_jobs):
    write_jobs(a={"lr": 0.1})
    entry = refused("jobs", "--gpus", "2").split("'")[1]
    assert imported("jobs", "--gpus", "2", "--entry", entry).tasks[0].resources().gpus == 2
