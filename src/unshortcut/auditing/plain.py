"""The plain model: a linear head with no repair, cross-fitted so that every row is held out."""

from functools import cached_property

import numpy as np

from unshortcut.auditing.subject import HeadSubject, Predictions
from unshortcut.methods.contradiction import strongest_feature_margins
from unshortcut.methods.registry import fit_method
from unshortcut.methods.settings import LearnerSettings
from unshortcut.methods.weighted import choose_alpha
from unshortcut.prepared import Prepared, take
from unshortcut.selection.groups import plain_weights
from unshortcut.selection.search import GridSearch
from unshortcut.units import UNKNOWN


class PlainModel(HeadSubject):
    """Very large data is judged on a sample, so `rows` may be fewer than the prepared rows.

    Attributes
    ----------
    rows, X : the judged rows and their features
    index : where each of them is among the prepared rows
    held_out : its predictions on them, each by the fold that did not train on the row
    head : the model fitted on all training rows, for other inputs
    """

    def __init__(self, prepared: Prepared) -> None:
        self.prepared, self.encoder = prepared, prepared.encoder
        held_out, X = self._fit(), prepared.problem.X
        judged = ~np.isnan(held_out).any(axis=1)
        self.index = np.flatnonzero(judged)
        self.rows, self.X = take(prepared.rows, judged), X if judged.all() else X[judged]
        self.held_out = self._predictions(held_out[self.index].astype(float))

    def _fit(self) -> np.ndarray:
        """Set `head`, and give the prepared rows' held-out scores, with NaN outside the sample."""
        problem = self.prepared.problem.without_attributes()
        self._search = search = GridSearch(problem, self.prepared.scale)
        self._choice = choose_alpha(search, plain_weights, LearnerSettings(), "in-domain")
        self._folds = np.argmax([fold.held for fold in search.folds], axis=0)[search.held]
        self.alpha = self._choice.alpha
        self.head, held_out = search.refit(self._choice, plain_weights(problem, problem.trains))
        return held_out

    @cached_property
    def strongest_margins(self) -> np.ndarray:
        """Each prepared row's held-out margin under a model that learns only the strongest feature.

        It is negative where the row contradicts that feature.
        """
        return strongest_feature_margins(self.prepared.problem, self.prepared.scale)

    def predict_features(self, X: np.ndarray, origins: np.ndarray | None = None) -> Predictions:
        scores = self.head.scores(X)
        if origins is not None:
            folds, Z = np.where(origins == UNKNOWN, UNKNOWN, self._folds[origins]), self.scaled(X)
            for model, fold in self._choice.models:
                scores[folds == fold.index] = model.scores(Z[folds == fold.index])
        return self._predictions(scores)

    def scaled(self, X: np.ndarray) -> np.ndarray:
        return self._search.scaled(X)

    def _predictions(self, scores: np.ndarray) -> Predictions:
        return Predictions(scores, self.rows.schema.task.decide(scores))


class PlainRegressor(PlainModel):
    def _fit(self) -> np.ndarray:
        fit = fit_method("plain", self.prepared.problem, scale=self.prepared.scale, head="linear")
        assert fit.held_out is not None
        self.head = fit.head
        return fit.held_out

    def predict_features(self, X: np.ndarray, origins: np.ndarray | None = None) -> Predictions:
        """An edited row gets its held-out answer, plus what the edit does to the whole model's."""
        scores = self.head.scores(X)
        if origins is not None:
            optimism = self.head.scores(self.X[origins]) - self.held_out.scores[origins]
            scores = scores - optimism * (origins != UNKNOWN)[:, None]
        return self._predictions(scores)
