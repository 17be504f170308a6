"""The site's `notify`, with the manual's own commands where a real program can receive them."""

import json
import os
import re
import shutil
import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from expgrid.control import notifier
from expgrid.grid.load import Source
from expgrid.plan.options import Options
from expgrid.plan.project import Project
from harness import wait_for

MANUAL = (Path(__file__).parents[2] / "docs/unattended.md").read_text()
MAIL, WEBHOOK = (
    yaml.safe_load(text)["default"]["notify"]
    for text in re.findall(r"```yaml\n(# config/sites.*?)```", MANUAL, re.DOTALL)
)
KEEP = "cat >> trace/told"
HOSTILE = '~!touch owned\n.\n"$(touch owned)" \\ <!channel> \x1b[2J\x07\r~x \udcff ñ'


def told(project):
    path = project.root / "trace/told"
    return path.read_text() if path.exists() else ""


def headlines(project):
    return re.findall(r"^expgrid: (.*)", told(project), re.MULTILINE)


@pytest.fixture
def notifying(project, monkeypatch):
    def follow(command):
        project.site(notify=command)
        monkeypatch.chdir(project.root)
        (own := notifier.Notifier()).follow(Project(Source.find(None), Options()))
        return own

    return follow


def test_the_first_failure_is_told_at_once_and_the_end_with_each_cause(project):
    project.grid("""
        replicas: 3
        experiments: {a: {}}
        stages:
          train:
            command: 'TRACE; [ {seed} = 0 ] || ( echo "~KeyError: {seed}" >&2; exit 1 ); hold'
    """)
    project.site(notify=f"{KEEP}; echo no route >&2; exit 7")
    launch = project.start()
    wait_for(lambda: "| ~KeyError" in told(project), "word of the failure")
    project.release()
    text = launch.finish(1)
    first, last = headlines(project)
    assert re.fullmatch(r"first failure, in train/a\.[12]; the launch goes on", first)
    assert last == "the launch has ended with failures"
    assert "Tasks: 2 failed, 1 done" in told(project)
    assert "train/a.1, train/a.2 failed (exit): exit status 1\n      | ~KeyError: 1" in told(
        project
    )
    assert text.count("the site's notify command ended with status 7: no route") == 2


def test_a_launch_that_is_killed_or_interrupted_is_told_of_and_an_idle_one_is_not(project):
    project.grid("{experiments: {a: {}}, stages: {train: {command: 'TRACE; hold'}}}")
    project.site(notify=f"{KEEP}; false")
    launch = project.start()
    project.wait_until_holding("a.0")
    launch.kill()
    wait_for(lambda: headlines(project) == ["the launch was killed"], "word of its death")

    launch = project.start()
    launch.wait_for_text("running on")
    launch.signal(signal.SIGINT)
    launch.finish(130)
    project.release()
    project.snakemake()
    project.snakemake()
    assert headlines(project)[1:] == ["the launch was interrupted", "the launch has succeeded"]


def test_a_command_that_hangs_holds_up_nothing_and_is_killed_with_its_children(
    project, notifying, monkeypatch, capsys
):
    monkeypatch.setattr(notifier, "LONGEST_SECONDS", 1)
    own = notifying("trap '' TERM; sleep 600 & echo $! >> trace/children; wait")
    own.failed("train/a.0", ["x" * 200] * 1000)  # more than a pipe holds
    assert not capsys.readouterr().err
    own.ended("has succeeded")
    assert capsys.readouterr().err.count("notify command was killed; it has 1 s") == 2
    for child in (project.root / "trace/children").read_text().split():
        command_line = Path(f"/proc/{child}/cmdline")
        wait_for(lambda path=command_line: not (path.exists() and path.read_text()), "its end")


@pytest.mark.skipif(not (shutil.which("jq") and shutil.which("curl")), reason="needs jq and curl")
def test_the_manuals_webhook_gets_text_as_text(project, notifying, monkeypatch):
    posted = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setenv("CHAT_WEBHOOK", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        own = notifying(WEBHOOK)
        own.summary = [HOSTILE]
        own.ended("has succeeded")
    assert posted[0]["text"].splitlines()[2:] == [
        "  ~!touch owned",
        "  .",
        r'  "$(touch owned)" \ &lt;!channel> \x07\r~x \udcff ñ',
    ]
    assert not (project.root / "owned").exists()


@pytest.mark.skipif(not shutil.which("bsd-mailx"), reason="needs BSD's mail")
def test_the_manuals_mail_takes_no_order_from_the_text(project, notifying, monkeypatch):
    mailer = project.write(
        "sendmail", '#!/bin/sh\n{ echo "$@"; cat; } > part; mv part trace/told\n'
    )
    mailer.chmod(0o755)
    monkeypatch.setenv(
        "MAILRC", os.fspath(project.write("mailrc", "set sendmail=./sendmail dot\n"))
    )
    command = MAIL.replace("@example.org", "@localhost")
    own = notifying(command.replace("mail", "bsd-mailx -I", 1))  # which heeds ~ as at a terminal
    own.summary = [HOSTILE, "the last line"]
    own.ended("has succeeded")
    wait_for(lambda: told(project), "the mail")
    assert "To: me@localhost" in told(project)
    assert "  ~!touch owned\n  .\n" in told(project)
    assert "the last line" in told(project)
    assert not (project.root / "owned").exists()
