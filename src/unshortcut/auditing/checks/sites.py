"""Which of the columns that could be an attribute leave a trace in the other columns.

A site or a batch goes with the label, and shifts other columns, or empties them, whatever the
label. So dropping its own column would not hide it from a model.
"""

import numpy as np
import pandas as pd
from scipy.stats import norm

from unshortcut.auditing.candidates import FALSE_ALARMS
from unshortcut.auditing.cells import gaps, likeliest_columns
from unshortcut.auditing.check import Context
from unshortcut.auditing.judged import ClassScores

_LEAST_SHARE = 0.05  # of the rows, for a site's traces to count
_TRACE = 0.5  # how far apart a site's rows and the others' are, from 0 to 1


class Traces:
    """Each measurement's ranks and each gap, as they vary among rows of one class."""

    def __init__(self, context: Context) -> None:
        judged = ClassScores.of(context)[0]
        self.strata = judged.strata
        columns = likeliest_columns(context.rows, judged.y)
        found = list(gaps(columns))
        measured = [n for n, v in columns.items() if v.dtype != object and len(pd.unique(v)) > 10]
        self.measured = measured
        self.columns = [gap.column for gap in found] + measured
        self.names = [str(gap) for gap in found] + measured
        ranks = pd.DataFrame({n: columns[n] for n in measured}, range(len(self.strata)))
        ranks = 2 * ranks.groupby(self.strata).rank(pct=True).fillna(0.5)
        self.values = self._centred(np.column_stack([*(gap.rows for gap in found), ranks]))

    def of(self, name: str, values: np.ndarray) -> dict[str, str]:
        """The other columns that reveal this one, each with how, the plainest first."""
        members = pd.get_dummies(values).to_numpy()
        is_common = members.mean(axis=0) >= min(_LEAST_SHARE, 1 / members.shape[1])
        members = self._centred(members[:, is_common])
        sizes = np.sum(members**2, axis=0)[:, None].clip(1e-12)
        apart = np.abs(members.T @ self.values) / sizes
        bar = norm.isf(FALSE_ALARMS / max(apart.size, 1)) * self.values.std(axis=0) / np.sqrt(sizes)
        plainness = (apart * (apart > bar)).max(axis=0, initial=0)
        traces: dict[str, str] = {}
        for at in np.flatnonzero(plainness >= _TRACE):
            if self.columns[at] != name:
                traces.setdefault(self.columns[at], self.names[at])
        return dict(sorted(traces.items(), key=lambda it: -plainness[self.names.index(it[1])]))

    def _centred(self, values: np.ndarray) -> np.ndarray:
        frame = pd.DataFrame(values, dtype=float)
        return (frame - frame.groupby(self.strata).transform("mean")).to_numpy()
