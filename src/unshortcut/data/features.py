"""Which columns of a table are numbers, which are categories, and which are no input at all."""

import re

import numpy as np

from unshortcut.core.dataset import ColumnFormat, Schema
from unshortcut.core.recipe import Roles
from unshortcut.data.cells import Column
from unshortcut.data.column_formats import (
    as_written,
    fit_format,
    holds_dates,
    holds_numbers,
    plain_formats,
)
from unshortcut.data.ids import is_id_like, may_name_ids, names_subjects, too_dense_to_measure
from unshortcut.data.image_columns import root_hint
from unshortcut.data.plain_columns import plain_blocks
from unshortcut.data.table import Table
from unshortcut.utils.errors import UnshortcutError, listing, warn

_POSTCODE_NAME = re.compile(r"(^|[\W_])((zip|post(al)?)[\W_]?code|zip|plz|fips)5?$", re.IGNORECASE)
_UNNAMED = re.compile(r"Unnamed: \d+")
_LEADING_ZERO = r"^0\d{4}"
_MANY_CATEGORIES = 20


def feature_schema(table: Table, roles: Roles, free: list[str]) -> Schema:
    columns = table.columns
    declared = [name for name in free if name in roles.categorical or columns[name].categorical]
    others = [name for name in free if name not in declared]
    measured = _measurements(table, others)
    others = [name for name in others if name not in measured]
    codes = [name for name in others if _holds_codes(name, columns[name])]
    kept = _without_ids(table, [*others, *declared], roles, declared, must_keep_one=not measured)
    declared = [name for name in declared if name in kept]
    kept = [name for name in kept if name not in declared]
    if codes := [name for name in codes if name in kept]:
        warn(
            f"{listing(map(repr, codes))} looks like a code, such as a zip code, and is read as "
            "categories. Pass --categorical to confirm that. If it is a number, rename it and "
            "write it without leading zeros."
        )
    numeric = {
        name
        for name in set(kept).difference(codes)
        if (holds_numbers(columns[name]) and len(columns[name].units) < 2)
        or holds_dates(columns[name])
    }
    for name in sorted(set(kept) - numeric - set(codes)):
        _check_categories(table, name)
    numeric.update(measured)
    formats = {n: measured.get(n) or fit_format(columns[n], n) for n in sorted(numeric)}
    formats |= {n: as_written(formats[n], columns[n]) for n in numeric.intersection(roles.keep)}
    categorical = tuple(sorted({*kept, *declared} - numeric))
    formats |= {name: form for name in (*codes, *declared) if (form := _code_format(columns[name]))}
    return Schema("table", roles, (), tuple(sorted(numeric)), categorical, formats=formats)


def _measurements(table: Table, names: list[str]) -> dict[str, ColumnFormat]:
    """The formats of the columns that are plainly numbers: not empty, and no code or id."""
    found = {}
    for block in plain_blocks(table, names):
        known = np.where(np.isfinite(block.numbers), block.numbers, np.nan)
        spans, formats = np.fmax.reduce(known, 1) - np.fmin.reduce(known, 1), plain_formats(block)
        may_count = np.zeros(len(spans), bool)
        if not all(form.fractions for form in formats):
            repeats = (np.diff(np.sort(known)) == 0).sum(axis=1)
            may_count = too_dense_to_measure(len(table), spans, repeats)
            may_count |= block.match(_LEADING_ZERO)
        # Ticked answers, such as 1,4, look like short decimals.
        may_list = ~block.match(r"^[-0]|\d\d") if block.joined.decimal == "," else None
        for at, (name, form) in enumerate(zip(block.names, formats, strict=True)):
            if may_list is not None and may_list[at] and table.columns[name].list_mark:
                continue
            if form.fractions or (spans[at] >= 0 and not may_count[at] and not _may_name_ids(name)):
                found[name] = form
    return found


