"""From a user's files to a `Problem`: the steps that fit, compare and audit share."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut._files import check_outputs
from unshortcut.attributes import Resources, add_attributes, make_rule
from unshortcut.attributes.shows import Shows
from unshortcut.data import Dataset, Schema, read_dataset
from unshortcut.data.bit_depth import source_of
from unshortcut.data.checks import unwanted_leaks
from unshortcut.data.dataset import TEST, TRAIN
from unshortcut.data.table_inputs import without_inputs
from unshortcut.encoders import make_encoder
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.spectra import keep_range
from unshortcut.fitting.sampling import Sampler, is_drawn
from unshortcut.methods.notes import check_labels
from unshortcut.prepared import Prepared, as_problem, take, with_features, with_weak_view
from unshortcut.specs import EncoderSpec, Hardware, PairSpec, Roles


def protect_inputs(outputs: object, *inputs: Any) -> None:
    """Check the outputs against a command's inputs: paths, specs, or data that has been read."""
    check_outputs(outputs, [_files_of(source) for source in inputs])


def _files_of(source: Any) -> Any:
    if isinstance(source, PairSpec):
        return [source.pairs, source.swap, source.like]
    if isinstance(source, EncoderSpec):
        is_folder = isinstance(source.encoder, str | Path) and Path(source.encoder).is_dir()
        return list(Path(str(source.encoder)).rglob("*")) if is_folder else []
    if isinstance(source, Dataset):
        named = [name.partition(":")[2].strip() for name in source.schema.rules]  # mentions:FILE
        images = map(source_of, source.inputs.values) if source.inputs.kind == "image" else []
        return [*images, *filter(os.path.isfile, named)]
    return source


def read_training_data(
    data: Any,
    roles: Roles,
    pairing: PairSpec,
    features: EncoderSpec = EncoderSpec(),
    *,
    like: Schema | None = None,
) -> Dataset:
    """The data with a split for every row: training, unless the file says.

    Attributes that are rules wait for `with_attributes`, so that none learns from a holdout.
    """
    dataset = _with_split(_read(data, roles, pairing, like))
    for name in set(dataset.schema.roles.attribute) - set(dataset.attributes):
        make_rule(name)  # a misspelt one is refused before the long work
    return keep_range(dataset, features) if like is None else dataset


def without_leaks(dataset: Dataset) -> Dataset:
    """Without the input columns that are the label again, of which the reader has warned."""
    return without_inputs(dataset, leaks) if (leaks := unwanted_leaks(dataset)) else dataset


def without_subject(dataset: Dataset) -> Dataset:
    """A column that was found to name the subject is no input."""
    unit, schema = dataset.schema.roles.unit, dataset.schema
    is_input = schema.kind == "table" and unit in schema.input_columns
    return without_inputs(dataset, [str(unit)]) if is_input else dataset


def with_attributes(
    dataset: Dataset, resources: Resources, sampler: Sampler | None, *, scores_test_rows: bool
) -> Dataset:
    """With its rules computed, and as a sample if there is a sampler."""
    if sampler is None:
        return add_attributes(dataset, resources)
    return _sampled(dataset, sampler, resources, scores_test_rows=scores_test_rows)


def _sampled(
    dataset: Dataset, sampler: Sampler, resources: Resources, *, scores_test_rows: bool
) -> Dataset:
    """An attribute that a network guesses comes after the draw, or every image would be encoded."""
    names = dataset.schema.roles.attribute
    guessed = [n for n in names if n not in dataset.attributes and isinstance(make_rule(n), Shows)]
    known = _with_attribute_names(dataset, tuple(name for name in names if name not in guessed))
    dataset = _with_attribute_names(sampler(add_attributes(known, resources)), names)
    if not guessed:
        return dataset
    used = is_drawn(dataset) | (dataset.within(TEST) & scores_test_rows)
    found = add_attributes(take(dataset, used), resources)
    attributes = {
        n: dataset.attributes.get(n, np.full(len(dataset), None)) for n in map(str, names)
    }
    for name in guessed:
        attributes[name][used] = found.attributes[name]
    return replace(dataset, schema=found.schema, attributes=attributes)


def _with_attribute_names(dataset: Dataset, names: tuple[str, ...]) -> Dataset:
    roles = replace(dataset.schema.roles, attribute=names)
    return replace(dataset, schema=replace(dataset.schema, roles=roles))


def _read(data: Any, roles: Roles, pairing: PairSpec, like: Schema | None) -> Dataset:
    if pairing.pairs is None:
        roles = replace(roles, pair_id=pairing.pair_id)
    dataset = read_dataset(data, roles, like=like, mask=pairing.mask)
    # A column that only joins two tables of pairs is no input, if the data has it too.
    if like is None and pairing.pair_id in (*dataset.schema.numeric, *dataset.schema.categorical):
        roles = replace(roles, drop=(*roles.drop, str(pairing.pair_id)))
        dataset = read_dataset(data, roles, mask=pairing.mask)
    return dataset


def _with_split(dataset: Dataset) -> Dataset:
    if dataset.split is None:
        return replace(dataset, split=np.full(len(dataset), TRAIN))
    if not (dataset.labelled & dataset.within(TRAIN)).any():
        raise UnshortcutError(
            "The split leaves no labelled training rows. Mark some rows as train (or 0), or leave "
            "the split out."
        )
    return dataset


def hide_attributes(dataset: Dataset) -> Dataset:
    if not dataset.attributes:
        return dataset
    hidden = f"The attribute {', '.join(dataset.attributes)} is hidden from the fit."
    return replace(dataset, attributes={}, notes=(*dataset.notes, hidden))


def check_two_classes(dataset: Dataset) -> None:
    """Refuse a classification with one class to learn, before any encoding."""
    trains = dataset.labelled & dataset.within(TRAIN)
    if dataset.schema.classes and len(np.unique(dataset.y[trains])) < 2:
        check_labels(as_problem(dataset.take(trains), np.empty((trains.sum(), 0))))


def head_scale(dataset: Dataset, features: EncoderSpec) -> str:
    """How a head scales the features. A table's encoder has already dealt with their units."""
    return "global" if dataset.schema.kind == "table" else features.scale


def prepare(
    dataset: Dataset,
    features: EncoderSpec,
    hardware: Hardware,
    *,
    seed: int,
    weak_view: bool = False,
    encoder: Encoder | None = None,
) -> Prepared:
    """Encode what a method may see. Test rows are dropped here, before anything is learnt.

    `encoder` is one that is already fitted, in place of the one that `features` describes.
    """
    rows = take(dataset, dataset.labelled & ~dataset.within(TEST))
    unencoded = as_problem(rows, np.empty((len(rows), 0)), seed=seed)  # its errors come first
    trains = take(rows, rows.within(TRAIN))
    encoder = encoder or make_encoder(trains.inputs, rows.schema, features, hardware, trains.unit)
    problem = with_features(unencoded, rows, encoder)
    prepared = Prepared(rows, encoder, problem, head_scale(rows, features))
    return replace(prepared, problem=with_weak_view(prepared, hardware)) if weak_view else prepared
