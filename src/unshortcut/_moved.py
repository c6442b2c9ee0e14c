"""A pickled estimator names its classes by module, so the modules of release 0.1.0 still answer."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_NEW_HOMES = {
    "methods.heads": "heads",
    "methods.robust": "estimators.robust",
    "methods.grit.estimators": "estimators.grit",
    "methods.grit.kernel_estimator": "estimators.kernel_grit",
    "methods.fsr.estimator": "estimators.fsr",
    "methods.fsr.datamodels": "datamodels.estimator",
    "methods.fsr.closed_form": "datamodels.closed_form",
    "methods.fsr.learners": "datamodels.learners",
    "methods.fsr.matrices": "datamodels.matrices",
    "methods.fsr.regression": "datamodels.regression",
    "methods.fsr.sampling": "datamodels.sampling",
    "methods.linear.scaling": "heads.linear.scaling",
    "methods.linear.subsets": "datamodels.subsets",
}


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that look through every module must not import anything
            raise AttributeError(name)
        home = _NEW_HOMES[self.__name__.removeprefix("unshortcut.")]
        return getattr(import_module(f"unshortcut.{home}"), name)


def register_moved_modules() -> None:
    for old in _NEW_HOMES:
        sys.modules.setdefault(f"unshortcut.{old}", _MovedModule(f"unshortcut.{old}"))