def _may_name_ids(name: str) -> bool:
    return may_name_ids(name) or any(each.search(name) for each in (_POSTCODE_NAME, _UNNAMED))


def read_categories(column: Column, form: ColumnFormat | None) -> np.ndarray:
    """A category for each row. Codes get back the leading zeros that a spreadsheet drops."""
    values = column.categories()
    if form:
        codes = [row for row, value in enumerate(values) if value and value.isdecimal()]
        values[codes] = [values[row].lstrip("0").zfill(form.digits[0]) for row in codes]
    return values


def _without_ids(
    table: Table, names: list[str], roles: Roles, declared: list[str], *, must_keep_one: bool
) -> list[str]:
    """Those of the names that are inputs. Categories that were declared may all be different."""
    columns, doubted = table.columns, [name for name in names if name not in roles.keep]
    others = [name for name in doubted if name not in declared]
    empty = [name for name in names if name not in declared and _is_empty(columns[name])]
    index = [name for name in others if _is_unnamed_index(name, columns[name])]
    ids = [
        name
        for name in doubted
        if name not in index
        and (
            names_subjects(name, columns[name])
            or (name in others and is_id_like(name, columns[name]))
        )
    ]
    if must_keep_one and len(rest := {*names} - {*empty, *index}) == 1:
        (only,) = rest  # a counter with nothing beside it is what the user means to learn from
        ids = ids if may_name_ids(only) or not holds_numbers(columns[only]) else []
    for why, left_out in (("empty columns", empty), ("an unnamed index", index)):
        if left_out:
            table.notes.append(f"Left out {why}: {listing(left_out)}.")
    hint = "".join(root_hint(table, name) for name in ids)
    if ids:
        warn(
            f"Left out {listing(map(repr, ids))}: it looks like an id. --drop or --unit "
            f"confirms that, and --keep uses it. Name a text to classify with --input.{hint}"
        )
    kept = [name for name in names if name not in {*empty, *index, *ids}]
    if must_keep_one and not kept:
        raise table.error(
            f"has no input columns: {listing(columns)} all have a role, or are empty or ids.",
            hint.strip()
            or "Add columns to learn from, name one with --keep, or name one of image paths or "
            "text with --input. If the ids name images, give their folder as --root.",
        )
    return kept


def _holds_codes(name: str, column: Column) -> bool:
    """Whole numbers that measure nothing: they are called postcodes, or look like 02134."""
    values, unreadable = column.numbers
    if unreadable.any() or np.isnan(values).all() or np.nansum(np.abs(np.modf(values)[0])):
        return False
    if _POSTCODE_NAME.search(name):
        return True
    return bool(column.matches(_LEADING_ZERO).any())


def _code_format(column: Column) -> ColumnFormat | None:
    widths = [len(value) for value in set(column.categories()) if value and value.isdecimal()]
    return ColumnFormat(fractions=False, digits=(min(widths), max(widths))) if widths else None


def _check_categories(table: Table, name: str) -> None:
    """Many categories may be measurements in several units, or the names of images."""
    column = table.columns[name]
    if len(column.units) > 1:
        raise UnshortcutError(
            f"{table.source}: the numbers in {name!r} are followed by {listing(column.units, 4)}. "
            "Write them all in one unit; or pass --categorical if they are categories."
        )
    if len(column.distinct[1]) > _MANY_CATEGORIES and (hint := root_hint(table, name)):
        warn(f"{name!r} is read as {len(column.distinct[1]):,} categories.{hint}")


def _is_empty(column: Column) -> bool:
    values, unreadable = column.numbers
    return bool(np.isnan(values).all()) and not unreadable.any() and len(column.distinct[1]) == 1


def _is_unnamed_index(name: str, column: Column) -> bool:
    if not _UNNAMED.fullmatch(name) or np.nansum(np.abs(np.modf(column.numbers[0])[0])):
        return False
    return name == "Unnamed: 0" or len(column.distinct[1]) == len(column.cells)
