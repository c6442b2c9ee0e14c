"""Deep feature reweighting (Kirichenko et al., 2023): a sparse head on group-balanced samples."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from unshortcut._hashing import mix
from unshortcut.heads.linear.logistic import logits
from unshortcut.methods.baselines.erm_upweighted import equal_groups
from unshortcut.methods.baselines.shared.judging import make_judge
from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem
from unshortcut.selection.groups import group_indices, group_warnings
from unshortcut.selection.rules import credit
from unshortcut.selection.tuning import Tuner
from unshortcut.units import UNKNOWN

_CS = (0.01, 0.03, 0.07, 0.1, 0.3, 0.7, 1.0)
_SAMPLES = 10
_FEWEST_PER_GROUP = 20  # a rarer group is weighted up, and does not shrink all the others
# scikit-learn 1.8 moved the choice of penalty to another argument.
_L1 = {"penalty": "l1"} if LogisticRegression().l1_ratio is None else {"l1_ratio": 1}


def balanced_sample(problem: Problem, rows: np.ndarray, draw: int) -> np.ndarray:
    """A mask with as many rows of each group as the smallest has."""
    groups, members = group_indices(problem), np.flatnonzero(rows)
    members = members[np.argsort(mix(problem.units[members], problem.seed + draw), kind="stable")]
    by_group = [members[groups[members] == group] for group in np.unique(groups[members])]
    size = max(min(map(len, by_group)), _FEWEST_PER_GROUP)
    return np.isin(np.arange(len(problem)), np.concatenate([part[:size] for part in by_group]))


def sparse_head(problem: Problem, Z: np.ndarray, rows: np.ndarray, C: float) -> np.ndarray:
    """L1 logistic regression on standardised features, each class against the rest."""
    weight = equal_groups(problem, rows) * rows.sum()
    used = np.flatnonzero(rows)
    used = used[np.argsort(problem.units[used], kind="stable")]
    to_unit_variance = np.sqrt(Z.shape[1])
    labels = [1] if problem.n_classes == 2 else range(problem.n_classes)
    coef = np.zeros((len(labels), Z.shape[1] + 1))
    model = LogisticRegression(C=C, solver="liblinear", tol=1e-2, random_state=0, **_L1)
    for row, label in zip(coef, labels, strict=True):
        member = problem.y[used] == label
        if member.all() or not member.any():
            row[-1] = 10 if member.all() else -10
        else:
            model.fit(Z[used] * to_unit_variance, member, weight[used])
            row[:] = np.r_[model.coef_[0] * to_unit_variance, model.intercept_]
    return coef


def fit_dfr(given: Problem, options: Options) -> Fit:
    """On the validation rows if they have every class with an attribute; else on the others."""
    labelled = ~given.trains & (given.attributes != UNKNOWN).any(axis=1)
    # Under the oracle rule the validation rows are test rows, which nothing may train on.
    on_validation = options.selection != "oracle" and np.isin(given.y, given.y[labelled]).all()
    rows = np.flatnonzero(labelled) if on_validation else np.arange(len(given))
    problem = given
    if on_validation:
        problem = replace(given.take(rows), trains=np.ones(len(rows), bool), cv=None)
    tuner = Tuner(problem, "columns")
    sample, Cs = tuner.sample, _CS if options.C is None else (options.C,)
    scores = np.zeros((len(Cs), len(sample), problem.n_classes))
    for fold in tuner.folds:
        drawn = balanced_sample(sample, fold.train, 0)
        for found, C in zip(scores, Cs, strict=True):
            found[fold.held] = logits(tuner.Z[fold.held], sparse_head(sample, tuner.Z, drawn, C))
    judge = make_judge(tuner, options, "groups")
    # As published, the best C is taken: a sparser head is not a more robust one.
    best = int(np.argmax(judge.score(np.array([credit(found, sample.y) for found in scores]))))

    Z = tuner.scaled(problem.X)
    draws = (balanced_sample(problem, problem.trains, draw) for draw in range(_SAMPLES))
    coef = np.mean([sparse_head(problem, Z, drawn, Cs[best]) for drawn in draws], axis=0)
    held_out = np.full((len(given), given.n_classes), np.nan, np.float32)
    held_out[rows] = tuner.spread(scores[best])
    head = tuner.scaler.head(coef, problem.n_classes)
    if on_validation:
        held_out[given.trains] = head.scores(given.X)[given.trains]
    where = "the validation rows, and not the training rows" if on_validation else "training rows"
    return Fit(
        head,
        "dfr",
        balanced=True,
        settings={
            "C": Cs[best],
            "selection": judge.rule,
            "trains_on_validation": bool(on_validation),
        },
        notes=(f"DFR trains on {where}: it averages {_SAMPLES} heads on group-balanced samples.",),
        warnings=tuple(group_warnings(problem, has_pairs=False)),
        held_out=held_out,
    )
