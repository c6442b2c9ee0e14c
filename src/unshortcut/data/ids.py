"""Ids: columns that name a row or a subject. They are no inputs, and a repeated one is the unit."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from unshortcut.data.cells import Column
from unshortcut.data.column_formats import MOST_STRAY_CELLS, holds_dates, holds_numbers
from unshortcut.data.table import Table

PATIENT_TAG = "dicom:PatientID"
FEWEST_SUBJECTS = 5  # one for each fold. With fewer values, a column is a category
_MOST_CATEGORIES = 30  # that are written as words, such as the subjects of a school
_COLLISIONS = 10  # that measurements would have by chance, where an id has none

_PERSON = (
    r"(patient|subject|subj|participant|person|user|customer|client|speaker|student|employee|"
    r"member|donor|author|writer|animal|volunteer|respondent|account|case)"
)
_NAMES_PERSON = re.compile(rf"(^| ){_PERSON} ?(id|#|no|nr|nbr|num|number|code|key|name)$")
_NAMES_ID = re.compile(r"(^| )(id|pid|uid|uuid|guid|mrn|ssn|identifier|accession( \w+)?)$|^id ")
_MAY_NAME_ID = re.compile(r"(^| )(idx|index|key|no|nr|number|row|#)$")  # if no value repeats
_NAMES_CATEGORY = re.compile(
    r"(^| )(site|hospital|clinic|cent(er|re)|scanner|domain|source|category|type|class|status|"
    r"city|town|district|county|state|region|country|zip|postcode|postal|neighbou?rhood)( |$)"
)
_ADDRESS = r"^[^@\s]+@[^@\s]+\.\w+$"


def words_of(name: str) -> str:
    """A column's name in lower case, with single spaces: PatientID is "patient id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?=#)", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", spaced.lower()))


def may_name_ids(name: str) -> bool:
    words = words_of(name)
    patterns = (_NAMES_PERSON, _NAMES_ID, _MAY_NAME_ID)
    return any(each.search(words) for each in patterns) or bool(re.fullmatch(_PERSON, words))


def names_category(name: str) -> bool:
    return bool(_NAMES_CATEGORY.search(words_of(name)))


def is_id_like(name: str, column: Column) -> bool:
    """Whether nearly every row has a value of its own, and that value is no measurement."""
    values, unreadable = column.numbers
    rows = len(values)
    if unreadable.mean() > MOST_STRAY_CELLS:
        is_distinct = rows >= 10 and len(column.distinct[1]) > 0.95 * rows
        return is_distinct and not holds_dates(column) and not holds_numbers(column)
    values = values[np.isfinite(values)]
    if len(values) < max(5, (1 - MOST_STRAY_CELLS) * rows) or (values % 1).any():
        return False
    is_marked = may_name_ids(name) or too_dense_to_measure(len(values), np.ptp(values))
    return bool(is_marked) and len(np.unique(values)) == len(values)


def too_dense_to_measure(count: int, span: np.ndarray) -> np.ndarray:
    """Whether this many different whole numbers within this span must have been counted out."""
    return (count >= 10) & (span <= max(count - 1, count**2 / 2 / _COLLISIONS))


def names_subjects(name: str, column: Column) -> bool:
    """Whether the name marks an id, such as patient_id or MRN, or the cells are mail addresses."""
    if not may_name_ids(name):
        is_worded = column.is_text and "@" in "".join(column.distinct[1][:9])
        return is_worded and column.matches(_ADDRESS).mean() > 0.5
    words, (values, _), texts = words_of(name), column.numbers, column.distinct[1]
    if len(texts) < FEWEST_SUBJECTS or (values[np.isfinite(values)] % 1).any():
        return False
    if _NAMES_PERSON.search(words):
        return True
    if re.fullmatch(_PERSON, words):
        are_codes = 2 * sum(bool(re.search(r"\d", text)) for text in texts) > len(texts)
        return are_codes or len(texts) > _MOST_CATEGORIES
    return bool(_NAMES_ID.search(words)) and not names_category(name)


def subject_column(table: Table, names: Iterable[str]) -> str | None:
    """Of the repeated ids among these columns: a person's, or else the one of fewest values."""
    found = []
    for name in names:
        if names_subjects(name, table.columns[name]):
            ids = pd.Series(table.columns[name].categories()).dropna()
            if FEWEST_SUBJECTS <= ids.nunique() < len(ids):
                found.append((not re.search(_PERSON, words_of(name)), ids.nunique(), name))
    return min(found)[-1] if found else None
