"""Before a launch: are the site's commands there, and do they pass on what its tasks ask for?"""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress

from expgrid.backends.answers import Unreachable
from expgrid.backends.custom.presets import PRESETS
from expgrid.backends.custom.settings import PLACEHOLDERS_OF_RESOURCE, CustomSettings
from expgrid.backends.custom.shell import complaint, placeholders_in, run
from expgrid.backends.custom.submission import asked_for, submit_template
from expgrid.backends.requests import StageSite, TaskRequest
from expgrid.errors import UserError

# Without these a task would run on the wrong hardware, or on somebody else's.
_INDISPENSABLE = ("gpus", "gpu_type")
_CANNOT_RUN = (126, 127)


def check_commands(sites: Iterable[StageSite[CustomSettings]]) -> None:
    for site in sites:
        own, settings = site.settings, site.settings.over_preset()
        if missing := [key for key in ("submit", "status", "cancel") if key not in settings]:
            raise UserError(
                f"{site.where()}: --profile custom needs a scheduler ({', '.join(PRESETS)}), or "
                f"your own commands for {', '.join(missing)}"
            )
        if (own.options or own.requests.model_fields_set) and "{options}" not in settings["submit"]:
            problem = "has no {options}, so options and requests would be lost; add it"
            raise UserError(f"{site.where('submit')}: {problem}")
        if not own.status and not shutil.which(program := settings["status"].split()[0]):
            problem = f"{program} is not on PATH; launch from the cluster's front end"
            raise UserError(f"{site.where('scheduler')}: {problem}")
        with suppress(Unreachable):  # a job keeps this command, so a typing error must show now
            answer = run("status", own.status, site.project_folder) if own.status else None
            if answer and answer.returncode in _CANNOT_RUN:
                raise UserError(f"{site.where('status')}: {complaint('status', answer)}; mend it")


def unrequested_resources(requests: Sequence[TaskRequest[CustomSettings]]) -> list[str]:
    """Returns warnings, or raises UserError."""
    alike = {(r.site, tuple(asked_for(vars(r.resources)))): r for r in requests}
    warnings = []
    for (site, resources), request in alike.items():
        settings = site.settings.over_preset()
        passed = placeholders_in(submit_template(settings, resources))
        requested = settings["requests"] if "{options}" in settings["submit"] else {}
        for name in resources:
            if name in requested or PLACEHOLDERS_OF_RESOURCE[name].intersection(passed):
                continue
            remedy = "say how under requests" if requested else f"put {{{name}}} in it"
            problem = f"submit does not pass {name} on; {remedy}, in the site's custom section"
            if name in _INDISPENSABLE:
                raise UserError(f"{request.where(name)}: {problem}")
            warnings.append(f"{request.where(name)}: {problem}")
    return list(dict.fromkeys(warnings))
