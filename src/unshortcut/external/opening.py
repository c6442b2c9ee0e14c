"""The one way from an opened model and some data to a model that answers for that data."""

from contextlib import suppress
from typing import Any

from unshortcut._errors import UnshortcutError
from unshortcut._result import say
from unshortcut.data import Dataset, Roles
from unshortcut.external.base import ExternalModel
from unshortcut.external.bound import BoundModel, bind
from unshortcut.external.doubts import check_reading
from unshortcut.external.estimators import FunctionModel
from unshortcut.external.spec import ExternalSpec


def bind_and_check(
    model: ExternalModel, data: Any, dataset: Dataset, roles: Roles, spec: ExternalSpec
) -> BoundModel:
    """Set the model to `dataset`, which was read from `data`, and say what was assumed."""
    if dataset.schema.roles.task != "classification":
        raise UnshortcutError(
            "A model from elsewhere must be a classifier with one label, so leave out --task. To "
            "score a regression, give its answers as a column: evaluate DATA --predictions COL."
        )
    bound = check_reading(_bind(model, data, dataset, roles, spec))
    say(*bound.describe())
    return bound


def _bind(model: ExternalModel, *setting: Any) -> BoundModel:
    """A torch module may prepare its inputs itself, and is then asked as a function is."""
    try:
        return bind(model, *setting)
    except UnshortcutError:
        if model.as_function is not None:
            with suppress(UnshortcutError):
                return bind(FunctionModel(model.as_function), *setting)
        raise
