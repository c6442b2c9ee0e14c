"""Tables of every type, drawn row by row from a known source."""

import numpy as np
import pandas as pd

KINDS = ("yes/no", "correlated", "sparse", "one-hot", "categories", "counts", "rounded", "measured")


def draw_cells(kind, n_rows, n_columns, rng):
    noise, shared = rng.normal(size=(n_rows, n_columns)), rng.normal(size=(n_rows, 1))
    levels = rng.integers(4, size=noise.shape)
    return {
        "yes/no": noise > 0,
        "correlated": 0.4 * noise + shared > 0.5,
        "sparse": noise > 1.6,
        "one-hot": np.eye(4)[levels].reshape(n_rows, -1)[:, :n_columns],
        "categories": levels,
        "counts": rng.poisson(np.exp(shared - 1) + 0 * noise),
        "rounded": noise.round(1),
        "measured": noise,
    }[kind] * 1.0


def draw_table(kind, n_rows, n_columns, rng):
    """The label follows the first two columns, with noise."""
    cells = draw_cells(kind, n_rows, n_columns, rng)
    signal = (cells[:, 0] > 0) * 2.0 + (cells[:, 1] > 0) - 1.2
    table = pd.DataFrame(cells, columns=[f"c{index:02}" for index in range(n_columns)])
    if kind == "categories":
        table = table.map(lambda level: "abcd"[int(level)])
    return table.assign(label=np.where(signal + rng.normal(size=n_rows) > 0, "yes", "no"))
