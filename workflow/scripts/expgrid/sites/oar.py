"""A site's `oar:` section."""

from __future__ import annotations

from expgrid.yamlfile.fields import Section


class OarSettings(Section):
    pass
