"""What gives the label away and will not be there in use: leaking columns, and fixed text.

A real signal errs both ways, and fades out gradually. A leak has values with no exceptions, and
stops having them abruptly.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from unshortcut.auditing.cells import gaps, input_columns, shuffled_cells
from unshortcut.auditing.cues import FEWEST_AGAINST, NOTICEABLE, TELLING, Cue
from unshortcut.auditing.findings import Lead, Reliance, Split
from unshortcut.core.dataset import Dataset
from unshortcut.core.duplicates import unit_of_rows
from unshortcut.core.groups import classes_of
from unshortcut.core.inputs import Inputs
from unshortcut.core.recipe import Recipe
from unshortcut.core.skill import Metric
from unshortcut.data.checks import find_leaks
from unshortcut.data.ids import words_of
from unshortcut.leakage.split_tester import FEWEST_ROWS, NEGLIGIBLE
from unshortcut.utils.errors import listing

_EXCEPTIONS = 0.002  # the share of them that still counts as none, for typing errors
_FEWEST_ROWS = 20  # with a value, before its want of exceptions means anything
# Of a measurement: a run of one class at either end, and the rows that follow it.
_FEWEST_IN_RUN, _FOLLOWING = 100, 30
# Other classes' share of those, and how fast it must rise for each of the run's deviations.
_MIXED, _STEEP = 0.25, 1.5
_EXCEPTIONS_IN_RUN, _EXCEPTION_COST = 0.01, 20  # a run takes one in only to gain this many rows
# The share of a class that such values must hold.
_OF_AN_OUTCOME = 0.3
_OF_THE_USUAL = 0.8  # "nothing happens to these rows" is often a real rule
_ONCE_ANOTHER_LEAKS = NOTICEABLE
_EXACT, _MOST_PARTS = 1e-4, 3
_EASY = 0.9  # the weak columns' skill at which the label is no secret anyway


@dataclass(frozen=True)
class Leak:
    what: str  # in a table
    noun: str  # in a sentence
    columns: list[str]
    cue: Cue  # of the plainest
    sentence: str
    alone: float
    remedy: Recipe
    hide: Callable[[Inputs], Inputs]  # shuffles or deletes it
    terms: tuple[str, ...] = ()

    def left_out_of(self, rows: Dataset) -> Dataset:
        if self.remedy.roles.drop:
            rows = rows.without_inputs(self.columns)
            return rows.with_roles(drop=(*rows.schema.roles.drop, *self.columns))
        return replace(rows, inputs=self.hide(rows.inputs))

    def reliance(self, rows: Dataset, splits: Sequence[Split]) -> Reliance:
        """The ladder's first rung has it, and the second does not."""
        without = splits[1].score
        lead = Lead(
            "shortcut",
            "leak" if self.columns else "fixed text",
            self.noun,
            self.sentence,
            1.0,
            plot=self.cue.plot(self.columns[0] if self.columns else self.what),
            columns=self.columns,
            unproven=splits[0].score - without <= NEGLIGIBLE,
            examples=self.cue.examples(rows, self.columns),
            remedies=[self.remedy] * (self.remedy != Recipe()),
            inseparable=self.cue.against.sum() < FEWEST_AGAINST,
            to_settle=f"Delete {self.noun} from your data, and audit again.",
        )
        return Reliance(self.what, self.alone, without, self.columns, lead)


def leaking_columns(rows: Dataset) -> Leak | None:
    """Each column is judged alone, so that none hides another."""
    if not rows.schema.table_columns:
        return None
    columns = input_columns(rows)
    names = [name for name in find_leaks(rows) if name not in rows.schema.roles.keep]
    columns |= {name: np.asarray(rows.column(name)) for name in names}
    if rows.schema.classes:
        names = _with_leaks_of_classes(rows, columns, names)
    else:
        names = list(dict.fromkeys([*names, *_parts_of_targets(rows, columns)]))
    if not names:
        return None
    cue = Cue.of(columns[names[0]], rows, names[0])
    sentence = f"The target can be worked out exactly from {listing(names)}."
    if rows.schema.classes:
        sentence = (
            f"{cue.sentence(names[0])} A column that gives the label away like this is usually "
            "filled in after the outcome is known."
        )
    return Leak(
        ", ".join(names),
        f"the column{'s' * (len(names) > 1)} {listing(names, len(names))}",
        names,
        cue,
        sentence,
        Metric(rows).alone({name: columns[name] for name in names}),
        Recipe.of(drop=names) if len(names) < len(rows.schema.table_columns) else Recipe(),
        lambda inputs: shuffled_cells(inputs, {n: inputs.columns[n].to_numpy() for n in names}),
    )


