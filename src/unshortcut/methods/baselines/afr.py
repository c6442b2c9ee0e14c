"""Automatic feature reweighting (Qiu et al., 2023): retrain on rows that ERM finds unlikely."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from unshortcut.methods.baselines.jtt import early_mistakes
from unshortcut.methods.baselines.shared.judging import mistakes_as_attribute, untold_judge
from unshortcut.methods.baselines.shared.learner import Batch, Learner
from unshortcut.methods.baselines.shared.network import Layers, forward
from unshortcut.methods.baselines.shared.reweighting import first_model
from unshortcut.methods.baselines.shared.search import fit_learner
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem
from unshortcut.selection.folds import deal
from unshortcut.selection.groups import equalise
from unshortcut.selection.tuning import Tuner

_FIRST_ALPHA = 1e-4


class AFR(Learner):
    """ERM on four fifths of the rows. Then, on the rest, the loss weighted by
    exp(-emphasis × ERM's probability of the label), + alpha·‖W - ERM's W‖²/2."""

    NAME = "afr"
    NOTE = "AFR retrains ERM's model on a fifth of the rows, weighted by how much it doubts them."
    SETTINGS = tuple({"emphasis": emphasis} for emphasis in (1.0, 2.0, 4.0, 10.0))

    def prepare(self) -> None:
        problem, Z = self.problem, self.rows.Z
        fifth = deal(problem.units, problem.y, problem.seed + 3) % 5 == 0
        masks, mask_of = np.unique(self.masks, axis=0, return_inverse=True)
        firsts, seconds = [], []
        for mask in masks:
            first, second = (self._with_every_class(mask & part, mask) for part in (~fifth, fifth))
            firsts.append(first_model(problem, Z[:, :-1], problem.weight * first, _FIRST_ALPHA))
            seconds.append(problem.weight * second)
        self.first = np.array(firsts, np.float32)[mask_of.ravel()]
        chances = softmax(forward([self.first], Z).scores, axis=1)[:, problem.y, np.arange(len(Z))]
        doubt = np.exp(-self.setting["emphasis"] * chances)
        weights = np.array(seconds)[mask_of.ravel()] * doubt
        # Balanced last: a linear ERM doubts a rare class throughout, which would then dominate.
        self.weights = np.array([equalise(problem.y, None, weight) for weight in weights])

    def _with_every_class(self, part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        return part | (whole & ~np.isin(self.problem.y, self.problem.y[part]))

    def row_weights(self) -> np.ndarray:
        return self.weights

    def chances(self, weights: np.ndarray) -> np.ndarray:
        return weights.mean(axis=0)

    def gradient(self, layers: Layers, batch: Batch) -> Layers:
        # The layers hold the change from ERM's weights, so that decay pulls towards those.
        return super().gradient([self.first + layers[0]], batch)

    def train(self) -> Layers:
        return [self.first + super().train()[0]]


def fit_afr(given: Problem, options: Options) -> Fit:
    problem = given.without_attributes()
    tuner = Tuner(problem, options.scale)
    inferred = mistakes_as_attribute(problem, early_mistakes(tuner, problem, problem.trains))
    judge = untold_judge(tuner, given, options, "groups", inferred)
    return replace(fit_learner(AFR, tuner, options, judge), balanced=True)
