"""Python objects that answer by themselves: estimators, pipelines, boosters and functions."""

import copy
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unshortcut.models.external.base import Batch, ExternalModel, Layer, NoLastLayer, as_array
from unshortcut.utils.errors import UnshortcutError

_MOST_FEATURES = 20_000  # they are held as a dense array


class FunctionModel(ExternalModel):
    def __init__(self, function: Callable) -> None:
        self.function = function
        self.name = f"the function {getattr(function, '__name__', type(function).__name__)}"

    def outputs(self, batch: Batch) -> np.ndarray:
        return as_array(self.function(batch))

    def last_layer(self, trial: Batch) -> Layer:
        raise NoLastLayer("a function does not show its layers, as the model inside it would")


class EstimatorModel(ExternalModel):
    """Anything with `predict`. It is asked for probabilities, if it has them."""

    def __init__(self, estimator: Any) -> None:
        self.estimator, self.last = estimator, _last_step(estimator)
        self.name = type(self.last).__name__ + " pipeline" * (self.last is not estimator)
        self.classes = tuple(np.asarray(getattr(estimator, "classes_", ())).tolist())
        self.columns, self.width = _declared_columns(estimator)
        self.library = type(estimator).__module__.partition(".")[0]

    def outputs(self, batch: Batch) -> np.ndarray:
        return self._ask(self.estimator, batch)

    def _ask(self, estimator: Any, batch: Batch) -> np.ndarray:
        names = ("predict_proba", "decision_function", "predict")
        if hasattr(self.last, "best_threshold_") or hasattr(self.last, "threshold"):
            names = names[::-1]  # it does not answer the likeliest class
        method = next(getattr(estimator, name) for name in names if hasattr(estimator, name))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X (does not have valid|has) feature names")
            return as_array(method(self._argument(batch)))

    def _argument(self, batch: Batch) -> Any:
        if isinstance(batch, pd.DataFrame) and self.library in ("lightgbm", "xgboost"):
            texts = [name for name, kind in batch.dtypes.items() if kind.kind == "O"]
            batch = batch.astype(dict.fromkeys(texts, "category"))
        if self.library == "xgboost" and type(self.estimator).__name__ == "Booster":
            import xgboost

            return xgboost.DMatrix(batch, enable_categorical=True)
        return batch

    def last_layer(self, trial: Batch) -> Layer:
        if not {"coef_", "intercept_", "classes_"} <= vars(self.last).keys():
            raise NoLastLayer(f"a {type(self.last).__name__} has no last linear layer")
        weights = as_array(self.last.coef_).T
        if len(weights) > _MOST_FEATURES:
            raise NoLastLayer(f"its last layer has over {_MOST_FEATURES:,} features")
        return Layer(weights, np.broadcast_to(self.last.intercept_, weights.shape[1]))

    def features(self, batch: Batch) -> np.ndarray:
        step = self.estimator
        while step is not self.last:
            if hasattr(step, "steps") and len(step.steps) > 1:
                batch = step[:-1].transform(batch)
            step = _inner(step)
        return as_array(batch).astype(float)

    def with_layer(self, layer: Layer) -> Any:
        estimator = copy.deepcopy(self.estimator)
        last = _last_step(estimator)
        last.coef_, last.intercept_ = np.ascontiguousarray(layer.weights.T), layer.bias
        return estimator

    def outputs_with(self, layer: Layer, path: Path | None, batch: Batch) -> np.ndarray:
        return self._ask(self.with_layer(layer), batch)


def open_answerer(model: Any) -> ExternalModel:
    if hasattr(model, "predict") or hasattr(model, "predict_proba"):
        return EstimatorModel(model)
    if callable(model):
        return FunctionModel(model)
    raise UnshortcutError(
        f"model must be a model file, a fitted model or a function, not a {type(model).__name__}."
    )


def _inner(estimator: Any) -> Any:
    """A pipeline's last step, or a search's winner, or else the estimator itself."""
    if hasattr(estimator, "steps") and hasattr(estimator, "named_steps"):
        return estimator.steps[-1][1]
    return getattr(estimator, "best_estimator_", estimator)


def _last_step(estimator: Any) -> Any:
    inner = _inner(estimator)
    return estimator if inner is estimator else _last_step(inner)


def _dropped_columns(estimator: Any) -> set[Any]:
    """The names or places of those that a first ColumnTransformer saw and has no use for."""
    first = estimator.steps[0][1] if hasattr(estimator, "named_steps") else None
    parts = getattr(first, "transformers_", ())
    return {
        each for name, step, some in parts if (name, step) == ("remainder", "drop") for each in some
    }


def _declared_columns(estimator: Any) -> tuple[tuple[Any, ...], int | None]:
    """Its columns' names, unless its library made them up, and how many there are."""
    width = None
    if hasattr(estimator, "feature_name"):  # LightGBM's booster
        names = estimator.feature_name()
    elif hasattr(estimator, "num_features"):  # XGBoost's
        names, width = estimator.feature_names or (), estimator.num_features()
    else:
        names = getattr(estimator, "feature_names_in_", ())
        width = getattr(estimator, "n_features_in_", None)
        if unused := _dropped_columns(estimator):
            names, width = [n for at, n in enumerate(names) if not {at, n} & unused], None
    are_made_up = all(re.fullmatch(r"Column_\d+", str(name)) for name in names)
    return () if are_made_up else tuple(names), width or len(names) or None
