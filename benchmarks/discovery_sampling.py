"""Whether an audit of a growing sample finds what an audit of all rows finds, and no more.

python -m benchmarks.discovery_sampling [--seeds N]

A row has a weak real signal and a site, which may leave a trace in the features. So that no network
is needed, the rows are texts that name their features, and are sampled as images would be.
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

import unshortcut
from benchmarks import measure
from unshortcut.auditing import sampling
from unshortcut.auditing.checks.mistakes import MistakeCheck
from unshortcut.auditing.checks.word_weights import WordWeightCheck
from unshortcut.auditing.report import CHECKS

ROWS, WIDTH = 6000, 16
CLEAN_SEEDS = 10  # times as many, as false alarms are rare


class Case(NamedTuple):
    name: str
    in_class: tuple[float, float]  # the share of each class that is from the second site
    trace: float = 4.0  # in standard deviations
    positives: float = 0.5
    is_named: bool = True


CASES = [
    Case("site 90%", (0.1, 0.9)),
    Case("site 90%, a faint trace", (0.1, 0.9), trace=0.7),
    Case("site 99.7%, not named", (0.003, 0.997), is_named=False),
    Case("site 90%, a class of 1%", (0.1, 0.9), positives=0.01),
    Case("site in 18% of one class", (0, 0.18)),
    Case("clean: site 90%, no trace", (0.1, 0.9), trace=0),
    Case("clean: site 99.5%, no trace", (0.005, 0.995), trace=0),
]


def audit(case, seed, min_rows):
    """Whether the site is a lead, and how many rows were looked at."""
    rng = np.random.default_rng(seed)
    y = 1 * (rng.random(ROWS) < case.positives)
    site = rng.random(ROWS) < np.take(case.in_class, y)
    X = rng.normal(size=(ROWS, WIDTH))
    X[:, :2] += np.c_[1.5 * y, case.trace * site]
    features = {f"row {at:05}": row for at, row in enumerate(X)}
    found = unshortcut.audit(
        pd.DataFrame({"text": list(features), "label": y, "site": np.where(site, "b", "a")}),
        input="text",
        attribute="site" if case.is_named else (),
        encoder=lambda texts: np.array([features.get(text, 0 * X[0]) for text in texts]),
        min_rows=min_rows,
        seed=seed,
    )
    return any(lead["kind"] == "attribute" for lead in found["leads"]), found["rows_examined"]


def figures(case, n_seeds):
    if not case.trace:  # what is clean is known, so all rows need not be audited
        runs, whole = [audit(case, seed, 0) for seed in range(CLEAN_SEEDS * n_seeds)], ""
    else:
        runs = [audit(case, seed, 0) for seed in range(n_seeds)]
        whole = f"{sum(audit(case, seed, ROWS)[0] for seed in range(n_seeds))} of {n_seeds}"
    leads, sizes = np.transpose(runs)
    looked_at = f"{np.median(sizes):,.0f}, {sizes.max():,}"
    return [case.name, f"{leads.sum()} of {len(runs)}", whole, looked_at]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    n_seeds = parser.parse_args().seeds
    warnings.simplefilter("ignore", unshortcut.UnshortcutWarning)
    sampling._FIRST_ROWS["text"] = sampling._FIRST_ROWS["image"]
    for pictures_only in (MistakeCheck, WordWeightCheck):  # slow, and they raise no leads
        CHECKS.remove(pictures_only)
    header = ["case", "a lead, from a sample", "from all rows", "rows looked at: median, most"]
    measure.print_table(header, (figures(case, n_seeds) for case in CASES))


if __name__ == "__main__":
    main()
