import shlex

import numpy as np
import pandas as pd


def measurements(n=600, positives=0.5, seed=0):
    """Five weak signals."""
    rng = np.random.default_rng(seed)
    y = 1 * (rng.random(n) < positives)
    table = pd.DataFrame(0.8 * y[:, None] + rng.normal(size=(n, 5)), columns=list("abcde"))
    return table.assign(label=y), y, rng


def with_site(table, site, rng):
    labs = {f"lab{at}": 2 * site + rng.normal(size=len(site)) for at in range(4)}
    return table.assign(**labs, site=np.array(["north", "south"])[site])


def dropped(command):
    words = shlex.split(command)
    return {words[at + 1] for at, word in enumerate(words) if word == "--drop"}


def scores(rows, key="score"):
    return {row["what"]: row[key] for row in rows}


def shortcuts(found):
    return {lead["kind"] for lead in found["leads"] if lead["level"] == "shortcut"}
