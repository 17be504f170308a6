"""Before anything starts: look at every host once, and refuse what can never work."""

from __future__ import annotations

import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from shlex import quote

from expgrid.backends.pool import host_cache, ssh
from expgrid.backends.pool.host_probe import HostProbe, probe_script, read_probe
from expgrid.backends.pool.paths import covering_mount
from expgrid.backends.pool.placement import Need
from expgrid.backends.pool.protocol import Answer, parse_answer, quote_path
from expgrid.backends.pool.settings import PoolSettings
from expgrid.backends.pool.ssh import Host, NoAnswer
from expgrid.backends.pool.task_settings import Settings
from expgrid.backends.requests import StageSite, TaskRequest
from expgrid.errors import UserError
from expgrid.gpus.choice import Policy, Request, lasting_obstacle
from expgrid.gpus.probe import Gpu
from expgrid.quantities import count, format_memory

Site = StageSite[PoolSettings]
Requests = Sequence[TaskRequest[PoolSettings]]


def probe_now(scripts: dict[Host, str]) -> dict[Host, str]:
    """A probe of each host and the answer to its script, all at once, and cached for others."""

    def visit(host: Host) -> str:
        begun = time.time()
        try:
            text = ssh.ask(host, f"{scripts[host]}\n{probe_script()}", host_cache.PROBE_SECONDS)
        except NoAnswer as silence:
            text = str(silence)
        host_cache.post(host, text, begun)
        return text

    with ThreadPoolExecutor(max_workers=64) as threads:
        return dict(zip(scripts, threads.map(visit, scripts), strict=True))


