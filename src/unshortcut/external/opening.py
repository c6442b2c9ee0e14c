"""The one way from a user's model and data to a model that answers for that data."""

from typing import Any

from unshortcut._errors import UnshortcutError
from unshortcut._result import say
from unshortcut.data import Dataset, Roles
from unshortcut.external.bound import BoundModel, bind
from unshortcut.external.doubts import check_reading
from unshortcut.external.registry import open_external
from unshortcut.external.spec import ExternalSpec
from unshortcut.specs import Hardware


def open_for(
    model: Any, data: Any, dataset: Dataset, roles: Roles, spec: ExternalSpec, hardware: Hardware
) -> BoundModel:
    """Open the model for `dataset`, which was read from `data`, and say what was assumed."""
    if dataset.schema.roles.task != "classification":
        raise UnshortcutError(
            "A model from elsewhere must be a classifier. To score another, put its answers in a "
            "column, and run `unshortcut evaluate DATA --predictions COL`."
        )
    bound = check_reading(bind(open_external(model, spec, hardware), data, dataset, roles, spec))
    say(*bound.describe())
    return bound
