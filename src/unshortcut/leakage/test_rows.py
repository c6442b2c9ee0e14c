"""Which rows a model is evaluated on: none that it trained on, nor their copies or units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unshortcut.core.dataset import SPLIT_NAMES, TEST, TRAIN, VAL, Dataset
from unshortcut.core.metrics import SMALLEST_JUDGED_GROUP
from unshortcut.core.tasks.scoring import Answers
from unshortcut.leakage.seen_rows import Encode, RowRecord, Seen, sketch_of
from unshortcut.utils.errors import UnshortcutError, check_choice, warn

_REMNANT = 0.2  # a handful of clean rows under this share are only the least obvious copies


@dataclass(frozen=True)
class TestRows:
    clean: np.ndarray  # a mask of those that the figures use
    given: np.ndarray  # the same, plus those that copy a training row or share its unit
    notes: tuple[str, ...] = ()

    @classmethod
    def all(cls, tested: np.ndarray, *notes: str) -> "TestRows":
        """For a holdout of whole units, in which every row is clean."""
        return cls(tested, tested, notes)

    def of_clean(self, answers: Answers) -> Answers:
        """The answers on the `clean` rows, from those on the `given` rows."""
        return answers.take(self.clean[self.given])


def choose_rows(
    dataset: Dataset,
    records: Sequence[RowRecord],
    which: str | None = None,
    *,
    keep_seen: bool = False,
    encode: Encode | None = None,
    card: dict[str, Any] | None = None,
) -> TestRows:
    """The labelled rows of the asked split that are a fair test.

    `card` is that of a model of ours. Any other is taken to have trained on the rows marked train.
    """
    seen = _seen(dataset, records)
    has_own_split = dataset.within(VAL, TEST).any()
    if seen.set_aside.any() and not dataset.within(TEST).any():
        split = TRAIN if dataset.split is None else dataset.split
        dataset = replace(dataset, split=np.where(seen.set_aside, TEST, split))
        which = which or (None if has_own_split else "all")
    which, wanted = _rows_of_split(dataset, which)
    is_listed = which in ("test", "val")
    # Where the user's split lists a row for testing, it is a copy and not the training row itself.
    trained = wanted & seen.trained & (seen.is_exact or not is_listed)
    notes: list[str] = []
    wanted = _without_trained(wanted, trained, keep_seen, card or {}, notes)
    if card is None and is_listed and (trains := dataset.labelled & dataset.within(TRAIN)).any():
        records = [*records, RowRecord.of(dataset, trains)]
    # A holdout has no relatives, unless it was drawn before a sample of the rows was encoded.
    is_checked = card and card.get("holdout") and "passed_over" not in card["rows"]
    doubted = wanted & ~trained & ~(seen.set_aside & bool(is_checked))
    clean = _without_relatives(dataset, wanted, doubted, records, encode, keep_seen, notes)
    if records and not seen.is_exact and not seen.trained.any():
        notes += _equal_row_notes(dataset.inputs.hashes[clean], records)
    if card and which == "val":
        notes.append(
            "Validation rows may have chosen the model's settings, so the figures may be a little "
            "high."
        )
    named = "" if which == "all" else f" {which}"
    return TestRows(clean, wanted, (f"Evaluating on {clean.sum():,}{named} rows.", *notes))


def clean_test_rows(dataset: Dataset, encode: Encode | None) -> TestRows:
    """For what is fitted and tested in one run: its test rows, less the relatives of the others."""
    tested, trains = (dataset.labelled & dataset.within(*s) for s in ([TEST], [TRAIN, VAL]))
    rows, notes = dataset.take(trains), list[str]()
    records = [RowRecord.of(dataset, trains, encode and sketch_of(rows, encode(rows.inputs)))]
    clean = _without_relatives(dataset, tested, tested, records, encode, None, notes)
    return TestRows(clean, tested, tuple(notes))


def _seen(dataset: Dataset, records: Sequence[RowRecord]) -> Seen:
    none = np.zeros(len(dataset), bool)
    *earlier, last = [Seen(none, none, False), *(record.find(dataset) for record in records)]
    return last._replace(trained=np.any([each.trained for each in (*earlier, last)], axis=0))


def _rows_of_split(dataset: Dataset, which: str | None) -> tuple[str, np.ndarray]:
    if which is None:
        present = [part for part in (TEST, VAL) if (dataset.labelled & dataset.within(part)).any()]
        which = SPLIT_NAMES[present[0]] if present else "all"
    check_choice("choice of rows", which, (*SPLIT_NAMES, "all"))
    wanted = dataset.labelled & (which == "all" or dataset.within(SPLIT_NAMES.index(which)))
    if not wanted.any():
        raise UnshortcutError(
            f"There are no labelled rows to evaluate on (--rows {which}). Check the label and "
            "split columns."
        )
    return which, wanted


def _without_trained(
    wanted: np.ndarray, trained: np.ndarray, keep_seen: bool, card: dict[str, Any], notes: list[str]
) -> np.ndarray:
    if not trained.any():
        return wanted
    if keep_seen:
        notes.append(
            f"{trained.sum():,} of these rows were trained on, so the figures are too good."
        )
        return wanted
    if trained.sum() == wanted.sum():
        fix = "Give new data, or fit with --holdout 0.2, --cross-validate 5 or a --split column."
        if not card:
            fix = "Give new data. The repair printed its own figures on held-out rows."
        elif card.get("holdout", {}).get("folds"):
            fix = "Give new data. Its cross-validated figures are in its card, under holdout."
        raise UnshortcutError(
            f"The model trained on all {wanted.sum():,} of these rows, so none is left to "
            f"evaluate on. {fix} --keep-seen scores them anyway."
        )
    notes.append(f"{trained.sum():,} rows that the model trained on are left out.")
    return wanted & ~trained


def _without_relatives(
    dataset: Dataset,
    wanted: np.ndarray,
    doubted: np.ndarray,
    records: Sequence[RowRecord],
    encode: Encode | None,
    keep_seen: bool | None,  # None where the command has no such flag
    notes: list[str],
) -> np.ndarray:
    masks = {kind: np.zeros(len(dataset), bool) for kind in ("units", "copies")}
    for record in records if doubted.any() else ():
        for kind, mask in record.relatives_among(dataset.take(doubted), encode).items():
            masks[kind][doubted] |= mask
    related = masks["units"] | masks["copies"]
    if not related.any():
        return wanted
    causes = {
        f"share their {dataset.schema.roles.unit} with training rows": masks["units"].sum(),
        "are copies or near copies of training rows": (related & ~masks["units"]).sum(),
    }
    cause = " and ".join(f"{count:,} {text}" for text, count in causes.items() if count)
    cause, left = f"Of {wanted.sum():,} rows, {cause}", (wanted & ~related).sum()
    if keep_seen:
        notes.append(f"{cause}, so the figures are too good.")
        return wanted
    if left < min(SMALLEST_JUDGED_GROUP, _REMNANT * wanted.sum()):
        raise UnshortcutError(
            f"{cause}, so {'too few are' if left else 'none is'} left for a fair test. Give new "
            "rows, or put all rows together and fit with --cross-validate 5. If you will predict "
            "on known subjects, pass --random-split."
            + " --keep-seen scores them anyway."
            * (keep_seen is not None)
        )
    notes.append(
        f"{cause}. They are left out{'; --keep-seen keeps them' * (keep_seen is not None)}."
    )
    return wanted & ~related


def _equal_row_notes(hashes: np.ndarray, records: Sequence[RowRecord]) -> list[str]:
    """Tell of the rows that are kept although they equal a training row."""
    equal = np.isin(hashes, np.concatenate([record.hashes for record in records]))
    if not equal.any():
        return []
    note = (
        f"{equal.sum():,} rows have the same inputs as a training row. Chance explains that with "
        "these columns, so they are kept. If they are training rows, the figures are too good."
    )
    if equal.all():
        warn(note)
    return [note]
