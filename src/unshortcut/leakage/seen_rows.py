"""What a model remembers of its training rows, in order to know them and their like again.

The same file is known by its fingerprint. In any other, an image, a text or a row that chance
could not repeat is known by its hash. The other rows of a table, such as a survey's, may be new
people with the same answers. They count as trained on only if the file as a whole has far more
in common with the training rows than a new sample would, and only as many of each as trained.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from unshortcut.core.dataset import TEST, TRAIN, Dataset
from unshortcut.core.duplicates import beyond_chance, chances_of_equal_row, label_hashes, row_keys
from unshortcut.core.folds import find_keys, occurrences, unit_keys
from unshortcut.core.inputs import Inputs, TableInputs
from unshortcut.leakage.near_copies import Sketch
from unshortcut.utils.arrays import row_blocks
from unshortcut.utils.hashing import mix

_LEAST_EXPONENT = -120
_PARTS = 4  # of a table's columns: a row is still known when those of one part were edited
_BITS = 6  # mantissa bits kept, which survive saving a number with fewer digits
_UNIQUE = 0.01  # expected chance matches, below which a row may identify someone: no label kept
_BY_CHANCE = 1e-3
_NEARLY_ALL = 0.9
_FEWEST_KEYS = 8  # with fewer different rows, there is nothing to learn by heart
Arrays = dict[str, np.ndarray]
Encode = Callable[[Inputs], np.ndarray]


class Seen(NamedTuple):
    """Masks over the rows of a data set."""

    trained: np.ndarray
    set_aside: np.ndarray
    is_exact: bool  # whether this is the very data of the fit


@dataclass(frozen=True, eq=False)
class RowRecord:
    hashes: np.ndarray  # of the training inputs, sorted and distinct
    units: np.ndarray  # sorted hashes of their names
    n_trained: int
    details: Mapping[str, np.ndarray] = field(default_factory=dict)  # older formats have fewer
    sketch: Sketch | None = None

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        trained: np.ndarray,
        sketch: Sketch | None = None,
        holdout: np.ndarray | None = None,
    ) -> Self:
        """From the rows of a fit, with masks of those that it trained on and that it set aside."""
        fingerprint, order = _fingerprint(dataset)
        rows = dataset.take(trained)
        hashes, first, counts = np.unique(rows.inputs.hashes, True, False, True)
        chances = np.maximum(chances_of_equal_row(rows), 2.0**_LEAST_EXPONENT)
        details = {
            "fingerprint": fingerprint,
            "trained": np.packbits(trained[order]),
            "tested": np.packbits(dataset.within(TEST)[order]),
            "log2_chance": np.ceil(np.log2(chances[first])).astype(np.int8),
        }
        if holdout is not None:
            details["set_aside"] = np.sort(dataset.inputs.hashes[holdout & dataset.labelled])
        if rows.inputs.is_tabular:
            tags = _label_tags(rows) * (chances * len(rows) > _UNIQUE)
            by_hash = np.lexsort((tags, rows.inputs.hashes))
            details["counts"] = counts.astype(np.min_scalar_type(counts.max()))
            details |= {"labels": tags[by_hash], "parts": _part_keys(rows.inputs)[:, by_hash]}
        names = np.empty(0) if rows.unit is None else rows.unit[pd.notna(rows.unit)]
        return cls(hashes, np.unique(unit_keys(names)), len(rows), details, sketch)

    def arrays(self) -> Arrays:
        """As a model file names them."""
        sketch = {} if self.sketch is None else asdict(self.sketch)
        return (
            {"trained_rows": self.hashes, "trained_units": self.units}
            | {f"rows.{name}": array for name, array in self.details.items()}
            | {f"sketch.{name}": array for name, array in sketch.items()}
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays, n_trained: int = 0) -> Self:
        details, sketch = (
            {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}
            for start in ("rows.", "sketch.")
        )
        hashes, units = arrays["trained_rows"], arrays["trained_units"]
        n_trained = max(n_trained, len(hashes), int(np.sum(details.get("counts", 0))))
        return cls(hashes, units, n_trained, details, Sketch(**sketch) if sketch else None)

    def find(self, dataset: Dataset) -> Seen:
        fingerprint, order = _fingerprint(dataset)
        masks = np.zeros((2, len(dataset)), bool)
        if np.array_equal(fingerprint, self.details.get("fingerprint", ())):
            for mask, name in zip(masks, ("trained", "tested"), strict=True):
                mask[order] = np.unpackbits(self.details[name], count=len(order))
            return Seen(masks[0], masks[1], True)
        trained = self.copies_among(dataset)
        set_aside = np.isin(dataset.inputs.hashes, self.details.get("set_aside", ())) & ~trained
        return Seen(trained, set_aside & trained.any(), False)

    def relatives_among(self, rows: Dataset, encode: Encode | None) -> dict[str, np.ndarray]:
        """Masks of the rows that leak: "copies" of training rows, and rows of their "units"."""
        found = {"copies": self.copies_among(rows)}
        if rows.schema.roles.random_split:
            return found
        if rows.unit is not None:
            found["units"] = pd.notna(rows.unit) & np.isin(unit_keys(rows.unit), self.units)
        if self.sketch is not None and encode is not None:
            found["copies"] = found["copies"] | self.sketch.has_near_copy(encode(rows.inputs))
        return found

    def copies_among(self, rows: Dataset) -> np.ndarray:
        """A mask of the rows that are training rows, or copies of them."""
        hashes = rows.inputs.hashes
        equal = np.isin(hashes, self.hashes)
        if not rows.inputs.is_tabular:
            return equal
        found = equal
        if equal.any():
            known = self.details.get("log2_chance")
            chances = (
                chances_of_equal_row(rows)
                if known is None
                else 2.0 ** known[find_keys(hashes, self.hashes)]
            )
            found = beyond_chance(hashes, equal, self.n_trained * chances)
        if "counts" in self.details:
            return self._paired_off(rows, found)
        # Before format 3, a model did not keep how often each row trained.
        is_whole = equal.sum() == self.n_trained and np.isin(self.hashes, hashes).all()
        return equal if is_whole or _share_held(self.hashes, hashes, counted=False) else found

    def _paired_off(self, rows: Dataset, found: np.ndarray) -> np.ndarray:
        """`found`, plus a one-to-one match for other training rows, with equal labels first."""
        ours, hashes = np.repeat(self.hashes, self.details["counts"]), rows.inputs.hashes
        is_free = ~np.isin(ours, hashes[found])
        order = np.argsort(~rows.within(TRAIN), kind="stable")
        found, tags = found[order], (self.details["labels"], _label_tags(rows)[order])
        is_new = np.zeros(len(rows), bool)
        if rows.unit is not None and len(self.units):
            is_new = (pd.notna(rows.unit) & ~np.isin(unit_keys(rows.unit), self.units))[order]
        had = np.r_[ours, self.details.get("set_aside", ours[:0])]
        views = [(ours, hashes), *zip(self.details["parts"], _part_keys(rows.inputs), strict=False)]
        for at, (own, other) in enumerate(views):
            is_same = not at and _is_nearly_same(had, hashes[rows.within(TRAIN)])
            share = 1.0 if is_same else _share_held(own, other)
            if not share or (at and share < min(_NEARLY_ALL, 1.1 - is_free.mean())):
                continue  # this part shows no more than is known
            own, other = own.astype(np.uint64), other[order].astype(np.uint64)
            tagged = own + mix(tags[0]), other + mix(tags[1])
            sizes = pd.Series(own).groupby(tagged[0]).transform("size").to_numpy()
            may_be_held = occurrences(tagged[0]) < share * sizes
            # Like subjects agree in many rows at once. Renamed ones would agree in nearly all.
            may_be_old = ~is_new | (share >= _NEARLY_ALL)
            for keys in (tagged, (own, other)):
                sides = np.flatnonzero(is_free & may_be_held), np.flatnonzero(~found & may_be_old)
                first, second = (
                    k[side] + mix(occurrences(k[side])) for k, side in zip(keys, sides, strict=True)
                )
                is_free[sides[0][np.isin(first, second)]] = False
                found[sides[1][np.isin(second, first)]] = True
        return found[np.argsort(order)]


def sketch_of(rows: Dataset, X: np.ndarray) -> Sketch | None:
    """For labelled images or texts with these features, unless they were called independent."""
    if rows.inputs.is_tabular or rows.schema.roles.random_split:
        return None
    return Sketch.of(X, rows.inputs.hashes, rows.schema.task.strata(rows.y))


def _counts(ours: np.ndarray, theirs: np.ndarray) -> list[np.ndarray]:
    keys, key_of = np.unique(np.r_[ours, theirs], return_inverse=True)
    return [np.bincount(side, minlength=len(keys)) for side in np.split(key_of, [len(ours)])]


def _share_held(ours: np.ndarray, theirs: np.ndarray, *, counted: bool = True) -> float:
    """The share of our rows that are among theirs, or 0 if two samples could agree as well.

    It looks at the keys that occur once. However the two sources differ, as many of them coincide
    by chance as each side has pairs of equal keys, at most (Good and Turing; Cauchy and Schwarz).
    """
    own, other = _counts(ours, theirs)
    single, ratio = own == 1, len(theirs) / len(ours)
    their_pairs = 2 * (other == 2).sum()
    our_pairs = 2 * (own == 2).sum() if counted else their_pairs / ratio**2
    coincide, lacking = (single & (other == 1)).sum(), (single & (other == 0)).sum()
    chance = 1.5 * np.sqrt((our_pairs + 1) * (their_pairs + 1))  # the pairs are few, and vary
    is_shared = coincide and pdtrc(coincide - 1, chance) < _BY_CHANCE
    # With rows added, fewer stay single. But a new sample would lack many of ours: as many as we
    # lack of it, or as our own pairs foretell.
    foretold = counted * single.sum() * np.exp(-ratio * our_pairs / max(single.sum(), 1))
    would_lack = max(min(((other == 1) & (own == 0)).sum() / ratio, single.sum()), foretold)
    if not (is_shared or lacking + 1 <= (1 - _NEARLY_ALL) * would_lack):
        return 0.0
    would_miss = single.sum() * np.exp(-their_pairs / max((other == 1).sum(), 1))
    return float(np.clip(1 - lacking / max(would_miss, 1e-9), 1 / len(ours), 1))


def _is_nearly_same(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether the counts of each key agree ten times as well as those of two samples do."""
    own, other = _counts(ours, theirs)
    is_close = np.abs(own - other).sum() <= (1 - _NEARLY_ALL) * np.sqrt(own).sum()
    return bool(is_close and np.count_nonzero(own) >= _FEWEST_KEYS)


