"""The launch only prepares each task's folder."""

from expgrid.backends.api import Backend


class OtherBackend(Backend):
    name = "other"
    is_submitted_by_snakemake = True


BACKEND = OtherBackend
