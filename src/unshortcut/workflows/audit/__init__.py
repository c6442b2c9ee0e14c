"""`audit`: what a plain model leans on, how much that hurts, and what to run next."""

from unshortcut.workflows.audit.run import audit

__all__ = ["audit"]
