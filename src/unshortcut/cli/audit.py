"""unshortcut audit"""


def audit() -> None:
    raise NotImplementedError
