"""Before anything starts: look at every host once, and refuse what can never work."""

from __future__ import annotations

import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from shlex import quote
from typing import TYPE_CHECKING

from expgrid.backends.base import Demand
from expgrid.errors import UserError
from expgrid.gpus.choice import Request
from expgrid.pool import board, ssh
from expgrid.pool.paths import covering_mount
from expgrid.pool.placement import Need
from expgrid.pool.protocol import Answer, parse_answer, quote_path
from expgrid.pool.settings import Settings
from expgrid.pool.ssh import Host, NoAnswer
from expgrid.pool.survey import Survey, read_survey, survey_script
from expgrid.units import count, format_memory

if TYPE_CHECKING:
    from expgrid.project import Project


def survey_now(scripts: dict[Host, str]) -> dict[Host, str]:
    """A survey of each host and the answer to its script, all at once, and posted for others."""

    def visit(host: Host) -> str:
        begun = time.time()
        try:
            text = ssh.ask(host, f"{scripts[host]}\n{survey_script()}", board.SURVEY_SECONDS)
        except NoAnswer as silence:
            text = str(silence)
        board.post(host, text, begun)
        return text

    with ThreadPoolExecutor(max_workers=64) as threads:
        return dict(zip(scripts, threads.map(visit, scripts), strict=True))


