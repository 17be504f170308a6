"""Run the status command and read its answer. What is not understood is silence, never an end."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple
from xml.etree import ElementTree

from expgrid.backends.answers import Unreachable
from expgrid.backends.commands import one_line
from expgrid.backends.custom import shell
from expgrid.store.record_schema import TaskFile

_OWN_STATES = {state: state for state in ("queued", "running", "error")}
_LSF_STATES = {
    **dict.fromkeys(("PEND", "PSUSP", "PROV", "WAIT", "FWD_PEND"), "queued"),
    **dict.fromkeys(("RUN", "USUSP", "SSUSP", "UNKWN", "ZOMBI"), "running"),
}


class ListedJob(NamedTuple):
    id: str
    state: str
    """queued, running or error."""
    name: str
    detail: str = ""


class StatusCommand(NamedTuple):
    text: str
    format: str
    project: str

    @classmethod
    def of(cls, task: TaskFile) -> StatusCommand:
        return cls(task["settings"]["status"], task["settings"]["status_format"], task["project"])

    def jobs_by_token(self) -> dict[str, ListedJob]:
        answer = shell.run("status", self.text, self.project)
        said = (answer.stdout + answer.stderr).strip()
        if self.format == "lsf" and said == "No unfinished job found":  # with status 0 or 255
            return {}
        if answer.returncode or (said and not answer.stdout.strip()):
            raise Unreachable(shell.complaint("status", answer))
        try:
            jobs = list(_READERS[self.format](answer.stdout))
        except (ValueError, ElementTree.ParseError) as error:
            raise Unreachable(f"cannot read what status printed: {error}") from None
        return {job.name.rpartition(".")[2]: job for job in jobs}


def _read_lines(text: str, states: Mapping[str, str]) -> Iterator[ListedJob]:
    for line in filter(str.strip, text.splitlines()):
        words = line.strip().split(maxsplit=2)
        if len(words) < 3 or words[1] not in states:
            raise ValueError(f'"{line[:80]}" is not like ID {"|".join(states)} NAME')
        yield ListedJob(words[0], states[words[1]], words[2])


def _read_gridengine(text: str) -> Iterator[ListedJob]:
    if (root := ElementTree.fromstring(text)).tag != "job_info":
        raise ValueError(one_line("".join(root.itertext()))[:200])
    for job in root.iter("job_list"):
        job_id, letters = job.findtext("JB_job_number", ""), job.findtext("state", "")
        state = "running" if job.get("state") == "running" else "queued"
        detail = "held" if "h" in letters else ""
        if "E" in letters:
            state, detail = "error", f"{letters}; qstat -j {job_id} says why"
        yield ListedJob(job_id, state, job.findtext("JB_name", ""), detail)


def _read_pbs(text: str) -> Iterator[ListedJob]:
    preamble, *blocks = re.split(r"(?m)^Job Id: ", text)
    if preamble.strip():
        raise ValueError(one_line(preamble)[:200])
    for block in blocks:
        job = dict(re.findall(r"(?m)^ {4}(Job_Name|job_state|comment) = (.*)$", block))
        if not job.keys() >= {"Job_Name", "job_state"}:
            raise ValueError("a job has no name or no state")
        state = "running" if job["job_state"] in "RESU" else "queued"
        detail = job.get("comment", "") if state == "queued" else ""
        if job["job_state"] == "H" and "too many failed attempts" in detail:
            state = "error"
        yield ListedJob(block.split()[0], state, job["Job_Name"], detail)


_READERS: dict[str, Callable[[str], Iterator[ListedJob]]] = {
    "own": lambda text: _read_lines(text, _OWN_STATES),
    "lsf": lambda text: _read_lines(text, _LSF_STATES),
    "gridengine": _read_gridengine,
    "pbs": _read_pbs,
}
