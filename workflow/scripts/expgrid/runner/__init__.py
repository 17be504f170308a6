"""Sees one task through on its node. Standard library only, and quick to start."""
