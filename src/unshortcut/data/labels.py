"""Labels, attributes, splits and ids: values that are matched by name, however they are spelt."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, listing, warn
from unshortcut.data.cells import Column, canonical, cell_text, is_missing, parse_number
from unshortcut.data.column_formats import fit_format, read_cells
from unshortcut.data.dataset import TEST, TRAIN, UNLABELLED, VAL, ColumnFormat, Schema, object_array
from unshortcut.data.multilabel import read_multilabel, warn_of_lists
from unshortcut.data.table import Table

UNRECOGNISED = -2  # a cell that names no class or split; UNLABELLED is an empty one
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trn", "trainset"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "valset", "crossval"), VAL),
    **dict.fromkeys(("test", "testing", "tst", "testset", "holdout", "eval", "evaluation"), TEST),
}


def read_labels(
    table: Table, schema: Schema, like: Schema | None, needed: bool
) -> tuple[Schema, np.ndarray]:
    """The schema with its classes or its targets' formats, and `y`.

    Labels that are not needed are read where they can be.
    """
    roles = schema.roles
    if roles.task == "regression":
        formats, y = _targets(table, roles.label, like, needed)
        schema = replace(schema, formats={**schema.formats, **formats})
    elif roles.task == "multilabel":
        schema, y = read_multilabel(table, schema, like, needed)
    else:
        y = np.full(len(table), UNLABELLED)
        if len(roles.label) == 1:
            classes, y = _classes(table, roles.label[0], like, needed)
            schema = replace(schema, classes=classes)
    unlabelled = ~schema.task.labelled(y)
    if needed and unlabelled.all():
        raise UnshortcutError(
            f"{table.source} has no labelled row: {listing(roles.label)} is empty throughout. "
            "Fill it in, or name another column with --label."
        )
    if needed and unlabelled.any():
        table.notes.append(f"No label at {_some(table, unlabelled)}.")
    return schema, y


def read_split(
    table: Table, name: str | None, labelled: np.ndarray, needed: bool
) -> tuple[np.ndarray | None, np.ndarray]:
    """Each row's split, and which rows to keep: one with no split may be meant for testing."""
    keep = np.ones(len(table), bool)
    if name is None:
        return None, keep
    split = split_indices(table.columns[name])
    if not needed:
        return (None if (split < 0).any() else split), keep
    if (split == UNRECOGNISED).any() or (split < 0).all():
        raise UnshortcutError(
            f"{table.source}: {name!r} is not a split at "
            f"{table.point_at(split == split.min(), name)}. Use train, val and test, or 0, 1 and "
            f"2; or pass --drop {name} in place of --split."
        )
    if set(split) == {0, 1} and not table.columns[name].numbers[1].any():
        table.notes.append(f"Read 1 in {name!r} as validation; test rows are marked 2.")
    keep = (split >= 0) | ~labelled
    if not keep.all():
        warn(f"{table.source}: left out {_some(table, ~keep)}, where {name!r} is empty.")
    return np.where(split < 0, TRAIN, split), keep


