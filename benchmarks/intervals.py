"""By simulation: is the holdout the share asked for, and do its 95% intervals cover the truth?

The truth is the model's accuracy on many new rows from the same source.
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd

import unshortcut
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    sources = independent, copied, copied_and_shuffled, uneven_units
    cases = product(sources, KINDS, WIDTHS, range(parser.parse_args().seeds))
    warnings.simplefilter("ignore", unshortcut.UnshortcutWarning)
    trials = pd.DataFrame(trial(*case) for case in cases).groupby(["rows", "equal by chance"])
    columns = {"runs": ("share", "size"), "least": ("share", "min"), "most": ("share", "max")}
    print(trials.agg(**columns, coverage=("covered", "mean")).round(3))


if __name__ == "__main__":
    main()
