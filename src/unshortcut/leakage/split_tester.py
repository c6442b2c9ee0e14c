"""The optimism of a random split against a grouped or ordered one, measured with extra trees."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import pandas as pd

from unshortcut.core.dataset import Dataset
from unshortcut.core.estimate import Estimate
from unshortcut.core.folds import N_FOLDS, Folds, occurrences
from unshortcut.core.groups import equalise
from unshortcut.core.inputs import TableInputs
from unshortcut.utils.hashing import mix

FEWEST_ROWS = 50
NEGLIGIBLE = 0.02  # of accuracy or R²: not worth a harder split
_MOST_ROWS, _MOST_COLUMNS = 4000, 200
_TREES = 30
_KNOTS = 1000


def columns_of(dataset: Dataset) -> dict[str, np.ndarray]:
    """All columns but the labels, whatever their roles. Of a wide table, only some inputs."""
    columns = {str(name): cells.to_numpy() for name, cells in dataset.other_columns.items()}
    if isinstance(table := dataset.inputs, TableInputs):
        columns |= {table.numeric[at]: table.numbers[:, at] for at in _some(len(table.numeric))}
        columns |= table.categories
    return {name: columns[name] for name in sorted(columns.keys() - {*dataset.schema.roles.label})}


def is_measured(values: np.ndarray) -> bool:
    """Whether a column holds fractions, which name no subject and no site."""
    return values.dtype.kind == "f" and bool((values % 1 > 0).any())


def _some(width: int) -> range:
    return range(0, width, 1 + width // (_MOST_COLUMNS + 1))


class SplitTester:
    """Labelled rows as a fit with no hint would see them: an attribute's column is an input.

    `X` holds the features of anything but a table.
    """

    def __init__(self, rows: Dataset, units: np.ndarray, X: np.ndarray | None) -> None:
        self.rows, self.units, self.X = rows, units, X
        self.strata = rows.schema.task.strata(rows.y)
        self.columns = columns_of(rows)
        inputs = {*rows.schema.input_columns, *rows.schema.roles.attribute} if X is None else ()
        self.inputs = [name for name in self.columns if name in inputs]

    @cached_property
    def features(self) -> np.ndarray:
        """Ranks from 0 to 1, so that neither units nor outliers matter. A gap ranks last."""
        if self.X is None:
            columns = (self.columns[name] for name in self.inputs)
        else:
            columns = (self.X[:, at] for at in _some(self.X.shape[1]))
        knots = np.argsort(mix(self.units), kind="stable")[:_KNOTS]
        ranks = []
        for values in columns:
            if values.dtype.kind not in "fiub":
                values = pd.factorize(pd.Series(values).map(str, na_action="ignore"), sort=True)[0]
                ranks.append(((values + 1) / (values.max() + 2)).astype(np.float32))
            else:
                ranks.append(np.sort(values[knots]).searchsorted(values).astype("f4") / len(knots))
        return np.column_stack(ranks)

    def features_without(self, names: Collection[str]) -> np.ndarray:
        return np.delete(
            self.features, [self.inputs.index(n) for n in names if n in self.inputs], 1
        )

    def sample(self, groups: np.ndarray) -> np.ndarray:
        """Some rows, by whole groups, so that each keeps the neighbours that could leak to it."""
        keys = mix(self.units)
        order = np.lexsort((keys, mix(groups)))
        most = _MOST_ROWS if len(order) <= _MOST_ROWS else _MOST_ROWS // (4 * N_FOLDS)
        return order[occurrences(groups[order]) < most][:_MOST_ROWS]

    def random_scores(self, rows: np.ndarray, *, forward_only: bool = False) -> np.ndarray:
        folds = Folds(self.units[rows]).assign(N_FOLDS, self.strata[rows])
        return self.scores(rows, folds, forward_only=forward_only)

    def scores(
        self, rows: np.ndarray, folds: np.ndarray, *, forward_only: bool = False
    ) -> np.ndarray:
        """For each of these rows, held out with its fold: 1 if right, or its part of R².

        `forward_only`, a fold is predicted from the earlier ones alone, and the first gets NaN.
        """
        from sklearn.ensemble import ExtraTreesRegressor

        X, y, is_class = self.features[rows], self.rows.y[rows], bool(self.rows.schema.classes)
        if is_class:
            y = np.unique(y, return_inverse=True)[1]
        targets = np.eye(y.max() + 1)[y] if is_class else (y - y.mean(0)) / y.std(0).clip(1e-300)
        answers = np.zeros(targets.shape)
        share = max(X.shape[1] ** -0.5, 0 if is_class else min(1 / 3, 10 / X.shape[1]))
        for fold in np.unique(folds)[int(forward_only) :]:
            held, learnt = folds == fold, folds < fold if forward_only else folds != fold
            forest = ExtraTreesRegressor(_TREES, max_features=share, random_state=0)
            known = targets[learnt]
            forest.fit(X[learnt], known if known.shape[1] > 1 else known[:, 0])
            answers[held] = forest.predict(X[held]).reshape(held.sum(), -1)
            if is_class:  # or a rare class would never be the answer
                answers[held] /= known.mean(axis=0).clip(1e-9)
        scores = answers.argmax(1) == y if is_class else 1 - np.square(answers - targets).mean(1)
        return np.where(forward_only & (folds == folds.min()), np.nan, scores)

    def mean(self, rows: np.ndarray, values: np.ndarray, clusters: np.ndarray) -> Estimate:
        """The class-balanced mean, with its standard error by `clusters`."""
        shares = equalise(self.strata[rows], None, np.ones(len(rows)))
        return Estimate.of_mean(values, clusters, shares)

    def in_words(self, optimism: Estimate) -> str:
        size = f"{100 * optimism.value:.0f} points" if self.rows.schema.classes else "clearly"
        return f"a trial model scores {size} higher on random rows"
