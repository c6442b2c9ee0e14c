"""The GRIT paper's synthetic problem: figure 1's sweeps over pairs and rank, and table 4."""

import argparse
import warnings
from functools import partial

import numpy as np

from benchmarks.grit_tables import paper_result
from benchmarks.measure import print_table
from benchmarks.runs import Case, mean
from benchmarks.sets import TEST, TRAIN, FeatureSet
from unshortcut import GRITClassifier, UnshortcutWarning
from unshortcut.datasets import make_synthetic

NOISES = (0, 1, 5, 10)
SPURIOUS = 20


def accuracy(seeds, *, noise, n_pairs=100, rank=SPURIOUS):
    scores = []
    for seed in range(seeds):
        data = make_synthetic(n_pairs=n_pairs, noise=noise, seed=seed)
        model = GRITClassifier(rank=min(rank, n_pairs), alpha=1e-5, cv=2)
        scores.append(model.fit(data.X, data.y, pairs=data.pairs).score(data.X_test, data.y_test))
    return 100 * float(np.mean(scores))


def sweep(seeds, name, values):
    rows = [[e, *(accuracy(seeds, noise=e, **{name: value}) for value in values)] for e in NOISES]
    print_table(["noise", *(f"{name} {value}" for value in values)], rows)


def as_features(seed):
    data = make_synthetic(noise=5, seed=seed)
    return FeatureSet(
        np.concatenate([data.X, data.X_test]),
        np.r_[data.y, data.y_test],
        np.r_[data.attribute, data.attribute_test],
        np.repeat([TRAIN, TEST], [len(data.y), len(data.y_test)]),
        data.pairs,
        data.domain,
    )


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("table", choices=["pairs", "rank", "methods"])
    options.add_argument("--seeds", type=int, default=3)
    flags = options.parse_args()
    warnings.simplefilter("ignore", UnshortcutWarning)  # too few pairs are the point
    if flags.table == "pairs":
        sweep(flags.seeds, "n_pairs", (5, 10, 20, 40, 100, 400))
    elif flags.table == "rank":
        sweep(flags.seeds, "rank", (0, 10, 20, 30, 50, 80))
    else:
        cases = [Case("Synthetic", seed, partial(as_features, seed)) for seed in range(flags.seeds)]
        result = partial(paper_result, kind="clean", figure="accuracy")
        rows = [
            [m, *(mean((result(c, m, oracle=o) for c in cases), "accuracy") for o in (False, True))]
            for m in ("erm", "irm", "rex", "groupdro", "fish", "swad", "lisa", "grit-soft", "grit")
        ]
        print_table(["method", "in-domain", "ORACLE"], rows)


if __name__ == "__main__":
    main()