def read_attributes(table: Table, names: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Those that are columns. The others are rules, which `add_attributes` computes."""
    columns = [name for name in names if name in table.columns]
    attributes = {name: attribute_values(table.columns[name]) for name in columns}
    for name, values in attributes.items():
        if merged := _merges(table.columns[name], values):
            table.notes.append(f"In {name!r}, read {listing(merged)}.")
        if (missing := np.array([value is None for value in values])).any():
            table.notes.append(f"{name!r} is unknown at {_some(table, missing)}.")
    return attributes


def read_ids(table: Table, name: str | None, keys: np.ndarray | None = None) -> np.ndarray | None:
    """Ids as text. A missing one is None, or with `keys` an id made from the row's content."""
    if name is None:
        return None
    ids = table.columns[name].categories()
    missing = np.array([value in (None, "NA") for value in ids])
    ids[missing] = None if keys is None else [f"(row {key:016x})" for key in keys[missing]]
    if missing.any():
        table.notes.append(f"{name!r} is missing at {_some(table, missing)}.")
    return ids


def match_labels(values: Any, classes: Sequence[Any]) -> np.ndarray:
    """The class index of each value, matched by name; UNLABELLED where it is missing."""
    column = Column.of(values)
    indices = _class_indices(column, classes)
    if (indices == UNRECOGNISED).any():
        unknown = map(repr, dict.fromkeys(column.texts()[indices == UNRECOGNISED]))
        raise UnshortcutError(
            f"These values are not classes: {listing(unknown)}. "
            f"Use the names of the classes: {listing(map(repr, classes), 30)}."
        )
    return indices


def label_key(text: str) -> str:
    """What is left of a label without its case, padding, final full stop or ".0"."""
    text = canonical(canonical(text).removesuffix(".").strip() or text)
    return re.sub(r"^\+(?=\d+$)", "", text).casefold()


def attribute_values(column: Column) -> np.ndarray:
    """Text in one spelling a value, or None where missing."""
    codes, texts = column.distinct
    spelling = _common_spellings(column)
    return object_array(spelling.get(label_key(text)) for text in texts)[codes]


def split_indices(column: Column) -> np.ndarray:
    """TRAIN, VAL or TEST for each row; UNLABELLED where missing, or else UNRECOGNISED."""
    codes, texts = column.distinct
    known = SPLIT_WORDS | {"0": TRAIN, "1": VAL, "2": TEST, "na": UNLABELLED}
    keys = [re.sub(r"[ _-]?(set|data|split)$|-(?=out)", "", label_key(text)) for text in texts]
    splits = [UNLABELLED if is_missing(key) else known.get(key, UNRECOGNISED) for key in keys]
    return np.array(splits)[codes]


def _classes(
    table: Table, name: str, like: Schema | None, needed: bool
) -> tuple[tuple[Any, ...], np.ndarray]:
    column = table.columns[name]
    classes = like.classes if like else _find_classes(column)
    if not like and needed:
        _refuse_measurements(table, name, len(classes))
        warn_of_lists(table, name)
    y = _class_indices(column, classes)
    if needed and (unknown := y == UNRECOGNISED).any():
        labels, firsts = np.unique(column.texts()[unknown], return_index=True)
        found = (
            f"{x!r} ({at})" for x, at in zip(labels, table.names[unknown][firsts], strict=True)
        )
        raise UnshortcutError(
            f"{table.source} has labels that the model does not know: {listing(found)}. "
            f"Its classes are {listing(map(repr, classes), 30)}. Rename those, or remove the rows."
        )
    y[y == UNRECOGNISED] = UNLABELLED
    if merged := _merges(column, object_array([*classes, None])[y]):
        table.notes.append(f"Merged labels: read {listing(merged)}.")
    return classes, y


def _refuse_measurements(table: Table, name: str, count: int) -> None:
    column = table.columns[name]
    values, unreadable = column.numbers
    if column.literal or unreadable.mean() > 0.2:
        return
    if np.isinf(values).any():
        read_cells(table, name, ColumnFormat())  # which refuses infinity
    values = values[~np.isnan(values)]
    if (values % 1).any():
        is_continuous = count > min(20, max(2, len(values) / 2))
    else:
        is_continuous = count > max(20, len(values) / 3)
    if is_continuous:
        raise UnshortcutError(
            f"{table.source}: the label {name!r} has {count:,} different numbers in "
            f"{len(values):,} rows, so it looks like a measurement and not a class. "
            "Pass --task regression (which audit does not do), or group the values into classes."
        )


def _targets(
    table: Table, names: tuple[str, ...], like: Schema | None, needed: bool
) -> tuple[dict[str, ColumnFormat], np.ndarray]:
    """The formats that were learnt here, and a column of numbers for each target."""
    known = like.roles.label if like else names
    if not names or len(names) != len(known):
        return {}, np.full((len(table), max(1, len(known))), np.nan)
    if not needed:
        y = np.column_stack([table.columns[name].numbers[0] for name in names])
        return {}, np.where(np.isfinite(y), y, np.nan)
    stored = like.formats if like else {}
    formats = {
        name: stored.get(target) or fit_format(table.columns[name], name, dates=False)
        for name, target in zip(names, known, strict=True)
    }
    y = np.column_stack([read_cells(table, name, formats[name], strict=True) for name in names])
    return ({} if like else formats), y


def _some(table: Table, rows: np.ndarray) -> str:
    count = int(rows.sum())
    return f"{count:,} {'row' if count == 1 else 'rows'} ({listing(table.names[rows], 3)})"


def _find_classes(column: Column) -> tuple[Any, ...]:
    """The sorted classes of a column, in their natural type."""
    names = list(_common_spellings(column).values())
    if column.is_text and column.typed:
        return tuple(sorted(names))
    keys = [label_key(name) for name in names]
    if set(keys) <= {"true", "false"}:
        return tuple(sorted(key == "true" for key in keys))
    if all(re.fullmatch(r"0|-?[1-9][0-9]*", key) for key in keys):
        return tuple(sorted(map(int, keys)))
    if all(re.fullmatch(r"-?(0|[1-9][0-9]*)([.,][0-9]+)?(e[+-]\d+)?", key) for key in keys):
        numbers = {float(key.replace(",", ".")) for key in keys}
        if len(numbers) == len(keys):  # 1.1 and 1.10 are different codes
            return tuple(sorted(numbers))
    return tuple(sorted(names))


def _class_indices(column: Column, classes: Sequence[Any]) -> np.ndarray:
    """A class index for each row; UNLABELLED where missing, or else UNRECOGNISED."""
    codes, texts = column.distinct
    names = [cell_text(name) for name in classes]
    by_key = {label_key(name): index for index, name in enumerate(names)}
    # Numbers and booleans also match by value: 0.50 is 0.5, and 1 is True.
    by_number: dict[float | None, int] = {
        float(name): index for index, name in enumerate(classes) if not isinstance(name, str)
    }
    missing = {""} if column.literal else _missing_texts([*texts, *names])

    def index(text: str) -> int:
        if text and label_key(text) in by_key:
            return by_key[label_key(text)]
        return UNLABELLED if text in missing else by_number.get(parse_number(text), UNRECOGNISED)

    return np.array([index(text) for text in texts], np.int64)[codes]


def _merges(column: Column, names: np.ndarray) -> list[str]:
    """The cells that were read as another spelling, given the name that each row got."""
    codes, texts = column.distinct
    firsts = np.unique(codes, return_index=True)[1]
    read_as = ((texts[codes[row]], names[row]) for row in firsts if names[row] is not None)
    return sorted(f"{text!r} as {name!r}" for text, name in read_as if text != cell_text(name))


def _common_spellings(column: Column) -> dict[str, str]:
    codes, texts = column.distinct
    missing = {""} if column.literal else _missing_texts(texts)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
        if text not in missing:
            spellings[label_key(text)][canonical(text)] += count
    return {
        key: min(counts, key=lambda text: (-counts[text], len(text), text))
        for key, counts in spellings.items()
    }


def _missing_texts(texts: Iterable[str]) -> set[str]:
    """Which texts mean "no value". NA is a value among codes such as EU, and None among words."""
    texts = set(texts)
    markers = {text for text in texts if is_missing(text) or text == "NA"}
    no_number = {t for t in texts if (x := parse_number(t)) is not None and math.isnan(x)}
    values = texts - no_number - markers
    if values and all(parse_number(text) is not None for text in values):
        return markers | no_number
    are_codes = values and all(re.fullmatch(r"[A-Z]{2,5}", text) for text in values)
    is_answer = values & {"YES", "TRUE", "POS", "NEG", "MALE", "LOW", "HIGH", "PASS", "GOOD"}
    return markers - {"NA"} if are_codes and not is_answer else markers
