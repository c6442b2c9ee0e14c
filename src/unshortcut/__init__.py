"""Show the shortcut that a classifier leans on, remove it, and prove what changed."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Loaded on first use, so that `unshortcut --help` does not wait for scikit-learn.
_HOMES = {
    "Datamodels": "datamodels.estimator",
    "FSRClassifier": "estimators.fsr",
    "GRITClassifier": "estimators.grit",
    "GRITProjection": "estimators.grit",
    "GRITRegressor": "estimators.grit",
    "KernelGRITClassifier": "estimators.grit",
    "RobustClassifier": "estimators.robust",
    "UnshortcutError": "utils.errors",
    "UnshortcutWarning": "utils.errors",
    "audit": "commands.audit",
    "compare": "commands.compare",
    "demo": "commands.demo",
    "embed": "commands.embed",
    "evaluate": "commands.evaluate",
    "export": "commands.export",
    "fit": "commands.fit",
    "load": "models.model",
    "predict": "commands.predict",
    "repair": "commands.repair",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("datasets", "deep"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "datasets", "deep"]
