"""Published methods to compare against, reached by name."""

from unshortcut.methods.method import Method

BASELINES: dict[str, Method] = {}
