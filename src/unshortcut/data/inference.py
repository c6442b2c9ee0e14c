"""What kind of input a source holds, and in which columns."""

import re
from dataclasses import replace

import numpy as np

from unshortcut._errors import UnshortcutError, listing, warn
from unshortcut.data.cells import Column
from unshortcut.data.columns import free_columns, role_columns
from unshortcut.data.dataset import Kind, Schema
from unshortcut.data.dates import holds_dates
from unshortcut.data.sources import Source
from unshortcut.data.table import Table
from unshortcut.data.table_inputs import find_input, holds_numbers, is_id_like, names_files
from unshortcut.specs import Roles

_KINDS = {
    "image": "images",
    "text": "texts",
    "table": "a table of numbers and categories",
    "array": "an array of features",
}


def input_schema(opened: Source, roles: Roles, named: str | None, like: Schema | None) -> Schema:
    """The schema, all but its classes."""
    table = opened.table
    if opened.inputs is None and opened.images is None:
        named = table.require(named, "--input") if named is not None else None
        if named in role_columns(roles) and named not in (roles.unit, roles.pair_id):
            raise UnshortcutError(f"{named!r} is --input and has another role. Give it just one.")
        if like:
            return _remembered_schema(table, roles, named, like)
        return replace(_inferred_schema(table, roles, named), columns=tuple(table.columns))
    kind: Kind = opened.inputs.kind if opened.inputs else "image"
    width = opened.inputs.values.shape[1] if opened.inputs and kind == "array" else 0
    if like and like.kind != kind:
        raise _wrong_kind(table, kind, like)
    if like and like.width != width:
        raise _wrong_width(table, width, like)
    roles = replace(roles, input=opened.supplied.input)
    return replace(like, roles=roles) if like else Schema(kind, roles, width=width)


def _inferred_schema(table: Table, roles: Roles, named: str | None) -> Schema:
    if named is not None:
        if not table.columns[named].numbers[1].any():
            raise UnshortcutError(
                f"--input names a column of image paths or of text, and {named!r} holds neither. "
                "Without --input, every column that has no role is an input; --drop leaves one out."
            )
        kind: Kind = "image" if names_files(table.columns[named], table.folder) else "text"
        return Schema(kind, replace(roles, input=named))
    free = free_columns(table, roles)
    kind, named = find_input(table, free)
    if named is None:
        return _feature_schema(table, roles, free)
    unused = [name for name in free if name != named]
    rest = f", and not {listing(unused)}" if unused else ""
    table.notes.append(f"Took {named!r} ({_KINDS[kind]}) as the only input{rest}.")
    if kind == "text" and sum(holds_numbers(table.columns[name]) for name in unused) > 3:
        warn(
            f"Only the text in {named!r} is an input. Pass --input {named} to confirm that, or "
            f"--drop {named} to use the other {len(unused):,} columns instead."
        )
    return Schema(kind, replace(roles, input=named))


def _feature_schema(table: Table, roles: Roles, free: list[str]) -> Schema:
    columns = table.columns
    empty = [name for name in free if _is_empty(columns[name])]
    index = [name for name in free if _is_unnamed_index(name, columns[name])]
    ids = [name for name in free if name not in index and is_id_like(name, columns[name])]
    text_ids = [name for name in ids if not holds_numbers(columns[name])]
    for why, names in (("empty columns", empty), ("an unnamed index", index)):
        if names:
            table.notes.append(f"Left out {why}: {listing(names)}.")
    if text_ids:
        warn(
            f"Left out {listing(map(repr, text_ids))}: like an id, it differs in nearly every row. "
            "Pass --drop to confirm that, or --input if it is the text to classify."
        )
    if number_ids := [name for name in ids if name not in text_ids]:
        warn(
            f"{listing(map(repr, number_ids))} looks like an id or a row number, but is an input, "
            "so the model may learn the order of the file. Leave it out with --drop."
        )
    kept = [name for name in free if name not in {*empty, *index, *text_ids}]
    if not kept:
        raise table.error(
            f"has no input columns: {listing(columns)} all have a role, or are empty or ids.",
            "Add columns to learn from, or name one of image paths or text with --input.",
        )
    numeric = {name for name in kept if holds_numbers(columns[name]) or holds_dates(columns[name])}
    return Schema("table", roles, (), tuple(sorted(numeric)), tuple(sorted(set(kept) - numeric)))


def _is_empty(column: Column) -> bool:
    values, unreadable = column.numbers
    return bool(np.isnan(values).all()) and not unreadable.any() and len(column.distinct[1]) == 1


def _is_unnamed_index(name: str, column: Column) -> bool:
    if not re.fullmatch(r"Unnamed: \d+", name) or np.nansum(np.abs(np.modf(column.numbers[0])[0])):
        return False
    return name == "Unnamed: 0" or len(column.distinct[1]) == len(column.cells)


def _remembered_schema(table: Table, roles: Roles, named: str | None, like: Schema) -> Schema:
    free = free_columns(table, roles)
    if like.kind == "table":
        if not {*like.numeric, *like.categorical} & {*table.columns}:
            kind = find_input(table, free)[0]
            if kind != "table":
                raise _wrong_kind(table, kind, like)
        return replace(like, roles=roles)
    if like.kind == "array":
        if not all(holds_numbers(table.columns[name]) for name in free):
            raise _wrong_kind(table, find_input(table, free)[0], like)
        if len(free) != like.width:
            raise _wrong_width(table, len(free), like)
        table.notes.append("Matched the table's columns to the model's features by position.")
        return replace(like, roles=roles)
    if named is None and like.roles.input in table.columns:
        named = like.roles.input
    if named is None:
        kind, named = find_input(table, free)
        if (
            kind == "table"
            and like.kind == "text"
            and len(free) == 1
            and table.columns[free[0]].numbers[1].any()
        ):
            kind, named = "text", free[0]
        if kind != like.kind:
            raise _wrong_kind(table, kind, like)
        if table.header_is_doubtful:
            raise table.error(f"has no column {like.roles.input!r}.", "")
        table.notes.append(f"Took {named!r} as the input.")
    return replace(like, roles=replace(roles, input=named))


def _wrong_kind(table: Table, kind: Kind, like: Schema) -> UnshortcutError:
    fix = "Give it the same kind of data"
    if like.kind in ("image", "text") and table.columns and kind != "array":
        fix += ", or name the column with --input"
    return table.error(f"holds {_KINDS[kind]}, but the model reads {_KINDS[like.kind]}.", f"{fix}.")


def _wrong_width(table: Table, width: int, like: Schema) -> UnshortcutError:
    return table.error(
        f"has {width:,} features a row, but the model's data has {like.width:,}.",
        "Make both with the same encoder.",
    )