class Inspection:
    def __init__(self, project: Project, stages: dict[str, Settings]) -> None:
        self._project, self._stages = project, stages
        scripts: dict[Host, dict[str, None]] = defaultdict(dict)
        for stage, settings in stages.items():
            self._require_settings(stage, settings)
            for host in settings["hosts"].values():
                scripts[host] |= dict.fromkeys(self._questions(settings))
        texts = survey_now({host: "\n".join(lines) for host, lines in scripts.items()})
        self.surveys = {host: read_survey(text) for host, text in texts.items()}
        self._answers = {host: parse_answer(text) for host, text in texts.items()}

    def check(self, demands: Sequence[Demand]) -> list[str]:
        """Raises UserError, and returns warnings."""
        warnings = []
        for stage, settings in self._stages.items():
            answers = {
                name: answer
                for name, host in settings["hosts"].items()
                if (answer := self._answers[host]) and not self.surveys[host].silence
            }
            if not answers:
                said = "; ".join(
                    f"{name}: {self.surveys[host].silence}"
                    for name, host in settings["hosts"].items()
                )
                remedy = "see that `ssh HOST docker ps` works without a password"
                raise self._error(stage, "hosts", f"no host can be used ({said}); {remedy}")
            self._require_files(stage, settings, answers)
            warnings += self._check_image(stage, settings, answers)
            warnings += self._check_indices(stage, settings)
            warnings += self._check_inputs(stage, settings, demands)
        distinct = {
            (d.task.stage.name, Request(r.gpus, r.gpu_type, r.gpu_mem)): d
            for d in reversed(demands)
            if (r := d.resources).gpus
        }
        for (stage, request), demand in distinct.items():
            self._require_gpus(self._stages[stage], request, demand)
        return list(dict.fromkeys(warnings))

    def _require_settings(self, stage: str, settings: Settings) -> None:
        example = "pool: {hosts: {gpu1: [0, 1], gpu2: all}, image: NAME}"
        for key, value in (("hosts", settings["hosts"]), ("image", settings["image"])):
            if not value:
                problem = f"--profile ssh-docker needs the pool's {key}; write {example}"
                raise UserError(f"{self._project.site.where(stage, 'pool')}: {problem}")
        if settings["mirror"] and not shutil.which("rsync"):
            raise self._error(stage, "shared_fs", "rsync is not on PATH; install it")

    def _questions(self, settings: Settings) -> Iterator[str]:
        image = quote(settings["image"])
        # Layers, since equal images have different ids under different storage drivers.
        yield (
            f"layers=$(timeout 8 docker image inspect --format='{{{{.RootFS.Layers}}}}' {image}"
            f' 2>/dev/null) && say image {image}" $(echo "$layers" | cksum)"'
        )
        for path in [*(mount["source"] for mount in settings["mounts"]), *self._shared(settings)]:
            yield f"[ -e {quote_path(path)} ] || say missing {quote(path)}"
        for tool in ("flock", "rsync"):
            yield f"command -v {tool} >/dev/null || say lacks {tool}"

    def _shared(self, settings: Settings) -> list[str]:
        return [] if settings["mirror"] else [str(self._project.root)]

    def _require_files(self, stage: str, settings: Settings, answers: dict[str, Answer]) -> None:
        for name, answer in answers.items():
            for path in self._shared(settings):
                if path in answer["missing"]:
                    problem = f"{name} does not see {path}; mount it there, or set shared_fs: false"
                    raise self._error(stage, "hosts", problem)
            for mount in settings["mounts"]:
                if mount["source"] in answer["missing"]:
                    problem = f"{name} has no {mount['source']}; create it, or mend the path"
                    raise self._error(stage, "mounts", problem)
            for tool in answer["lacks"]:
                if tool != "rsync" or settings["mirror"]:
                    raise self._error(stage, "hosts", f"{name} has no {tool}; install it there")

    def _check_image(self, stage: str, settings: Settings, answers: dict[str, Answer]) -> list[str]:
        image = settings["image"]
        contents = {
            name: row
            for name, answer in answers.items()
            for row in answer["image"]
            if row.startswith(f"{image} ")
        }
        warnings = []
        if lacking := [name for name in answers if name not in contents]:
            remedy = f"build it there, or run: ssh {lacking[0]} docker pull {image}"
            if not contents:
                raise self._error(stage, "image", f"{image} is not on {_and(lacking)}; {remedy}")
            warnings.append(f"skipping {_and(lacking)}, which has no image {image}; {remedy}")
        if len(set(contents.values())) > 1:
            warnings.append(
                f"{image} is not the same on {_and(contents)}, so results may depend on the host;"
                " pull or load one image on all"
            )
        return warnings

    def _check_indices(self, stage: str, settings: Settings) -> Iterator[str]:
        for name, host in settings["hosts"].items():
            numbers = [str(gpu.number) for gpu in self.surveys[host].gpus]
            if numbers and (
                absent := [n for n in settings["gpus"][name] or () if n not in numbers]
            ):
                problem = f"{name} has no GPU {_and(absent)}, only {_and(numbers)}"
                yield str(self._error(stage, "hosts", problem))

    def _check_inputs(
        self, stage: str, settings: Settings, demands: Sequence[Demand]
    ) -> Iterator[str]:
        covered: dict[str, str] = {}
        for typed in sorted(
            {p for d in demands if d.task.stage.name == stage for p in d.task.inputs}
        ):
            if mount := covering_mount(typed, str(self._project.root), settings):
                covered.setdefault(mount["source"], typed)
        for source, typed in covered.items():
            problem = (
                f"{stage} reads its input {typed} from each host's {source}, but its version comes"
                " from this machine's files; keep them equal, or remove the mount"
            )
            yield str(self._error(stage, "mounts", problem))

    def _require_gpus(self, settings: Settings, request: Request, demand: Demand) -> None:
        need, offers = Need(settings["gpus"], request, 1), []
        for name, host in settings["hosts"].items():
            survey, allowed = self.surveys[host], settings["gpus"][name]
            might_return = survey.fault(needs_gpus=True) and not survey.has_no_driver()
            if need.cards(name, survey) or (
                might_return and (allowed is None or len(allowed) >= request.gpus)
            ):
                return
            offers.append(f"{name}: {_offer(survey, allowed)}")
        where = self._project.where_requested(demand.task, "gpus")
        problem = f"{demand.task} asks for {request}, which no host allows ({'; '.join(offers)})"
        raise UserError(f"{where}: {problem}; ask for less, or add --config cpu=true")

    def _error(self, stage: str, key: str, problem: str) -> UserError:
        return UserError(f"{self._project.site.where(stage, 'pool', key)}: {problem}")


def _offer(survey: Survey, allowed: list[str] | None) -> str:
    if fault := survey.fault(needs_gpus=True):
        return fault if allowed is None else count(len(allowed), "GPU")
    cards = [f"{g.name} {format_memory(g.total or 0)}" for g in survey.gpus if g.is_among(allowed)]
    return ", ".join(f"{cards.count(card)} x {card}" for card in dict.fromkeys(cards)) or "none"


def _and(words: Collection[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last
