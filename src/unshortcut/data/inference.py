"""What kind of input a source holds, and in which columns."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from unshortcut.core.dataset import Schema
from unshortcut.core.inputs import ArrayInputs, Kind, TableInputs, TextInputs
from unshortcut.core.recipe import Roles
from unshortcut.data.cells import Column, is_missing
from unshortcut.data.column_formats import holds_dates, holds_numbers, matrix_format
from unshortcut.data.decoding import IMAGE_SUFFIXES
from unshortcut.data.dicom import is_dicom_file
from unshortcut.data.features import feature_schema
from unshortcut.data.ids import is_id_like
from unshortcut.data.image_columns import ImageRoot, root_hint
from unshortcut.data.images import ImageInputs, image_paths
from unshortcut.data.plain_columns import plain_blocks
from unshortcut.data.roles import free_columns, role_columns
from unshortcut.data.table import Source, Table
from unshortcut.utils.errors import UnshortcutError, listing, warn

FEATURES = "X"  # the key of an array's format
KINDS = {each.kind: each for each in (ImageInputs, TextInputs, TableInputs, ArrayInputs)}
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|\S+")  # some scripts have no spaces
_SAMPLE_VALUES = 500


def input_schema(
    opened: Source, roles: Roles, given: tuple[str, ...], like: Schema | None
) -> Schema:
    """The schema, all but its classes."""
    table = opened.table
    if opened.inputs is None and opened.images is None:
        if len(given) == 1 and not table.find(given[0]) and (parts := table.parts(given[0])):
            schema = like or feature_schema(table, roles, parts)  # a column of vectors
            return replace(schema, roles=roles, columns=schema.columns or tuple(table.columns))
        named = tuple(dict.fromkeys(table.require(name, "--input") for name in given))
        if taken := set(named) & set(role_columns(roles)) - {roles.unit, roles.pair_id}:
            raise UnshortcutError(
                f"{min(taken)!r} is --input and has another role. Give it just one."
            )
        if like:
            return _remembered_schema(table, roles, named, like)
        schema = _named_schema(table, roles, named) if named else _inferred_schema(table, roles)
        return replace(schema, columns=tuple(table.columns))
    kind: Kind = opened.inputs.kind if opened.inputs else "image"
    width = opened.inputs.values.shape[1] if opened.inputs and kind == "array" else 0
    if like and like.kind != kind:
        raise _wrong_kind(table, kind, like)
    if like and like.width != width:
        raise _wrong_width(table, width, like)
    if like and len(like.input_columns) == 2:
        raise table.error(
            f"has one text a row, but the model reads two: {listing(like.input_columns)}.",
            "Give a table with both, or a list of (first, second) tuples.",
        )
    roles = replace(roles, input=opened.supplied.input)
    if like:
        return replace(like, roles=roles)
    formats = {FEATURES: matrix_format(opened.inputs.values)} if opened.inputs and width else {}
    return Schema(kind, roles, width=width, columns=opened.feature_names, formats=formats)


def feature_columns(table: Table, schema: Schema) -> list[str]:
    """The columns that hold an array's features: by name if it had names, or else by position."""
    has_names = schema.columns and set(schema.columns) <= set(table.columns)
    return list(schema.columns) if has_names else free_columns(table, schema.roles)


def holds_paths(column: Column) -> bool:
    texts = _sample(column)
    have_suffix = 2 * sum(text.lower().endswith(IMAGE_SUFFIXES) for text in texts) > len(texts)
    return have_suffix or column.images is not None


def names_files(column: Column, folder: Path) -> bool:
    """Like `holds_paths`, for a column known to be the input: a file needs no suffix then."""
    paths = _first_paths(column, folder)
    return holds_paths(column) or (bool(paths) and all(map(os.path.isfile, paths)))


def _first_paths(column: Column, folder: Path) -> list[str]:
    texts = [text for text in _sample(column)[:5] if "://" not in text]
    return [path or "" for path in image_paths(texts, folder)]


def mean_words(column: Column) -> float:
    texts = _sample(column)
    words = sum(len(_WORD.findall(text)) for text in texts if any(map(str.isalpha, text)))
    return words / max(1, len(texts))


def _named_schema(table: Table, roles: Roles, named: tuple[str, ...]) -> Schema:
    images = [name for name in named if names_files(table.columns[name], table.folder)]
    if roles.root and len(named) == 1:
        images = list(named)
    for name in set(named).difference(images):
        if hint := root_hint(table, name):
            raise UnshortcutError(
                f"{table.source}: --input holds no paths that lead anywhere.{hint}"
            )
        if not table.columns[name].numbers[1].any():
            raise UnshortcutError(
                f"--input names a column of image paths or of text, and {name!r} holds neither. "
                "Without --input, every column that has no role is an input; --drop leaves one out."
            )
        if mean_words(table.columns[name]) < 1.1 and _holds_ids(name, table.columns[name]):
            warn(f"{name!r} holds ids, which are read as text. If they name images, pass --root.")
    if images and len(named) > 1:
        raise UnshortcutError(
            f"Two --input columns must both hold text, but {images[0]!r} holds images. Give one "
            "column of images; two that must get the same answer are --pairs."
        )
    return Schema("image" if images else "text", replace(roles, input=named))


