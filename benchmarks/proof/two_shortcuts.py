"""Two shortcuts at once: what removing one does to the other, and whether the reports say so."""

from dataclasses import replace

import numpy as np
import pandas as pd

import unshortcut
from benchmarks import SEEDS
from benchmarks.tables import table
from unshortcut.core.recipe import Roles
from unshortcut.data.reading import read_dataset
from unshortcut.datasets import make_two_shortcuts
from unshortcut.reports.reliance import deeper_reliance

NAMES = ("first", "second")
# The shortcuts that pairs change, those given as attributes, and the method.
REMEDIES = {
    "nothing (plain)": ((), (), "plain"),
    "pairs for the first": ((0,), (), "auto"),
    "the first as an attribute": ((), (0,), "auto"),
    "nothing (fsr)": ((), (), "fsr"),
    "pairs for both": ((0, 1), (), "auto"),
    "both as attributes": ((), (0, 1), "auto"),
    "pairs for the first, the second as an attribute": ((0,), (1,), "auto"),
}


def as_rows(X, y, shortcuts):
    return {"X": X, "y": y, **dict(zip(NAMES, shortcuts.T, strict=True))}


def outcome(data, paired, told, method, seed):
    """Accuracy, the worst of the eight groups, each shortcut's pull, and which reports spoke."""
    pairs = [side[np.isin(data.pair_changes, paired)] for side in data.pairs] if paired else None
    model = unshortcut.fit(
        as_rows(data.X, data.y, data.attribute),
        attribute=[NAMES[index] for index in told],
        pairs=pairs and tuple(pairs),
        method=method,
        seed=seed,
    )
    y, shortcuts = data.y_test, data.attribute_test
    report = unshortcut.evaluate(model, as_rows(data.X_test, y, shortcuts))
    right = pd.Series(model.predict(data.X_test) == y)
    pulls = [right[each == y].mean() - right[each != y].mean() for each in shortcuts.T]
    figures = [right.mean(), right.groupby([y, *shortcuts.T]).mean().min(), *pulls]
    said = model.card["diagnostics"].get("leans_more_on"), report["comparison"]["leans_more_on"]
    return [100 * figure for figure in figures] + [bool(found) for found in said]


@table("Two shortcuts")
def two_shortcuts(data):
    """`make_two_shortcuts`: one shortcut agrees with the label in 95% of training rows and the
    other in 90%, and both are random at test. A *pull* is the accuracy where a shortcut agrees with
    the label, less that where it does not. The last columns count the seeds with a [warning of a
    deeper shortcut](prove.md#a-second-shortcut), which needs a column that records the second
    one.
    """
    problems = [make_two_shortcuts(seed=seed) for seed in SEEDS]
    pulls = (f"Pull of the {name}" for name in NAMES)
    yield "Told", "Accuracy", "Worst group", *pulls, "`fit` warns", "`evaluate` does"
    for name, remedy in REMEDIES.items():
        found = np.array([outcome(rows, *remedy, seed) for seed, rows in enumerate(problems)])
        spoke = (f"{count:.0f} of {len(SEEDS)}" for count in found[:, 4:].sum(axis=0))
        yield name, *found[:, :4].mean(axis=0), *spoke


def alarm(rng, n_rows, unit_size, rise):
    """One report on two models, whose pulls by one of ten columns differ by `rise` alone.

    The other nine go with the label, and reach neither model. A unit's rows share everything.
    """
    n = n_rows // unit_size
    y = rng.integers(2, size=n)
    columns = {
        f"c{values}": np.where(rng.random(n) < 0.5, y, rng.integers(values, size=n))
        for values in range(2, 12)
    }
    follows = [rng.random(n) < share for share in (0.3 + rise, 0.3)]
    answers = [np.where(rows, columns["c2"], y ^ (rng.random(n) < 0.15)) for rows in follows]
    units = np.arange(n).repeat(unit_size)
    rows = read_dataset({"X": y[units, None], "y": y[units]}, Roles())
    rows = replace(rows, other_columns=pd.DataFrame(columns).iloc[units])
    return bool(deeper_reliance(rows, units, *(each[units] for each in answers)))


@table("The warning of a deeper shortcut")
def alarms(data):
    """The percentage of reports that warn, with ten columns to test, in 500 draws with no rise and
    100 of each other. Silence on a few hundred rows proves little. On real tables, the warning also
    names real signs, such as angina on exercise.
    """
    rng, sizes = np.random.default_rng(0), ((200, 1), (1000, 1), (5000, 1), (1000, 10))
    yield "True rise in pull", "200 rows", "1,000", "5,000", "1,000 in units of ten"
    for rise in (0, 0.1, 0.2, 0.4):
        draws = range(100 if rise else 500)
        shares = (np.mean([alarm(rng, *size, rise) for _ in draws]) for size in sizes)
        yield f"{100 * rise:.0f} points", *(f"{100 * share:.0f}" for share in shares)
