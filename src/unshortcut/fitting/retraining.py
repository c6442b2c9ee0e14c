"""The repair of a model that has no last linear layer: a clone is trained under the hint.

The clone must serve on the inputs as they come, so a hint can change only the rows that it learns
from. An attribute weights them, an unwanted column is held constant, and pairs are mixed in.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unshortcut.core.dataset import TEST, Dataset
from unshortcut.core.flags import flag_name
from unshortcut.core.folds import UNKNOWN
from unshortcut.core.groups import balanced_weights, class_indices, group_warnings, overlap_weights
from unshortcut.core.inputs import Inputs
from unshortcut.core.problem import Problem
from unshortcut.core.recipe import Recipe
from unshortcut.data.images import ImageInputs
from unshortcut.encoders.rows import EncodedRows
from unshortcut.fitting.repair import LastLayer, Original, unwanted_columns
from unshortcut.methods.base import FitResult
from unshortcut.methods.notes import check_labels
from unshortcut.methods.registry import ConfiguredMethod, fit_method
from unshortcut.models.external.base import Batch, Layer
from unshortcut.models.external.binding import Binding
from unshortcut.models.external.estimators import EstimatorModel, why_not_retrained
from unshortcut.models.predictor import Predictor
from unshortcut.utils.errors import UnshortcutError, listing
from unshortcut.utils.files import PathLike
from unshortcut.utils.hashing import mix

_WORDS = 512  # counts of hashed words, by which texts are compared
_METHODS = ("auto", "plain", "balanced", "grit")


def repair_obstacle(binding: Binding) -> str:
    """Completes "It cannot be repaired, because ...", if it cannot."""
    model, layer = binding.model, binding.find_layer()
    if isinstance(layer, Layer):
        return ""
    if not isinstance(model, EstimatorModel) or binding.answering.reads is ImageInputs:
        return str(layer)
    return why_not_retrained(model) if model.can_retrain else str(layer)


def original_of(binding: Binding) -> Original:
    if why := repair_obstacle(binding):
        raise UnshortcutError(
            f"Your model ({binding.model.name}) cannot be repaired, because {why}. You can make "
            "a new model with `unshortcut fit` and the same hints, or train yours again with the "
            "weights from `unshortcut audit --scores`."
        )
    if isinstance(binding.find_layer(), Layer):
        return LastLayer(binding, binding.through_layer)
    predictor, cells = binding.predictor, replace(binding.answering, part="cells")
    form = cells.reshaped(binding.dataset.inputs.take(np.arange(1)).batch())
    head: Any = WholeModel(binding.model, binding, form)
    return Clone(binding, replace(predictor, encoder=cells, head=head))


@dataclass(frozen=True)
class WholeModel:
    """In a head's place: an estimator that is read as the user's is, given a matrix of cells."""

    model: Any  # an `EstimatorModel`
    binding: Binding
    form: Batch  # a row, as it takes them

    def batch(self, cells: np.ndarray) -> Batch:
        if isinstance(self.form, pd.DataFrame):
            return pd.DataFrame(cells, columns=self.form.columns).astype(self.form.dtypes)
        return list(cells[:, 0]) if isinstance(self.form, list) else cells

    def scores(self, cells: np.ndarray) -> np.ndarray:
        encoder = replace(self.binding.answering, model=self.model, reshape=self.batch)
        return self.binding.predictor.head.scores(encoder.read(cells))


class Clone(Original):
    def features_of(self, inputs: Inputs) -> np.ndarray:
        from sklearn.feature_extraction.text import HashingVectorizer

        if inputs.is_tabular:
            return np.zeros((len(inputs), 1))  # no copies are looked for in a table's features
        counter = HashingVectorizer(n_features=_WORDS, dtype=np.float32)
        return counter.transform(inputs.values).toarray()

    def suited(self, recipe: Recipe, dataset: Dataset) -> Recipe:
        name, learning = self.binding.model.name, recipe.learning
        fixed = [flag_name(each) for each in learning.settings() if each != "rank"]
        fixed += [f"--method {learning.method}"] * (learning.method not in _METHODS)
        if fixed := fixed + ["--threshold"] * (recipe.threshold is not None):
            raise UnshortcutError(
                f"Your model ({name}) is trained again with its own settings. Leave out {fixed[0]}."
            )
        rows = dataset.take(dataset.labelled & ~dataset.within(TEST))
        lacking = [c for at, c in enumerate(dataset.schema.classes) if at not in rows.y]
        if lacking or not self.has_true_labels:
            what = f"of the classes {listing(lacking)}" if self.has_true_labels else "with labels"
            raise UnshortcutError(
                f"Your model ({name}) has no last linear layer, so it is trained again, and the "
                f"data has no rows {what}. Give its training data."
            )
        return recipe

    def fits(
        self,
        encoded: EncodedRows,
        method: ConfiguredMethod,
        recipe: Recipe,
        learnt: np.ndarray,
        with_plain: bool,
    ) -> tuple[FitResult, FitResult]:
        problem, name = encoded.problem, method.method.name
        problem = replace(problem, trains=np.ones(len(problem), bool))  # it has nothing to choose
        ignored = unwanted_columns(encoded.rows)
        problem = problem.without_hint() if name == "plain" else problem
        notes = [
            f"A clone of your model was trained on {len(problem):,} rows, with its own settings."
        ]
        notes += [f"It still takes {listing(ignored)}, and ignores that."] * bool(ignored)
        X, y, weight = problem.X, problem.y, problem.weight
        if problem.has_attribute:
            weight = _independent_weights(problem, equal_groups=name == "balanced")
            notes.append(f"Rows were weighted to balance {listing(problem.attribute_names)}.")
        if problem.pairs is not None:
            X, y, weight, note = _with_pairs(problem, weight, recipe)
            notes.append(note)
        head = self._retrained(X, y, weight, ignored)
        if type(head.model.estimator) is not type(self._whole.model.estimator):
            notes.append("It cannot ignore a column by itself, so it comes inside a Pipeline.")
        warnings = check_labels(problem)
        if problem.task.classes:
            warnings += group_warnings(problem, has_pairs=problem.pairs is not None)
        result = FitResult(head, "clone", notes=tuple(notes), warnings=tuple(warnings))
        if not with_plain or len(notes) == 1:
            return result, result
        return result, FitResult(self._retrained(problem.X, problem.y, problem.weight, []), "clone")

    def deliver(self, repaired: Predictor, record: str, output: PathLike | None) -> tuple[Any, str]:
        head: Any = repaired.head
        return head.model.estimator, "Each figure is of a clone's own answers."

    def _retrained(
        self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, ignored: list[str]
    ) -> Any:
        from unshortcut.models.external.clones import retrained

        whole = self._whole
        cells: Any = self.binding.answering.reshape
        places = [list(cells.original).index(name) for name in ignored]
        own = self._targets[y] if y.ndim == 1 else y[:, np.argsort(self.binding.order.outputs)]
        own = own[:, 0] if own.shape[1:] == (1,) else own
        model = retrained(whole.model, whole.batch(X), own, weight / weight.mean(), places)
        return replace(whole, model=model)

    @property
    def _whole(self) -> WholeModel:
        assert isinstance(self.predictor.head, WholeModel)
        return self.predictor.head

    @cached_property
    def _targets(self) -> np.ndarray:
        """What the model calls each class."""
        order = self.binding.order
        return np.array(self.binding.answering.labels or range(order.n_outputs))[order.outputs]


def _independent_weights(problem: Problem, *, equal_groups: bool) -> np.ndarray:
    """Under these the attributes say nothing of the class, and each class keeps its real rate."""
    is_overlap = problem.task.classes and not equal_groups
    weight = (overlap_weights if is_overlap else balanced_weights)(problem, problem.trains)
    strata = class_indices(problem)
    return weight * np.bincount(strata, problem.weight)[strata]


def _with_pairs(
    problem: Problem, weight: np.ndarray, recipe: Recipe
) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
    """Rows in which what differs within a pair says nothing of the label; and a note."""
    X, y, pairs = problem.X, problem.y, problem.pairs
    assert pairs is not None
    if X.dtype.kind == "f" and all(np.isfinite(each).all() for each in (X, pairs.a, pairs.b)):
        removed = fit_method("grit", problem, rank=recipe.learning.rank).removed
        removed = X[:0] if removed is None else removed
        others = X[np.argsort(mix(problem.units, problem.seed), kind="stable")]
        note = f"What differs within the pairs (rank {len(removed)}) was shuffled among the rows."
        return X + ((others - X) @ removed.T @ removed).astype(X.dtype), y, weight, note
    if not len(pairs := pairs.take(pairs.source != UNKNOWN)):
        raise UnshortcutError(
            "A clone learns from a pair only through its label, and no pair has a labelled row as "
            "one side. Make the pairs from rows of the data, or name the column with --drop."
        )
    rows, share = np.tile(pairs.source, 2), len(X) / len(pairs) / 2
    note = f"{len(pairs):,} pairs were added as rows, and count as much as all the others."
    return np.r_[X, pairs.a, pairs.b], np.r_[y, y[rows]], np.r_[weight, share * weight[rows]], note
