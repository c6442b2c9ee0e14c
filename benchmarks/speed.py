"""The estimators' speed and memory, each as a ratio in one run.

python -m benchmarks.speed --data FOLDER [--only NAME ...]
"""

import resource
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import unshortcut
from benchmarks import measure, sets
from unshortcut.heads.linear.logistic import ALPHAS


class Project(TransformerMixin, BaseEstimator):
    """Removes leading directions of an SVD that was taken once, to be kind to the grid search."""

    def __init__(self, directions=None, rank=0):
        self.directions, self.rank = directions, rank

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        removed = self.directions[: self.rank]
        return X - X @ removed.T @ removed


def selection(data):
    """GRITClassifier against GridSearchCV on every core, over the same candidates."""
    birds = sets.waterbirds(data)
    X, y = birds.X[birds.split == sets.TRAIN].astype(np.float32), birds.y[birds.split == sets.TRAIN]
    model, ours = measure.timed(unshortcut.GRITClassifier().fit, X, y, pairs=birds.pairs)
    Z = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum())
    directions = np.linalg.svd(np.subtract(*birds.pairs, dtype=np.float32), full_matrices=False)[2]
    steps = [
        ("project", Project(directions)),
        ("head", LogisticRegression(class_weight="balanced", max_iter=1000)),
    ]
    grid = {
        "project__rank": [point["rank"] for point in model.diagnostics_["curve"]],
        "head__C": [1 / (alpha * 0.8 * len(y)) for alpha in ALPHAS],
    }
    _, theirs = measure.timed(GridSearchCV(Pipeline(steps), grid, cv=5, n_jobs=-1).fit, Z, y)
    candidates = len(grid["project__rank"]) * len(ALPHAS)
    measure.print_table(
        ["candidates", "GRITClassifier s", "GridSearchCV s", "ratio"],
        [[candidates, ours, theirs, theirs / ours]],
    )


def planted(path, n_rows, width, n_classes):
    """Memory-mapped float32 features with a shortcut in 95% of rows, their labels, and pairs."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    shortcut = np.where(rng.random(n_rows) < 0.95, y, rng.integers(n_classes, size=n_rows))
    codes = rng.standard_normal((2, n_classes, width), np.float32) / np.float32(np.sqrt(width))
    X = np.lib.format.open_memmap(path, "w+", np.float32, (n_rows, width))
    for rows in np.array_split(np.arange(n_rows), n_rows // 5000 + 1):
        noise = rng.standard_normal((len(rows), width), np.float32)
        X[rows] = noise + 3 * codes[0, y[rows]] + 8 * codes[1, shortcut[rows]]
    X.flush()
    redrawn = codes[1, rng.integers(n_classes, size=400)] - codes[1, shortcut[:400]]
    return np.load(path, mmap_mode="r"), y, (np.array(X[:400]), X[:400] + 8 * redrawn)


FITS = {
    "GRITClassifier": lambda X, y, pairs: unshortcut.GRITClassifier().fit(X, y, pairs=pairs),
    "FSRClassifier": lambda X, y, pairs: unshortcut.FSRClassifier().fit(X, y),
    "audit": lambda X, y, pairs: unshortcut.audit({"X": X, "y": y}).scores,
    "KernelGRITClassifier": lambda X, y, pairs: unshortcut.KernelGRITClassifier().fit(
        X, y, pairs=pairs
    ),
}


def _measure(name, shape):
    warnings.simplefilter("ignore", unshortcut.UnshortcutWarning)
    with tempfile.TemporaryDirectory() as folder:
        problem = planted(Path(folder) / "X.npy", *shape)
        _, seconds, peak = measure.traced(FITS[name], *problem)
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        return seconds, 1 + peak / problem[0].nbytes, resident / 1e9


def at_sizes(names, shapes):
    """Each fit runs in a new process. Its peak counts the features themselves."""

    def rows():
        for name in names:
            first = None
            for shape in shapes:
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    seconds, peak, resident = pool.submit(_measure, name, shape).result()
                first = first or seconds
                yield [
                    name,
                    *(f"{size:,}" for size in shape),
                    seconds,
                    seconds / first,
                    peak,
                    resident,
                ]

    measure.print_table(
        [
            "fit",
            "rows",
            "features",
            "classes",
            "seconds",
            "× first",
            "peak / features",
            "process GB",
        ],
        rows(),
    )


RUNS = {
    "selection": selection,
    "rows": lambda data: at_sizes(list(FITS)[:3], [(100_000, 384, 2), (1_000_000, 384, 2)]),
    "wide": lambda data: at_sizes(list(FITS)[:3], [(10_000, 2048, 100)]),
    "kernel": lambda data: at_sizes(["KernelGRITClassifier"], [(60_000, 384, 2)]),
}

if __name__ == "__main__":
    parser = measure.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS))
    args = parser.parse_args()
    for run in args.only:
        RUNS[run](args.data)
