"""The plain model: a linear head with no repair, cross-fitted so that every row is held out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from unshortcut.core.folds import UNKNOWN
from unshortcut.encoders.rows import EncodedRows
from unshortcut.heads.scaling import Scaler
from unshortcut.methods.contradiction import strongest_feature_margins
from unshortcut.methods.registry import fit_method
from unshortcut.models.predictor import Predictor


@dataclass(frozen=True)
class Predictions:
    scores: np.ndarray  # (inputs, classes) on the model's own scale; higher means likelier
    answers: np.ndarray  # class indices

    @classmethod
    def of(cls, predictor: Predictor, scores: np.ndarray) -> Self:
        return cls(predictor.decision.moved(scores), predictor.decide(scores))


class PlainFit:
    """The cross-fitted plain model. On very large data, `rows` is a sample of the encoded rows.

    Attributes
    ----------
    predictor : the model fitted on all training rows, for other inputs
    rows, X : the judged rows and their features
    index : where each of them is among the encoded rows
    held_out : the predictions on them, each by the fold that did not train on the row
    """

    def __init__(self, encoded: EncodedRows) -> None:
        self.encoded, self.encoder, problem = encoded, encoded.encoder, encoded.problem
        self._fit = fit = fit_method("plain", problem, scale=encoded.scale, head="linear")
        assert fit.held_out is not None
        self.predictor, self.alpha = (
            Predictor(self.encoder, fit.head, problem.task),
            fit.settings["alpha"],
        )
        judged = ~np.isnan(fit.held_out).any(axis=1)
        self.index, self.rows = np.flatnonzero(judged), encoded.rows.take(judged)
        self.X = problem.X if judged.all() else problem.X[judged]
        self.held_out = Predictions.of(self.predictor, fit.held_out[judged].astype(float))

    @cached_property
    def strongest_margins(self) -> np.ndarray:
        """Each encoded row's held-out margin under a model that learns only the strongest feature.

        It is negative where the row contradicts that feature.
        """
        return strongest_feature_margins(self.encoded.problem, self.encoded.scale)

    def held_out_scores(self, X: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Out-of-fold scores for features that were made from `rows`, such as edited copies.

        `origins` has the index of each one's source row, or UNKNOWN.
        """
        head, is_known = self.predictor.head, origins != UNKNOWN
        scores = head.scores(X)
        if not self._fit.fold_heads:  # subtract the source row's in-sample optimism
            optimism = head.scores(self.X[origins]) - self.held_out.scores[origins]
            return scores - optimism * is_known[:, None]
        for held, fold_head in self._fit.fold_heads:
            some = is_known & np.isin(self.index[origins], held)
            scores[some] = fold_head.scores(X[some])
        return scores

    def scaled(self, X: np.ndarray) -> np.ndarray:
        problem = self.encoded.problem
        scaler = Scaler.fit(problem.X, problem.weight * problem.trains, self.encoded.scale)
        return scaler.transform(X, np.float32)