def _inferred_schema(table: Table, roles: Roles) -> Schema:
    free = free_columns(table, roles)
    undeclared = [name for name in free if name not in roles.categorical]
    kind, named = _find_input(table, undeclared, roles)
    if named is None:
        return feature_schema(table, roles, free)
    unused = [name for name in free if name != named]
    rest = f", and not {listing(unused)}" if unused else ""
    table.notes.append(f"Took {named!r} ({KINDS[kind].noun}) as the only input{rest}.")
    if kind == "text" and sum(holds_numbers(table.columns[name]) for name in unused) > 3:
        warn(
            f"Only the text in {named!r} is an input. Pass --input {named} to confirm that, or "
            f"--drop {named} to use the other {len(unused):,} columns instead."
        )
    return Schema(kind, replace(roles, input=named))


def _remembered_schema(table: Table, roles: Roles, given: tuple[str, ...], like: Schema) -> Schema:
    free = free_columns(table, roles)
    if like.table_columns:
        if not {*like.input_columns} & {*table.columns}:
            kind = _find_input(table, free)[0]
            if kind != "table":
                raise _wrong_kind(table, kind, like)
        return replace(like, roles=roles)
    if like.width:
        free = feature_columns(table, replace(like, roles=roles))
        if not all(holds_numbers(table.columns[name]) for name in free):
            raise _wrong_kind(table, _find_input(table, free)[0], like)
        if len(free) != like.width:
            raise _wrong_width(table, len(free), like)
        if free != list(like.columns):
            table.notes.append("Matched the table's columns to the model's features by position.")
        return replace(like, roles=roles)
    if not given and set(like.input_columns) <= set(table.columns):
        given = like.input_columns
    if len(like.input_columns) == 2 != len(given) or len(given) == 2 != len(like.input_columns):
        count = "two texts" if len(given) < 2 else "one input"
        raise table.error(
            f"does not match the model, which reads {count} a row: {listing(like.input_columns)}.",
            "Give each column that name, or name it with --input.",
        )
    if not given:
        kind, named = _find_input(table, free, roles if like.kind == "image" else Roles())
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
        given = (str(named),)
    return replace(like, roles=replace(roles, input=given))


def _wrong_kind(table: Table, kind: Kind, like: Schema) -> UnshortcutError:
    fix = "Give it the same kind of data"
    if not KINDS[like.kind].is_tabular and table.columns and kind != "array":
        fix += ", or name the column with --input" + " and the images' --root" * (
            like.kind == "image"
        )
    return table.error(
        f"holds {KINDS[kind].noun}, but the model reads {KINDS[like.kind].noun}.", f"{fix}."
    )


def _wrong_width(table: Table, width: int, like: Schema) -> UnshortcutError:
    return table.error(
        f"has {width:,} features a row, but the model's data has {like.width:,}.",
        "Make both with the same encoder.",
    )


def _find_input(
    table: Table, free: Sequence[str], roles: Roles = Roles()
) -> tuple[Kind, str | None]:
    """The kind of input among the columns without a role, and its column if there is just one."""
    kind: Kind = "image"
    numeric = {name for block in plain_blocks(table, free) for name in block.names}
    columns = {name: table.columns[name] for name in free if name not in numeric}
    found = (
        [name for name in columns if columns[name].images is not None]
        or [name for name in columns if holds_paths(columns[name])]
        or [n for n in columns if any(map(is_dicom_file, _first_paths(columns[n], table.folder)))]
    )
    if roles.root and not found:  # a patient's id may name the image too
        named = [*free, *{roles.unit}.intersection(table.columns)]
        found = [ImageRoot(roles.root).input_column(table, [*map(str, named)])]
    if not found:
        kind, found = "text", [name for name in columns if _holds_prose(columns[name])]
        found = found or _short_texts(table, free, columns)
    if len(found) > 1:
        raise table.error(
            f"has several columns of {'image paths' if kind == 'image' else 'text'}: "
            f"{listing(found)}.",
            f"Choose one with --input{' (or two, for pairs of texts)' * (kind == 'text')}, or "
            "leave some out with --drop.",
        )
    return (kind, found[0]) if found else ("table", None)


def _short_texts(table: Table, free: Sequence[str], worded: Mapping[str, Column]) -> list[str]:
    """The one column of phrases or of single words, if there is nothing else to learn from."""

    def is_id(name: str) -> bool:
        return is_id_like(name, table.columns[name])

    phrases = [n for n, column in worded.items() if mean_words(column) >= 2]
    phrases = [name for name in phrases if not holds_dates(worded[name])]
    if len(phrases) == 1 and all(is_id(name) for name in free if name != phrases[0]):
        return phrases if is_id(phrases[0]) or mean_words(worded[phrases[0]]) >= 3 else []
    if len(free) == 1 and is_id(free[0]):  # single words, unless their digits show ids
        words = _sample(table.columns[free[0]])
        return list(free) if 2 * sum(map(str.isalpha, words)) > len(words) else []
    return []


def _holds_ids(name: str, column: Column) -> bool:
    """Whether the texts are codes with digits, and not single words."""
    texts = _sample(column)
    has_digits = 2 * sum(bool(re.search(r"\d", text)) for text in texts) > len(texts)
    return has_digits and is_id_like(name, column)


def _holds_prose(column: Column) -> bool:
    if mean_words(column) < 5:
        return False
    rows = len(column.cells)
    is_varied = len(column.distinct[1]) > min(20, rows / 2)
    return is_varied and column.cells.null_count <= rows / 2


def _sample(column: Column) -> list[str]:
    """Distinct texts, chosen without regard to the order of the rows."""
    if not column.is_text or not column.numbers[1].any():
        return []
    texts = sorted(text for text in column.distinct[1] if not is_missing(text))
    return texts[:: 1 + len(texts) // _SAMPLE_VALUES]