def _with_leaks_of_classes(
    rows: Dataset, columns: Mapping[str, np.ndarray], known: list[str]
) -> list[str]:
    """The plainest leak comes first, and what was recorded with it last."""
    y, metric, units = classes_of(rows)[0], Metric(rows), unit_of_rows(rows)
    judged = {name: columns[name] for name in columns if name not in rows.schema.roles.keep}
    cues = {name: Cue.of(values, rows) for name, values in columns.items()}
    is_usual = np.bincount(y, metric.weights) > 2 / 3 * metric.weights.sum()
    least = np.where(is_usual, _OF_THE_USUAL, _OF_AN_OUTCOME)
    # Of several classes, a real signal often sets one apart, but seldom most of them.
    found = [name for name in judged if np.mean(_sure(judged[name], y, units) >= least) >= 0.5]
    for name, gap in gaps(judged).items():
        found += [name] * bool(Cue.of(gap, rows).separation.min() >= _OF_THE_USUAL)
    weak = [name for name in cues if name not in found and cues[name].separation.max() < TELLING]
    if found and weak and not known:
        answers = metric.probe({name: columns[name] for name in weak}, is_forest=True)
        if metric.skill(metric.mean(metric.row_scores(answers)).value - metric.chance) >= _EASY:
            return []
    plain = sorted(dict.fromkeys([*known, *found]), key=lambda name: -cues[name].separation.mean())
    if not plain:
        return []
    # What else was recorded with a leak follows that, even where the label does not.
    told = pd.factorize(cues[plain[0]].shares.argmax(axis=0)[cues[plain[0]].codes])[0]
    stems = tuple(f"{words_of(name)} " for name in plain)  # "status" and "status date"

    def follows(name: str) -> bool:
        share = max(_sure(judged[name], outcome, units).max() for outcome in (y, told))
        return share >= _ONCE_ANOTHER_LEAKS or words_of(name).startswith(stems)

    return plain + [name for name in judged if name not in plain and follows(name)]


def _parts_of_targets(rows: Dataset, columns: Mapping[str, np.ndarray]) -> Iterator[str]:
    """Columns that rise exactly as a target does, as its logarithm would; or that add up to it."""
    numbers = pd.DataFrame({n: v for n, v in columns.items() if v.dtype.kind == "f"})
    numbers = numbers.drop(columns=[*rows.schema.roles.keep], errors="ignore").dropna(axis=1)
    numbers = numbers.loc[:, numbers.nunique() > 1]
    for target in rows.y.T if len(rows) >= FEWEST_ROWS and numbers.size else ():
        alike = numbers.rank().corrwith(pd.Series(target).rank()).abs()
        yield from (same := list(alike.index[alike > 1 - _EXACT]))
        rest = numbers.drop(columns=same)
        rest, left, parts = rest - rest.mean(), target - target.mean(), list[str]()
        # Each next part is the one that explains most of what the others leave.
        while (
            len(parts) < min(_MOST_PARTS, rest.shape[1]) and left.var() > _EXACT**2 * target.var()
        ):
            parts.append((np.square(left @ rest) / (np.square(rest).sum() + 1e-12)).idxmax())
            along = rest[parts[-1]].to_numpy() / (np.linalg.norm(rest[parts[-1]]) or 1)
            left, rest = left - along * (along @ left), rest - np.outer(along, along @ rest)
        if left.var() <= _EXACT**2 * target.var() and len(parts) < len(columns):
            yield from parts


def _sure(values: np.ndarray, y: np.ndarray, units: np.ndarray) -> np.ndarray:
    """For each class, the share of its rows whose value, or gap, no other class has."""
    # A subject's age is one piece of evidence, however many rows repeat it.
    once = ~pd.DataFrame({"unit": units, "value": values, "y": y}).duplicated().to_numpy()
    values, y = values[once], y[once]
    is_empty = pd.isna(values)
    shares = [_sure_categories(is_empty, y)]
    if values.dtype == object or len(pd.unique(values)) <= _FEWEST_ROWS // 2:
        shares.append(_sure_categories(values, y))
    else:
        rows = np.flatnonzero(~is_empty)[np.argsort(values[~is_empty])]
        runs = np.array([_sure_run(values, y, order) for order in (rows, rows[::-1])])
        shares += [*(runs * (runs >= _OF_AN_OUTCOME))]  # a short tail is often real, as of a gain
    return np.max(shares, axis=0)


def _sure_categories(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    codes, sizes = pd.factorize(values, use_na_sentinel=False)[0], np.bincount(y)[:, None]
    counts = csr_array((np.ones(len(y)), (y, codes))).toarray()
    shares = counts / sizes
    # Beside a rare class, a value needs many rows before an exception would be expected.
    is_large = np.minimum(counts, shares * (len(y) - sizes)) >= _FEWEST_ROWS
    return (shares * (is_large & (shares >= (1 - _EXCEPTIONS) * shares.sum(axis=0)))).sum(axis=1)


def _sure_run(values: np.ndarray, y: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Any strong measurement is sure in its tail. Only a leak stops being so abruptly."""
    sizes, shares, ordered = np.bincount(y), np.zeros(y.max() + 1), values[order]
    label = np.bincount(y[order[:_FOLLOWING]]).argmax()
    is_own, weights = y[order] == label, 1 / sizes[y[order]]
    own, others = (np.r_[0, np.cumsum(weights * side)] for side in (is_own, ~is_own))
    ends = np.r_[0, np.flatnonzero(np.diff(ordered)) + 1, len(order)]  # ties stay together
    pure = ends[others[ends] <= _EXCEPTIONS_IN_RUN * own[ends]]
    end = pure[np.argmax(own[pure] - _EXCEPTION_COST * others[pure])]
    if not _FEWEST_IN_RUN <= end <= len(order) - _FOLLOWING:
        return shares
    beyond = ends[np.searchsorted(ends, end + _FOLLOWING)]
    gained, lost = own[beyond] - own[end], others[beyond] - others[end]
    mixed = min(lost / (gained + lost), (~is_own[end:beyond]).sum() / _FOLLOWING)
    step, spread = abs(ordered[beyond - 1] - ordered[end - 1]), ordered[:end].std()
    shares[label] = own[end] * (mixed >= _MIXED and (mixed * spread >= _STEEP * step or not spread))
    return shares