class Preflight:
    def __init__(self, sites: dict[Site, Settings]) -> None:
        self._sites = sites
        scripts: dict[Host, dict[str, None]] = defaultdict(dict)
        for site, settings in sites.items():
            self._require_settings(site, settings)
            for host in settings["hosts"].values():
                scripts[host] |= dict.fromkeys(self._questions(site, settings))
        texts = probe_now({host: "\n".join(lines) for host, lines in scripts.items()})
        self.probes = {host: read_probe(text) for host, text in texts.items()}
        self._answers = {host: parse_answer(text) for host, text in texts.items()}

    def check(self, requests: Requests) -> list[str]:
        """Raises UserError, and returns warnings."""
        warnings = []
        for site, settings in self._sites.items():
            answers = {
                name: answer
                for name, host in settings["hosts"].items()
                if (answer := self._answers[host]) and not self.probes[host].silence
            }
            if not answers:
                said = "; ".join(
                    f"{name}: {self.probes[host].silence}"
                    for name, host in settings["hosts"].items()
                )
                remedy = "see that `ssh HOST docker ps` works without a password"
                raise self._error(site, "hosts", f"no host can be used ({said}); {remedy}")
            self._require_files(site, settings, answers)
            warnings += self._check_image(site, settings, answers)
            warnings += self._check_indices(site, settings)
            warnings += self._check_inputs(site, settings, requests)
        distinct = {
            (request.site, Request(r.gpus, r.gpu_type, r.gpu_mem)): request
            for request in reversed(requests)
            if (r := request.resources).gpus
        }
        for (site, cards), request in distinct.items():
            self._require_gpus(self._sites[site], cards, request)
        return list(dict.fromkeys(warnings))

    def _require_settings(self, site: Site, settings: Settings) -> None:
        example = "pool: {hosts: {gpu1: [0, 1], gpu2: all}, image: NAME}"
        for key, value in (("hosts", settings["hosts"]), ("image", settings["image"])):
            if not value:
                problem = f"--profile ssh-docker needs the pool's {key}; write {example}"
                raise UserError(f"{site.where()}: {problem}")
        if settings["mirror"] and not shutil.which("rsync"):
            raise self._error(site, "shared_fs", "rsync is not on PATH; install it")

    def _questions(self, site: Site, settings: Settings) -> Iterator[str]:
        image = quote(settings["image"])
        # Layers, since equal images have different ids under different storage drivers.
        yield (
            f"layers=$(timeout 8 docker image inspect --format='{{{{.RootFS.Layers}}}}' {image}"
            f' 2>/dev/null) && say image {image}" $(echo "$layers" | cksum)"'
        )
        for path in [
            *(mount["source"] for mount in settings["mounts"]),
            *self._shared(site, settings),
        ]:
            yield f"[ -e {quote_path(path)} ] || say missing {quote(path)}"
        for tool in ("flock", "rsync"):
            yield f"command -v {tool} >/dev/null || say lacks {tool}"

    def _shared(self, site: Site, settings: Settings) -> list[str]:
        return [] if settings["mirror"] else [site.project_folder]

    def _require_files(self, site: Site, settings: Settings, answers: dict[str, Answer]) -> None:
        for name, answer in answers.items():
            for path in self._shared(site, settings):
                if path in answer["missing"]:
                    problem = f"{name} does not see {path}; mount it there, or set shared_fs: false"
                    raise self._error(site, "hosts", problem)
            for mount in settings["mounts"]:
                if mount["source"] in answer["missing"]:
                    problem = f"{name} has no {mount['source']}; create it, or mend the path"
                    raise self._error(site, "mounts", problem)
            for tool in answer["lacks"]:
                if tool != "rsync" or settings["mirror"]:
                    raise self._error(site, "hosts", f"{name} has no {tool}; install it there")

    def _check_image(self, site: Site, settings: Settings, answers: dict[str, Answer]) -> list[str]:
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
                raise self._error(site, "image", f"{image} is not on {_and(lacking)}; {remedy}")
            warnings.append(f"skipping {_and(lacking)}, which has no image {image}; {remedy}")
        if len(set(contents.values())) > 1:
            warnings.append(
                f"{image} is not the same on {_and(contents)}, so results may depend on the host;"
                " pull or load one image on all"
            )
        return warnings

    def _check_indices(self, site: Site, settings: Settings) -> Iterator[str]:
        for name, host in settings["hosts"].items():
            numbers = [str(gpu.number) for gpu in self.probes[host].gpus]
            if numbers and (
                absent := [n for n in settings["gpus"][name] or () if n not in numbers]
            ):
                problem = f"{name} has no GPU {_and(absent)}, only {_and(numbers)}"
                yield str(self._error(site, "hosts", problem))

    def _check_inputs(self, site: Site, settings: Settings, requests: Requests) -> Iterator[str]:
        tasks = [request.task for request in requests if request.site is site]
        covered: dict[str, str] = {}
        for typed in sorted({pattern for task in tasks for pattern in task.inputs}):
            if mount := covering_mount(typed, site.project_folder, settings):
                covered.setdefault(mount["source"], typed)
        for source, typed in covered.items():
            problem = (
                f"{tasks[0].stage.name} reads its input {typed} from each host's {source}, but its"
                " version comes from this machine's files; keep them equal, or remove the mount"
            )
            yield str(self._error(site, "mounts", problem))

    def _require_gpus(
        self, settings: Settings, cards: Request, request: TaskRequest[PoolSettings]
    ) -> None:
        need, policy, offers = Need(settings["gpus"], cards, 1), Policy.of(settings), []
        for name, host in settings["hosts"].items():
            probe, allowed = self.probes[host], settings["gpus"][name]
            might_return = probe.fault(needs_gpus=True) and not probe.never_gives_gpus
            usable = [gpu for gpu in need.cards(name, probe) if not lasting_obstacle(gpu, policy)]
            if len(usable) >= cards.gpus or (
                might_return and (allowed is None or len(allowed) >= cards.gpus)
            ):
                return
            offers.append(f"{name}: {_offer(probe, allowed, policy)}")
        where = request.where("gpus")
        problem = f"{request.task} asks for {cards}, which no host allows ({'; '.join(offers)})"
        raise UserError(f"{where}: {problem}; ask for less, or add --config cpu=true")

    def _error(self, site: Site, key: str, problem: str) -> UserError:
        return UserError(f"{site.where(key)}: {problem}")


def _offer(probe: HostProbe, allowed: list[str] | None, policy: Policy) -> str:
    if fault := probe.fault(needs_gpus=True):
        return fault if allowed is None or probe.never_gives_gpus else count(len(allowed), "GPU")
    cards = [_card_text(gpu, policy) for gpu in probe.gpus if gpu.is_among(allowed)]
    return ", ".join(f"{cards.count(card)} x {card}" for card in dict.fromkeys(cards)) or "none"


def _card_text(gpu: Gpu, policy: Policy) -> str:
    if reason := lasting_obstacle(gpu, policy):
        return f"{gpu.name} that {reason}"
    return f"{gpu.name} {format_memory(gpu.total)}" if gpu.total else gpu.name


def _and(words: Collection[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last
