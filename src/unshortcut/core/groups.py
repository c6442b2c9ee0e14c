"""Groups (label × attribute value), and weights that make them count equally."""

import numpy as np

from unshortcut.core.dataset import Dataset
from unshortcut.core.folds import UNKNOWN
from unshortcut.core.problem import Problem
from unshortcut.utils.errors import listing

RAKING_ROUNDS = 10
MOST_CLASSES = 12  # that are looked at one by one
_FEW_ROWS = 5
# Each value is credited with this many rows of the overall class mix, so that a small group is
# corrected only in part. Small data get fewer, or nothing would be corrected.
_PRIOR_ROWS = 30
_LARGEST_PRIOR_SHARE = 0.05
_FITTING_ROUNDS = 20


def class_indices(problem: Problem) -> np.ndarray:
    """The labels; for regression, one class that holds every row."""
    return problem.task.strata(problem.y)


def group_indices(problem: Problem) -> np.ndarray:
    """An index for each combination of label and attribute values that occurs."""
    groups = class_indices(problem)
    for values in problem.attributes.T:
        groups = np.unique(groups * (values.max() + 2) + values + 1, return_inverse=True)[1]
    return groups


def equalise(y: np.ndarray, values: np.ndarray | None, weight: np.ndarray) -> np.ndarray:
    """Rescale so that classes weigh the same, and within each, the values that occur in it.

    A row whose value is UNKNOWN keeps its share of its class. The result sums to 1.
    """
    if values is not None and (known := (values != UNKNOWN) & (weight > 0)).any():
        cells = np.zeros((y.max() + 1, values.max() + 1))
        np.add.at(cells, (y[known], values[known]), weight[known])
        fair_share = cells.sum(axis=1) / np.maximum((cells > 0).sum(axis=1), 1)
        weight = weight.astype(float)
        weight[known] *= fair_share[y[known]] / cells[y[known], values[known]]
    totals = np.bincount(y, weight)
    weight = weight / np.where(totals > 0, totals, 1)[y]
    return weight / weight.sum()


