"""Labels, attributes and splits: values that are matched by name, however they are spelt."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, listing
from unshortcut.data.cells import Column, canonical, cell_text, is_missing, parse_number
from unshortcut.data.dataset import TEST, TRAIN, UNLABELLED, VAL
from unshortcut.data.images import object_array

UNKNOWN = -2
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trn", "trainset"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "valset", "crossval"), VAL),
    **dict.fromkeys(("test", "testing", "tst", "testset", "holdout", "eval", "evaluation"), TEST),
}


def match_labels(values: Any, classes: Sequence[Any]) -> np.ndarray:
    """The class index of each value, matched by name; UNLABELLED where it is missing."""
    column = Column.of(values)
    indices = class_indices(column, classes)
    if (indices == UNKNOWN).any():
        unknown = map(repr, dict.fromkeys(column.texts()[indices == UNKNOWN]))
        raise UnshortcutError(
            f"These values are not classes: {listing(unknown)}. "
            f"Use the names of the classes: {listing(map(repr, classes), 30)}."
        )
    return indices


def label_key(text: str) -> str:
    """What is left of a label without its case, padding, final full stop or ".0"."""
    text = canonical(canonical(text).removesuffix(".").strip() or text)
    return re.sub(r"^\+(?=\d+$)", "", text).casefold()


def find_classes(column: Column) -> tuple[Any, ...]:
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


def class_indices(column: Column, classes: Sequence[Any]) -> np.ndarray:
    """An index for each row; UNLABELLED where it is missing, and UNKNOWN for any other label."""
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
        return UNLABELLED if text in missing else by_number.get(parse_number(text), UNKNOWN)

    return np.array([index(text) for text in texts], np.int64)[codes]


def attribute_values(column: Column) -> np.ndarray:
    """Text in one spelling a value, or None where missing."""
    codes, texts = column.distinct
    spelling = _common_spellings(column)
    return object_array(spelling.get(label_key(text)) for text in texts)[codes]


def merges(column: Column, names: np.ndarray) -> list[str]:
    """The cells that were read as another spelling, given the name that each row got."""
    codes, texts = column.distinct
    firsts = np.unique(codes, return_index=True)[1]
    read_as = ((texts[codes[row]], names[row]) for row in firsts if names[row] is not None)
    return sorted(f"{text!r} as {name!r}" for text, name in read_as if text != cell_text(name))


def split_indices(column: Column) -> np.ndarray:
    """TRAIN, VAL or TEST for each row; UNLABELLED where missing, and UNKNOWN for anything else."""
    codes, texts = column.distinct
    known = SPLIT_WORDS | {"0": TRAIN, "1": VAL, "2": TEST, "na": UNLABELLED}
    keys = [re.sub(r"[ _-]?(set|data|split)$|-(?=out)", "", label_key(text)) for text in texts]
    return np.array([UNLABELLED if is_missing(k) else known.get(k, UNKNOWN) for k in keys])[codes]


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
