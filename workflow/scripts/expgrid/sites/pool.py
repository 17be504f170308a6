"""A site's `pool:` section."""

from __future__ import annotations

from expgrid.yamlfile.fields import Section


class PoolSettings(Section):
    pass
