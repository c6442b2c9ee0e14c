"""The plain model: a linear head with no repair, cross-fitted so that every row is held out."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from unshortcut.auditing.subject import HeadSubject, Predictions
from unshortcut.heads import LinearHead
from unshortcut.heads.linear.restriction import Restriction
from unshortcut.methods.contradiction import strongest_feature_margins
from unshortcut.methods.settings import LearnerSettings
from unshortcut.methods.weighted import choose_alpha
from unshortcut.prepared import Prepared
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
    strongest_margins : each prepared row's held-out margin under a model so heavily penalised
        that it learns only the strongest feature; negative where the row contradicts that
    """

    def __init__(self, prepared: Prepared) -> None:
        self.prepared, self.encoder = prepared, prepared.encoder
        self._search = search = GridSearch(prepared.problem.without_attributes(), prepared.scale)
        self._choice = choose_alpha(search, plain_weights, LearnerSettings(), "in-domain")
        self._folds = np.argmax([fold.held for fold in search.folds], axis=0)[search.held]
        problem, self.alpha = search.problem, self._choice.alpha
        self.head, held_out = search.refit(self._choice, plain_weights(problem, problem.trains))
        self.index = search.rows[search.held]
        self.rows = prepared.rows.take(self.index)
        self.X = search.sample.X[slice(None) if search.held.all() else search.held]
        if self.rows.schema.kind == "array":  # the inputs are the features, so keep one copy
            self.rows = replace(self.rows, inputs=replace(self.rows.inputs, values=self.X))
        self.held_out = self._predictions(held_out[self.index].astype(float))
        self.strongest_margins = strongest_feature_margins(prepared.problem, prepared.scale)

    def predict_features(self, X: np.ndarray, origins: np.ndarray | None = None) -> Predictions:
        scores = self.head.scores(X)
        if origins is not None:
            folds, Z = np.where(origins == UNKNOWN, UNKNOWN, self._folds[origins]), self.scaled(X)
            for model, fold in self._choice.models:
                scores[folds == fold.index] = model.scores(Z[folds == fold.index])
        return self._predictions(scores)

    def scaled(self, X: np.ndarray) -> np.ndarray:
        return self._search.scaled(X)

    def effects(self, X: np.ndarray, spans: Iterable[slice]) -> list[float]:
        """For each span of features, the variance over these rows of what it adds to the scores."""
        assert isinstance(self.head, LinearHead)
        weights = self.head.weights - self.head.weights.mean(axis=1, keepdims=True)
        return [(X[:, span] @ weights[span]).var(axis=0).sum() for span in spans]

    def held_out_without(self, span: slice) -> Predictions:
        """As `held_out`, from a model that may not use these features."""
        search = self._search
        blind = Restriction(np.eye(span.stop - span.start, self.X.shape[1], span.start))
        scorer, restrictions = search.scorer("in-domain"), [[blind] * len(search.folds)]
        choice = search.choose(plain_weights, [self.alpha], scorer, restrictions)
        return self._predictions(choice.held_out[search.held])

    def beats_guessing(self) -> bool:
        """Whether the classes' mean accuracy is clearly above that of any fixed answer."""
        scorer = self._search.scorer("groups")
        right = (self._predictions(self._choice.held_out).answers == self._search.sample.y) * 1.0
        chance = 1 / len(np.unique(self.rows.y))
        return bool(scorer.score(right) - 2 * scorer.standard_error(right) > chance + 1e-9)

    def _predictions(self, scores: np.ndarray) -> Predictions:
        return Predictions(scores, self.rows.schema.task.decide(scores))