def balanced_weights(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """Training weights for the masked rows: classes first, then each attribute within a class."""
    y = class_indices(problem)
    weight = equalise(y, None, problem.weight * rows)
    # Balancing one attribute upsets another, so several take turns until they settle ("raking").
    for _ in range(RAKING_ROUNDS if problem.attributes.shape[1] > 1 else 1):
        for values in problem.attributes.T:
            weight = equalise(y, values, weight)
    return weight


def plain_weights(problem: Problem, rows: np.ndarray) -> np.ndarray:
    return problem.weight * rows


def group_warnings(problem: Problem, *, has_pairs: bool) -> list[str]:
    """What balancing cannot do with these training rows."""
    found = []
    for index, values in enumerate(problem.attributes.T):
        known = problem.trains & (values != UNKNOWN)
        if not known.any():
            continue
        counts = np.zeros((problem.n_classes, values.max() + 1), int)
        np.add.at(counts, (problem.y[known], values[known]), 1)
        name = problem.attribute_name(index)
        occurs = counts.any(axis=0)
        if occurs.sum() < 2:
            found.append(f"{name} has one value in the training rows, so it balances nothing.")
        elif ((counts > 0).sum(axis=0) <= 1).all():
            if not has_pairs:
                found.append(
                    f"{name} determines the label in the training rows, so neither balancing nor "
                    "FSR can tell them apart, and validation will look better than new data. "
                    "Only pairs can help: give pairs, or name what to ignore."
                )
        else:
            for cells, text in (
                ((counts == 0) & occurs, "have no training rows, so balancing cannot protect them"),
                ((counts > 0) & (counts < _FEW_ROWS), f"have under {_FEW_ROWS} training rows"),
            ):
                names = [problem.group_name(c, index, v) for c, v in np.argwhere(cells)]
                if names:
                    found.append(f"These groups {text}: {listing((f'({n})' for n in names), 6)}.")
    return found


def overlap_weights(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """Overlap weights for the masked rows. They sum to 1, and each class has the same share."""
    factors = overlap_factors(problem, rows)
    return problem.weight * rows * factors[np.arange(len(problem)), problem.y]


def overlap_factors(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """(rows, classes): what each row's weight would be multiplied by, if it were of that class."""
    y, weight = problem.y, problem.weight * rows
    own = np.arange(len(y)), y
    values, kind = np.unique(problem.attributes, axis=0, return_inverse=True)
    counts = np.zeros((len(values), problem.n_classes))
    # Weights are read as numbers of rows, unless they are too small to be.
    np.add.at(counts, (kind.ravel(), y), weight / min(1, weight[rows].mean()))
    present = counts.any(axis=0)
    inverse = 1 / _class_probabilities(values, counts[:, present])
    factors = np.ones_like(counts)
    factors[:, present] = inverse / inverse.sum(axis=1, keepdims=True)
    unknown = (values == UNKNOWN).all(axis=1)
    if counts[~unknown].any():  # rows with no value keep their share, since nothing corrects them
        mass = (factors * counts).sum(axis=1)
        if mass[unknown].any():
            known_rate = mass[~unknown].sum() / counts[~unknown].sum()
            factors[unknown] *= known_rate * counts[unknown].sum() / mass[unknown].sum()
    factors = factors[kind.ravel()]
    totals = np.bincount(y, weight * factors[own], problem.n_classes)
    return factors / np.where(present, totals, 1) / present.sum()


def _class_probabilities(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """P(class | attributes) for each combination of values, from its counts of each class.

    Each attribute multiplies the odds, and they take turns to match their own counts ("iterative
    proportional fitting"). For one attribute this gives each value's smoothed class shares.
    """
    sizes, prior = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / counts.sum()
    prior_rows = min(_PRIOR_ROWS, _LARGEST_PRIOR_SHARE * counts.sum())
    fitted = np.tile(prior, (len(values), 1))
    alone = [np.tile(prior, (column.max() + 1, 1)) for column in values.T]  # for the prior rows
    for _ in range(_FITTING_ROUNDS if len(alone) > 1 else 1):
        for column, shares in zip(values.T, alone, strict=True):
            known = column != UNKNOWN
            seen, expected = prior_rows * np.tile(prior, (len(shares), 1)), prior_rows * shares
            np.add.at(seen, column[known], counts[known])
            np.add.at(expected, column[known], (sizes * fitted)[known])
            shares *= seen / expected
            fitted[known] *= (seen / expected)[column[known]]
            for table in (shares, fitted):
                table /= table.sum(axis=1, keepdims=True)
    return fitted


def overlap_shares(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weights for judging a fit: a value's groups count alike, by the harmonic mean of their sizes.

    Unlike in training, an empty group does not silence the other groups of its value.
    """
    known = (values != UNKNOWN) & (weight > 0)
    weight = weight.astype(float)
    if known.any():
        cells = np.zeros((y.max() + 1, values.max() + 1))
        np.add.at(cells, (y[known], values[known]), weight[known])
        inverse = np.divide(1, cells, out=np.zeros_like(cells), where=cells > 0)
        label, value = y[known], values[known]
        weight[known] *= inverse[label, value] * (cells > 0).sum(axis=0)[value]
        weight[known] /= inverse.sum(axis=0)[value]
    return equalise(y, None, weight)


def classes_of(rows: Dataset) -> tuple[np.ndarray, list[str]]:
    """Class indices without gaps, and their names. A first target is cut at its median."""
    if rows.schema.classes:
        present, y = np.unique(rows.y, return_inverse=True)
        return y, [f"class {rows.schema.classes[at]}" for at in present]
    target, name = rows.y[:, 0], [*rows.schema.task.labels, "target"][0]
    middle = np.median(target)
    high = target > middle if (target > middle).any() else target >= middle
    return np.unique(high, return_inverse=True)[1], [f"low {name}", f"high {name}"]


def largest_classes(y: np.ndarray) -> list[int]:
    return sorted(np.argsort(-np.bincount(y), kind="stable")[:MOST_CLASSES].tolist())