def _label_tags(rows: Dataset) -> np.ndarray:
    """A byte for each row's label, which is never 0."""
    return (1 + label_hashes(rows) % np.uint64(255)).astype(np.uint8)


def _part_keys(inputs: Inputs) -> np.ndarray:
    """(views, rows): a table's hashes without each part of its columns in turn, and rounded."""
    if not isinstance(table := inputs, TableInputs):
        return np.empty((0, len(inputs)), np.uint32)
    names, parts = sorted([*table.numeric, *table.categories]), []
    for some in (set(names[start::_PARTS]) for start in range(_PARTS * (len(names) >= _PARTS))):
        numeric = [name for name in table.numeric if name in some]
        categories = {name: table.categories[name] for name in some.difference(numeric)}
        parts.append(TableInputs(numeric, table.numbers_of(numeric), categories).hashes)
    rounded = np.empty(len(inputs), np.uint64)
    for block in row_blocks(len(inputs), len(names)):
        fractions, exponents = np.frexp(table.numbers[block])
        numbers = np.ldexp(np.rint(np.ldexp(fractions, _BITS)), exponents - _BITS)
        categories = {name: cells[block] for name, cells in table.categories.items()}
        rounded[block] = TableInputs(table.numeric, numbers, categories).hashes
    return np.array([*(np.sum(parts, axis=0) - part for part in parts), rounded]).astype(np.uint32)


def _fingerprint(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """A hash of the labelled rows, and their indices in an order that their content decides."""
    rows = np.flatnonzero(dataset.labelled)
    keys = row_keys(dataset.take(dataset.labelled))
    return mix(keys).sum(keepdims=True), rows[np.argsort(keys)]
