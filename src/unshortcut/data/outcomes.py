"""Moved: import read_outcomes from unshortcut.data."""

from unshortcut.data.reading import read_outcomes

__all__ = ["read_outcomes"]
