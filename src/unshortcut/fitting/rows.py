"""The rows of a fit: reading them, leaving out what must not be an input, and encoding them."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unshortcut.core.dataset import TEST, TRAIN, Dataset, Schema
from unshortcut.core.recipe import Recipe
from unshortcut.data.checks import warn_of_leaks
from unshortcut.data.reading import read_dataset
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.registry import make_encoder
from unshortcut.encoders.rows import EncodedRows, as_problem
from unshortcut.encoders.spectra import keep_range
from unshortcut.fitting.sampling import draw_rows, is_drawn
from unshortcut.hints.attributes.registry import add_attributes, make_rule
from unshortcut.hints.attributes.rule import Resources
from unshortcut.hints.attributes.shows import Shows
from unshortcut.methods.notes import check_labels
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.files import check_outputs


def protect_inputs(outputs: object, *inputs: Any) -> None:
    """Check the outputs against a command's inputs: paths, a recipe, or data that has been read."""
    check_outputs(outputs, [_files_of(source) for source in inputs])


def read_training_data(data: Any, recipe: Recipe, *, like: Schema | None = None) -> Dataset:
    """The data with a split for every row: training, unless the file says.

    Attributes that are rules wait for `with_attributes`, so that none learns from a holdout.
    """
    roles, pairing = recipe.roles, recipe.pairing
    if pairing.pairs is None:
        roles = replace(roles, pair_id=pairing.pair_id)
    dataset = read_dataset(data, roles, like=like, mask=pairing.mask)
    # A column that only joins two tables of pairs is no input, if the data has it too.
    if like is None and pairing.pair_id in dataset.schema.table_columns:
        roles = replace(roles, drop=(*roles.drop, str(pairing.pair_id)))
        dataset = read_dataset(data, roles, mask=pairing.mask)
    if dataset.split is None:
        dataset = replace(dataset, split=np.full(len(dataset), TRAIN))
    elif not (dataset.labelled & dataset.within(TRAIN)).any():
        raise UnshortcutError(
            "The split leaves no labelled training rows. Mark some rows as train (or 0), or leave "
            "the split out."
        )
    for name in set(dataset.schema.roles.attribute) - set(dataset.attributes):
        make_rule(name)  # a misspelt one is refused before the long work
    return keep_range(dataset, recipe.features) if like is None else dataset


def without_leaks(dataset: Dataset) -> Dataset:
    """Without the input columns that are the label again, of which it warns."""
    return dataset.without_inputs(warn_of_leaks(dataset))


def without_subject(dataset: Dataset) -> Dataset:
    """A column that was found to name the subject is no input."""
    return dataset.without_inputs([*filter(None, [dataset.schema.roles.unit])])


def resources_of(recipe: Recipe) -> Resources:
    return Resources(recipe.features, recipe.hardware, recipe.roles.encoding)


def with_attributes(dataset: Dataset, recipe: Recipe) -> Dataset:
    """With the attributes that are rules computed, and as a sample if `max_rows` asks for one.

    An attribute that a network guesses comes after the draw, or every image would be encoded.
    """
    names, resources = dataset.schema.roles.attribute, resources_of(recipe)
    if recipe.testing.max_rows is None:
        return add_attributes(dataset, resources)
    guessed = [n for n in names if n not in dataset.attributes and isinstance(make_rule(n), Shows)]
    known = dataset.with_roles(attribute=tuple(name for name in names if name not in guessed))
    dataset = draw_rows(add_attributes(known, resources), recipe).with_roles(attribute=names)
    if not guessed:
        return dataset
    used = is_drawn(dataset) | (dataset.within(TEST) & (recipe.testing.holdout is not None))
    found = add_attributes(dataset.take(used), resources)
    attributes = {
        n: dataset.attributes.get(n, np.full(len(dataset), None)) for n in map(str, names)
    }
    for name in guessed:
        attributes[name][used] = found.attributes[name]
    return replace(dataset, schema=found.schema, attributes=attributes)


def as_told(dataset: Dataset, recipe: Recipe) -> Dataset:
    """Without the attributes, if the recipe hides them."""
    if not (recipe.no_attribute and dataset.attributes):
        return dataset
    hidden = f"The attribute {', '.join(dataset.attributes)} is hidden from the fit."
    return replace(dataset, attributes={}, notes=(*dataset.notes, hidden))


def check_two_classes(dataset: Dataset) -> None:
    """Refuse a classification with one class to learn, before any encoding."""
    trains = dataset.labelled & dataset.within(TRAIN)
    if dataset.schema.classes and len(np.unique(dataset.y[trains])) == 1:
        check_labels(as_problem(dataset.take(trains)))


def open_network(dataset: Dataset, recipe: Recipe) -> Encoder | None:
    """The encoder of images or texts. That of a table is fitted later, to its training rows."""
    if recipe.learning.finetune:
        from unshortcut.deep.training import starting_encoder

        return starting_encoder(dataset, recipe)
    if dataset.inputs.is_tabular:
        return None
    return make_encoder(dataset.inputs, dataset.schema, recipe.features, recipe.hardware)


def head_scale(dataset: Dataset, recipe: Recipe) -> str:
    """How a head scales the features. A table's encoder has already dealt with their units."""
    return "global" if dataset.schema.table_columns else recipe.features.scale


def encode_rows(dataset: Dataset, recipe: Recipe, encoder: Encoder | None = None) -> EncodedRows:
    """What a method may see. Test rows are dropped here, before anything is learnt.

    `encoder` is one that is ready, in place of the one that the recipe describes.
    """
    rows = dataset.take(dataset.labelled & ~dataset.within(TEST))
    if encoder is None:
        trains, features = rows.take(rows.within(TRAIN)), recipe.features
        encoder = make_encoder(trains.inputs, rows.schema, features, recipe.hardware, trains.unit)
    if recipe.learning.finetune and not encoder.is_pretrained:  # its features mean nothing yet
        return EncodedRows(rows, encoder, as_problem(rows, seed=recipe.seed))
    return EncodedRows.of(rows, encoder, recipe.seed, head_scale(rows, recipe))


def _files_of(source: Any) -> Any:
    if isinstance(source, Recipe):
        pairing, encoder = source.pairing, source.features.encoder
        is_folder = isinstance(encoder, str | Path) and Path(encoder).is_dir()
        weights = list(Path(str(encoder)).rglob("*")) if is_folder else []
        return [pairing.pairs, pairing.swap, pairing.like, weights]
    if isinstance(source, Dataset):
        named = [name.partition(":")[2].strip() for name in source.schema.rules]  # mentions:FILE
        return [*source.inputs.files(), *filter(os.path.isfile, named)]
    return source
