"""Whether a model leans on something more than another model did.

With one shortcut gone, a model makes more of whatever else predicts the label, and that may be a
second shortcut (Li et al., 2023, "A Whac-A-Mole Dilemma"). A value's *effect* on a class is how
much likelier it makes that answer, among rows that share the true label and the other attributes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from unshortcut.core.dataset import Dataset
from unshortcut.core.estimate import Estimate
from unshortcut.core.tasks.scoring import Figures
from unshortcut.utils.errors import listing
from unshortcut.utils.messages import quoted

_LEAST_RISE = 0.05
_MOST_VALUES = 30
_MOST_COLUMNS = 200
_SIMPLE_CELLS = ("string", "boolean", "integer", "floating", "mixed-integer-float", "categorical")


def few_valued_columns(rows: Dataset) -> Iterator[tuple[str, pd.Series]]:
    """The columns that have no role yet and could be an attribute; a table's inputs come last."""
    roles = rows.schema.roles
    taken = {*roles.label, *roles.attribute, roles.split, roles.unit, roles.input, roles.pair_id}
    for frame in (rows.other_columns, rows.inputs.columns):
        for name, column in frame.drop(columns=_plainly_continuous(frame)).items():
            is_usable = name not in taken and pd.api.types.infer_dtype(column) in _SIMPLE_CELLS
            if is_usable and 1 < column.nunique() <= min(_MOST_VALUES, len(column) / 10):
                yield str(name), column


def _plainly_continuous(frame: pd.DataFrame) -> pd.Index:
    """Columns with too many values in their first rows: a wide table's, all found at once."""
    first = frame.head(2 * _MOST_VALUES).select_dtypes("number")
    ordered = np.sort(first.to_numpy(float, na_value=np.nan), axis=0)
    return first.columns[(ordered[1:] > ordered[:-1]).sum(axis=0) >= _MOST_VALUES]


def deeper_reliance(
    rows: Dataset, units: np.ndarray, ours: np.ndarray, theirs: np.ndarray
) -> list[Figures]:
    """The attributes and columns that clearly sway our answers more, the largest rise first."""
    classes = rows.schema.classes
    if not classes or np.array_equal(ours, theirs):
        return []
    columns = dict(islice(few_valued_columns(rows), _MOST_COLUMNS)) | dict(rows.attributes)
    coded = {name: pd.factorize(cells, use_na_sentinel=False) for name, cells in columns.items()}
    units, found = np.unique(units, return_inverse=True)[1], []
    for name, (codes, values) in coded.items():
        strata = _strata(rows.y, [coded[other][0] for other in rows.attributes if other != name])
        effects = _Effects(codes, strata, units, len(classes))
        # Of two values or two classes, one mirrors the other.
        n_tests = len(coded) * np.prod([1 if n == 2 else n for n in (len(values), len(classes))])
        if rise := effects.clearest_rise(ours, theirs, int(n_tests)):
            value, answer, effect, other_effect = rise
            text = _as_text(values[value])
            found.append(
                {
                    "name": name,
                    "is_input": name in rows.schema.input_columns and name not in rows.attributes,
                    "value": text if name in rows.attributes else quoted(text),
                    "answer": classes[answer],
                    "pull": effect,
                    "other_pull": other_effect,
                }
            )
    return sorted(found, key=lambda one: (one["is_input"], abs(one["other_pull"]) - one["pull"]))


def describe_reliance(found: Sequence[Figures], other: str) -> str:
    """What `deeper_reliance` found, in words, against the model that `other` names."""
    if not found:
        return ""
    first, *rest = found
    before = round(100 * first["other_pull"])
    text = (
        f"This model leans on {first['name']} more than {other} does. Among rows with the same "
        f"true label, {first['name']}={first['value']} makes it {100 * first['pull']:.0f} points "
        f"likelier to answer {first['answer']} ({other}: {before}"
        f"{', the other way' if before < 0 else ''})."
    )
    if rest:
        text += f" It also leans more on {listing((one['name'] for one in rest), 5)}."
    if first["is_input"]:
        text += " For a real cause of the label, that is as it should be."
    return (
        f"{text} If {'any of these' if rest else first['name']} should not matter, name it in the "
        "same fit: as one more --attribute, or with pairs that change it."
    )


@dataclass(frozen=True)
class _Effects:
    """An effect is the slope of an answer on a value, once each stratum's means are taken out."""

    codes: np.ndarray
    strata: np.ndarray
    units: np.ndarray
    n_classes: int

    def clearest_rise(
        self, ours: np.ndarray, theirs: np.ndarray, comparisons: int
    ) -> tuple[int, int, float, float] | None:
        """A value, a class, and both effects, if ours clearly passes the size of theirs."""
        counts = _table(self.strata, self.codes, self.codes.max() + 1)
        shares = counts.multiply(1 / counts.sum(axis=1)[:, None])
        spread = (counts - counts.multiply(shares)).sum(axis=0)[:, None].clip(1e-9)

        def effects(answers: np.ndarray) -> np.ndarray:
            expected = shares.T @ self._by_class(self.strata, answers)
            return (self._by_class(self.codes, answers) - expected).toarray() / spread

        effect, other_effect = effects(ours), effects(theirs)
        rise = effect - np.abs(other_effect)
        clearness = (rise >= _LEAST_RISE) * rise * np.sqrt(spread)
        value, answer = map(int, np.unravel_index(clearness.round(9).argmax(), rise.shape))
        sides = ((ours == answer) + sign * (theirs == answer) for sign in (-1.0, 1.0))
        slopes = (self._slope(self.codes == value, side) for side in sides)
        if not (
            clearness.any() and all(slope.is_clearly_above(0, comparisons) for slope in slopes)
        ):
            return None
        return value, answer, float(effect[value, answer]), float(other_effect[value, answer])

    def _by_class(self, index: np.ndarray, answers: np.ndarray) -> csr_array:
        # A user's own model may leave a row unanswered, as -1.
        return _table(index, answers + 1, self.n_classes + 1)[:, 1:]

    def _slope(self, has_value: np.ndarray, outcome: np.ndarray) -> Estimate:
        """The slope's numerator, with an uncentred standard error: conservative with few units."""
        sizes = np.bincount(self.strata)
        x, y = (
            v - (np.bincount(self.strata, v) / sizes)[self.strata] for v in (has_value, outcome)
        )
        return Estimate.of_terms(x @ y, x * y, self.units)


def _strata(labels: np.ndarray, attributes: Sequence[np.ndarray]) -> np.ndarray:
    strata = pd.factorize(labels)[0]
    for codes in attributes:
        strata = pd.factorize(strata * (codes.max() + 1) + codes)[0]
    return strata


def _table(rows: np.ndarray, columns: np.ndarray, width: int) -> csr_array:
    """Counts, kept sparse because two attributes may each have thousands of values."""
    return csr_array((np.ones(len(rows)), (rows, columns)), shape=(rows.max() + 1, width))


def _as_text(value: object) -> str:
    if pd.isna(value):
        return "empty"
    return f"{value:g}" if isinstance(value, float) else str(value)
