"""XRM (Pezeshki et al., 2024): twins find the environments, and GroupDRO trains on them."""

from dataclasses import replace

import numpy as np

from unshortcut._hashing import mix
from unshortcut.methods.baselines.groupdro import GroupDRO
from unshortcut.methods.baselines.shared.cells import Cells
from unshortcut.methods.baselines.shared.judging import mistakes_as_attribute, untold_judge
from unshortcut.methods.baselines.shared.network import forward
from unshortcut.methods.baselines.shared.search import fit_learner
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem
from unshortcut.selection.folds import deal
from unshortcut.selection.groups import equalise
from unshortcut.selection.tuning import Tuner

_TWIN_RATES = (0.5, 2.0, 8.0)
_TWIN_STEPS = 100


class XRM(GroupDRO):
    NAME = "xrm"
    NOTE = "XRM runs GroupDRO on two environments: rows that its twins get right, and the rest."
    SETTINGS = GroupDRO.SETTINGS[:3]


def train_twins(problem: Problem, Z: np.ndarray, rate: float) -> tuple[np.ndarray, float]:
    """Two linear models, and the share of labels that they left flipped.

    Each learns from its own half of the rows. After every step a row's label becomes the other
    twin's answer, with a chance that grows with that twin's confidence.
    """
    classes, each = problem.n_classes, np.arange(len(Z))
    holder = deal(problem.units, problem.y, problem.seed + 3) % 2
    own = (problem.weight * (holder == np.arange(2)[:, None])).astype(np.float32)
    twins, labels = np.zeros((2, classes, Z.shape[1]), np.float32), problem.y
    for step in range(_TWIN_STEPS):
        out = forward([twins], Z)
        targets = (labels == np.arange(classes)[:, None]).astype(np.float32)
        residuals = out.losses(targets)[1]
        by_class = Cells(own, labels, classes)
        twins -= rate * out.backward(residuals * by_class.row_weights(by_class.evenly)[:, None])[0]
        held_out = (residuals + targets)[1 - holder, :, each]
        confidence = (held_out.max(axis=1) * classes - 1) / (classes - 1)
        flips = mix(problem.units, problem.seed + 4 + step) / 2.0**64 < confidence
        labels = np.where(flips, held_out.argmax(axis=1), labels)
    return twins, float(equalise(problem.y, None, problem.weight) @ (labels != problem.y))


def cross_mistakes(tuner: Tuner) -> np.ndarray:
    """Where either twin is wrong. As published, the twins that flip the most labels are used."""
    problem, train = tuner.problem, np.flatnonzero(tuner.sample.trains)
    # A small constant keeps the bias from limiting the rate.
    Z = np.pad(tuner.scaler.transform(problem.X), ((0, 0), (0, 1)), constant_values=0.5)
    rows, inputs = tuner.sample.take(train), Z[tuner.rows[train]]
    twins, _ = max((train_twins(rows, inputs, rate) for rate in _TWIN_RATES), key=lambda t: t[1])
    return (forward([twins], Z).scores.argmax(axis=1) != problem.y).any(axis=0)


def fit_xrm(given: Problem, options: Options) -> Fit:
    problem = given.without_attributes()
    inferred = mistakes_as_attribute(problem, cross_mistakes(Tuner(problem, options.scale)))
    tuner = Tuner(replace(problem, attributes=inferred), options.scale)
    fit = fit_learner(XRM, tuner, options, untold_judge(tuner, given, options, "groups", inferred))
    return replace(fit, diagnostics={"cross_mistakes": int(inferred[problem.trains].sum())})
