"""Every way that a user can give pairs, brought to one set of features."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut._files import PathLike
from unshortcut.data import Dataset, Inputs, Pairs, pair_rows, read_dataset, read_pairs, read_swaps
from unshortcut.data.dataset import TEST, TRAIN, VAL
from unshortcut.pairs.edits import MadePairs, check_edits, make_pairs
from unshortcut.prepared import Prepared, take
from unshortcut.problem import PairSet, Problem
from unshortcut.specs import Hardware, Roles
from unshortcut.units import UNKNOWN, find_keys, join_units

Edits = str | Callable | Sequence[str | Callable] | None
Swaps = PathLike | Sequence[Sequence[str]] | None


@dataclass(frozen=True)
class PairPlan:
    """Pairs that were read and edits that were checked, all before any encoding."""

    given: tuple[Pairs, ...]
    edits: tuple[str | Callable, ...]
    swaps: Sequence[Sequence[str]]
    like: Inputs | None
    editable: Inputs  # the training rows, labelled or not
    n_pairs: int
    notes: tuple[str, ...]

    def __bool__(self) -> bool:
        return bool(self.given or self.edits or self.swaps)


def plan_pairs(
    dataset: Dataset,
    *,
    pairs: Any = None,
    pair_id: str | None = None,
    ignore: Edits = None,
    swap: Swaps = None,
    like: Any = None,
    n_pairs: int = 400,
) -> PairPlan:
    schema, skip_bad = dataset.schema, dataset.schema.roles.skip_bad
    if n_pairs < 1:
        raise UnshortcutError(f"--n-pairs must be at least 1, not {n_pairs}.")
    given = []
    if pairs is not None:
        given.append(read_pairs(pairs, schema, pair_id=pair_id, skip_bad=skip_bad))
    elif pair_id is not None:
        rows = take(dataset, ~dataset.within(TEST))
        first, second = pair_rows(rows)
        given.append(Pairs(rows.inputs.take(first), rows.inputs.take(second)))
    given = [_only_training_content(part, dataset) for part in given]

    edits = tuple(edit_list(ignore))
    swaps = read_swaps(swap) if isinstance(swap, str | os.PathLike) else swap or []
    if like is not None and not edits:
        raise UnshortcutError(
            "--like only serves --ignore. Add, for example, --ignore style,fourier."
        )
    target = None
    if like is not None:
        target = read_dataset(like, Roles(skip_bad=skip_bad), like=schema, need_labels=False).inputs
    editable = take(dataset, dataset.within(TRAIN)).inputs
    if edits or swaps:
        check_edits(editable, edits, swaps, target)
    notes = [note for part in given for note in (f"Given pairs: {len(part.a):,}", *part.notes)]
    return PairPlan(tuple(given), edits, swaps, target, editable, n_pairs, tuple(notes))


def edit_list(ignore: Edits) -> list[str | Callable]:
    items = (
        []
        if ignore is None
        else [ignore]
        if isinstance(ignore, str) or callable(ignore)
        else ignore
    )
    edits: list[str | Callable] = []
    for item in items:
        edits += (
            [name.strip() for name in item.split(",") if name.strip()]
            if isinstance(item, str)
            else [item]
        )
    return edits


def _only_training_content(pairs: Pairs, dataset: Dataset) -> Pairs:
    hashes = dataset.inputs.hashes
    off_limits = np.setdiff1d(hashes[dataset.within(VAL, TEST)], hashes[dataset.within(TRAIN)])
    clean = ~(np.isin(pairs.a.hashes, off_limits) | np.isin(pairs.b.hashes, off_limits))
    if clean.all():
        return pairs
    if not clean.any():
        raise UnshortcutError(
            "Every pair holds a validation or test row, and the fit may not learn from those. "
            "Make pairs from training rows, or from rows outside the data."
        )
    note = f"{(~clean).sum():,} more hold a validation or test row, and are left out."
    return Pairs(pairs.a.take(clean), pairs.b.take(clean), (*pairs.notes, note))


def add_pairs(
    problem: Problem, prepared: Prepared, plan: PairPlan, hardware: Hardware = Hardware()
) -> tuple[Problem, MadePairs | None]:
    """The problem with the plan's pairs as features, and those of them that were made by edits."""
    if not plan:
        return problem, None
    encoder, made = prepared.encoder, None
    parts = [
        (encoder.encode(part.a), encoder.encode(part.b), part.a.hashes, part.b.hashes)
        for part in plan.given
    ]
    if plan.edits or plan.swaps:
        made = make_pairs(
            plan.editable,
            encoder,
            plan.edits,
            swaps=plan.swaps,
            like=plan.like,
            n_pairs=plan.n_pairs,
            seed=problem.seed,
            hardware=hardware,
        )
        keys = plan.editable.hashes[made.source]
        parts.append((made.a, made.b, keys, keys))
    a, b, a_keys, b_keys = (np.concatenate(column) for column in zip(*parts, strict=True))
    a_rows, b_rows = (find_keys(keys, prepared.rows.inputs.hashes) for keys in (a_keys, b_keys))
    both = (a_rows != UNKNOWN) & (b_rows != UNKNOWN)
    refuse_changed_labels(prepared.rows, a_rows[both], b_rows[both])
    pairs = PairSet(a, b, np.where(a_rows != UNKNOWN, a_rows, b_rows), a_keys)
    units = join_units(problem.units, a_rows[both], b_rows[both])
    return replace(problem, pairs=pairs, units=units), made


def refuse_changed_labels(rows: Dataset, first: np.ndarray, second: np.ndarray) -> None:
    # Equal rows of a table can be different cases, so content does not reveal their labels.
    if rows.y.ndim > 1 or len(np.unique(rows.inputs.hashes)) < 0.95 * len(rows):
        return
    differ = np.flatnonzero(rows.y[first] != rows.y[second])
    if len(differ):
        raise UnshortcutError(
            f"{len(differ):,} pairs join rows with different labels, such as "
            f"{rows.names[first[differ[0]]]} and {rows.names[second[differ[0]]]}. The two sides "
            "of a pair must deserve the same answer: remove those pairs, or correct the labels."
        )
