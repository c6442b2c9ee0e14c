"""By simulation: is the holdout the share asked for, and do its 95% intervals cover the truth?

The truth is the model's accuracy on many new rows from the same source.
"""

from itertools import product

import numpy as np
import pandas as pd

import unshortcut
from benchmarks.tables import table
from tests.tables import KINDS, draw_table

SHARE, N_ROWS, N_UNITS = 0.3, 400, 100
WIDTHS = (2, 6, 14, 60)


def independent(kind, width, rng, scale=1):
    return draw_table(kind, N_ROWS * scale, width, rng), {}


def copied(kind, width, rng, scale=1):
    """Each row is written one to four times."""
    rows = draw_table(kind, N_ROWS * scale, width, rng)
    return rows.loc[rows.index.repeat(rng.integers(1, 5, len(rows)))], {}


def copied_and_shuffled(kind, width, rng, scale=1):
    rows, roles = copied(kind, width, rng, scale)
    return rows.sample(frac=1, random_state=rng), roles


def uneven_units(kind, width, rng, scale=1):
    """Patients with lognormal numbers of rows, of whom some are mislabelled more often."""
    sizes = np.ceil(rng.lognormal(1, 1, N_UNITS * scale)).astype(int)
    patient = np.arange(len(sizes)).repeat(sizes)
    rows = draw_table(kind, len(patient), width, rng).assign(patient=patient)
    wrong = rng.random(len(rows)) < rng.beta(0.3, 1.7, len(sizes))[patient]
    rows.loc[wrong, "label"] = rows["label"][wrong].map({"yes": "no", "no": "yes"})
    return rows, {"unit": "patient"}


def trial(source, kind, width, seed):
    rng = np.random.default_rng([seed, width, KINDS.index(kind)])
    rows, roles = source(kind, width, rng)
    model = unshortcut.fit(rows, holdout=SHARE, alpha=0.001, seed=seed, **roles)
    new, _ = source(kind, width, rng, scale=20)
    truth, tested = np.mean(model.predict(new) == new["label"]), model.card["holdout"]
    low, high = tested["interval"]
    # With few possible rows, nothing can tell a copy from a second case.
    distinct = draw_table(kind, N_ROWS, width, rng).drop(columns="label").drop_duplicates()
    return {
        "rows": source.__name__,
        "equal by chance": len(distinct) < N_ROWS,
        "share": tested["n"] / len(rows),
        "covered": low <= truth <= high,
    }


@table("Intervals")
def intervals(data):
    """Generated tables of 2 to 60 columns of eight types are fitted with `--holdout 0.3`, and the
    95% interval of accuracy is checked against many new rows. Shuffled [copies among under about
    150 different rows](prove.md#how-rows-are-split) look like chance, and there the interval falls
    short.
    """
    sources = independent, copied, copied_and_shuffled, uneven_units
    trials = pd.DataFrame(trial(*case) for case in product(sources, KINDS, WIDTHS, range(10)))
    yield "Rows", "Columns", "Runs", "Share set aside", "Coverage"
    for (source, are_few), runs in trials.groupby(["rows", "equal by chance"]):
        columns = "so few that rows are equal by chance" if are_few else "enough to tell rows apart"
        shares = f"{100 * runs.share.min():.1f} to {100 * runs.share.max():.1f}"
        yield source.replace("_", " "), columns, len(runs), shares, 100 * runs.covered.mean()
