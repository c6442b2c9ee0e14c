"""Columns that give the label away, as when they were filled in after the outcome was known.

A real signal errs both ways, and fades out gradually. A leak has values with no exceptions.
"""

import numpy as np

from unshortcut.auditing.association import Association
from unshortcut.auditing.cells import gaps, likeliest_columns
from unshortcut.core.dataset import Dataset
from unshortcut.data.checks import find_leaks

_CERTAIN = 0.99  # the probability of a class given a value, with classes counted equally
_NO_EXCEPTIONS = 0.998
_FEWEST_ROWS = 20
# The share of a class that values without exceptions must hold:
_GIVES_AWAY = 0.8
_FILLED_FOR = 0.3  # of a column that is filled, or empty, for one class only
_FOLLOWS = 0.1  # once another column is known to leak


def leaking_columns(rows: Dataset) -> list[str]:
    """Each column is judged alone, so that none hides another. The plainest come first."""
    renamed = find_leaks(rows)
    if not rows.schema.table_columns or not rows.schema.classes:
        return renamed
    y = np.unique(rows.y, return_inverse=True)[1]
    columns = likeliest_columns(rows, y)
    by_gap = [(gap.column, gap.rows) for gap in gaps(columns) if gap.filler == "empty"]
    views = [(name, Association.of(values, y)) for name, values in [*columns.items(), *by_gap]]
    plain = [(name, view) for name, view in views[: len(columns)] if _gives_away(view)]
    plain += [(name, view) for name, view in views[len(columns) :] if _is_filled_for_a_class(view)]
    if not (plain or renamed):
        return []
    # What else was recorded with the leak follows it, even where the label does not.
    tells = [_answers(view) for _, view in sorted(plain, key=lambda each: -each[1].accuracy)[:1]]
    followers = [
        name
        for name, view in views
        for outcome in (y, *tells)
        if _certain_shares(Association(outcome, view.codes, view.names, view.edges)).max()
        >= _FOLLOWS
    ]
    return list(dict.fromkeys([*renamed, *(name for name, _ in plain), *followers]))


def _gives_away(view: Association) -> bool:
    """Whether it nearly is the label, with the few exceptions all on one side."""
    is_graded = view.edges is not None
    if is_graded or view.separation.min() < _GIVES_AWAY:
        return False
    return _certain_shares(view, _NO_EXCEPTIONS).max() >= _GIVES_AWAY and _is_large(view)


def _is_filled_for_a_class(view: Association) -> bool:
    return _certain_shares(view, _NO_EXCEPTIONS).max() >= _FILLED_FOR and _is_large(view)


def _is_large(view: Association) -> bool:
    """Whether the sample is large enough for a value without exceptions not to be chance."""
    exceptions = view.against.sum()
    return bool(exceptions >= _FEWEST_ROWS or view.counts.sum(axis=1).min() >= 5 * _FEWEST_ROWS)


def _certain_shares(view: Association, certain: float = _CERTAIN) -> np.ndarray:
    """For each class, the share of its rows that have a value which hardly any other row has."""
    # Beside a rare class, a value needs many rows before the want of exceptions means anything.
    others = view.counts.sum() - view.counts.sum(axis=1, keepdims=True)
    expected = np.minimum(view.counts, view.shares * others)
    sure = (view.posterior >= certain) & (expected >= _FEWEST_ROWS)
    if view.edges is not None:  # any strong measurement is sure in its tails, but not abruptly so
        bins = view.shares[:, :-1]
        sure[:, :-1] &= _before_a_jump(bins) | _before_a_jump(bins[:, ::-1])[:, ::-1]
    return (view.shares * sure).sum(axis=1)


def _before_a_jump(shares: np.ndarray) -> np.ndarray:
    """For each class, the first bins if they are all its own and the next is mostly another's."""
    so_far = shares.cumsum(axis=1)
    is_own = so_far >= _CERTAIN * so_far.sum(axis=0)
    ends = is_own[:, :-1] & (shares < shares.sum(axis=0) / 2)[:, 1:]
    return np.pad(ends[:, ::-1].cumsum(axis=1)[:, ::-1] > 0, ((0, 0), (0, 1)))


def _answers(view: Association) -> np.ndarray:
    return np.unique(view.shares.argmax(axis=0)[view.codes], return_inverse=True)[1]
