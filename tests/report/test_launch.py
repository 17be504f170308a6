"""What the real `snakemake` shows: its drawings, and a launch in a pipe and in a terminal."""

import base64
import contextlib
import os
import pty
import re
import subprocess
import termios

GRID = """
    axes: {lang: [de]}
    experiments:
      quick: {params: {do: "true"}}
      slow: {params: {do: hold}}
      broken: {params: {do: exit 3}}
    stages:
      train:
        command: TRACE; echo {lang}; {do:raw}
      eval:
        command: |
          echo '{"acc": 0.625}' > {dir}/metrics.json
"""
OWN_RULE = """
rule mine:
    input: grid.stamps("train", "quick.*")
    output: "mine.txt"
    shell: "exit 4"
"""


def test_drawings_beside_a_live_launch_and_its_plain_lines(project):
    project.grid(GRID)
    with (project.root / "workflow/Snakefile").open("a") as snakefile:
        snakefile.write(OWN_RULE)
    launch = project.start("--", "all", "mine")
    launch.wait_for_text("eval/quick.de.0 done in")
    launch.wait_for_text("train/slow.de.0 running on")

    dag = project.snakemake("--dag").out
    assert re.search(r'"train\\nname: quick.de.0".*dashed', dag)
    assert re.search(r'"train\\nname: slow.de.0".*"rounded"', dag)
    assert "[eval - name: slow.de.0]" in project.snakemake("--dag", "mermaid-js").out
    rules = re.findall(r'label = "(\w+)"', project.snakemake("--rulegraph").out)
    assert sorted(rules) == ["all", "eval", "train"]
    assert "Missing metadata" not in project.snakemake("--report", "report.html").err
    report = (project.root / "report.html").read_text()
    attached = re.findall(r"data:text/csv;[^,]*base64,([\w+/=]+)", report)
    assert any(b"quick,de,acc,0.625" in base64.b64decode(table) for table in attached)
    assert "a launch is at work" in project.expgrid("status").out
    assert project.starts() == ["broken.de.0", "quick.de.0", "slow.de.0"]

    project.release()
    text = launch.finish(code=1)
    assert re.search(r"^\[[\d:]{8} \d/6\] train/broken.de.0 failed \(exit\)", text, re.MULTILINE)
    assert re.search(r"^\[[\d:]{8} 6/6\] eval/slow.de.0 done in", text, re.MULTILINE)
    assert "localrule mine:" in text
    assert "Error in rule mine:" in text
    logged = "".join(path.read_text() for path in project.root.glob(".snakemake/log/*"))
    for noise in (
        "\x1b",
        "Job stats",
        "Reason:",
        "Select jobs",
        "Error in rule train",
        "Rule: all",
    ):
        assert noise not in text
        assert noise == "\x1b" or noise in logged
    assert "eval/slow.de.0" in logged
    assert "0.6250" in (project.root / "results/tables/report.html").read_text()


def test_a_terminal_gets_a_bar_and_p_keeps_snakemakes_own_output(project):
    project.grid(GRID)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    shown = b""
    with subprocess.Popen(
        ["setsid", "--ctty", "--wait", "snakemake", "--cores", "3"],
        cwd=project.root,
        env=project.env | {"TERM": "xterm", "NO_COLOR": "1"},
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    ) as launch:
        os.close(theirs)
        with contextlib.suppress(OSError):  # how a terminal says that its last user has gone
            while chunk := os.read(ours, 4096):
                shown += chunk
                if b"2/6 done, 1 running, 1 failed, 1 blocked" in shown or len(shown) > 30_000:
                    project.release()
    os.close(ours)

    text = shown.decode()
    assert launch.returncode == 1
    bars = re.findall(r"\r([━═─]+ 2/6 done, 1 running, 1 failed, 1 blocked;[^\r]*)\r", text)
    assert {len(bar) for bar in bars} == {100}
    assert "done in" not in text
    assert "Job " not in text
    assert "Tasks: 4 done" in text.rpartition("\r\x1b[K")[2]

    detailed = project.snakemake("-p", code=1).err
    assert re.search(r"Job \d+: train/broken.de.0", detailed)


def test_a_report_after_the_run_shows_that_run(project):
    project.grid("{experiments: {a: {}}, stages: {train: {command: 'true'}}}")
    project.snakemake("--report", "report.html", "--report-after-run")
    assert [row["state"] for row in project.table("runs")] == ["done"]
