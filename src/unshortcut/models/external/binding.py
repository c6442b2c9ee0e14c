"""Matching a model from elsewhere to a data set: what it reads, and what its outputs mean."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from unshortcut.core.dataset import Dataset
from unshortcut.core.flags import listed
from unshortcut.core.folds import in_turns
from unshortcut.core.inputs import ArrayInputs, Inputs, TableInputs, TextInputs
from unshortcut.core.recipe import Roles
from unshortcut.core.tasks.classification import Classification
from unshortcut.data.images import ImageInputs
from unshortcut.heads.base import LinearHead
from unshortcut.models.external.base import ExternalModel, Layer, NoLastLayer
from unshortcut.models.external.classes import (
    ClassOrder,
    given_classes,
    mapped_labels,
    order_classes,
)
from unshortcut.models.external.columns import (
    Cells,
    find_columns,
    likely_columns,
    original_table,
    with_inputs,
)
from unshortcut.models.external.encoder import ExternalEncoder
from unshortcut.models.external.estimators import FunctionModel
from unshortcut.models.external.pixels import Pixels
from unshortcut.models.external.spec import ExternalSpec
from unshortcut.models.predictor import Predictor
from unshortcut.utils.errors import UnshortcutError, listing
from unshortcut.utils.hashing import mix

_TRIAL_ROWS, _SAMPLE_ROWS = 4, 64


@dataclass(frozen=True)
class Binding:
    """The match, with what was assumed in making it."""

    encoder: ExternalEncoder
    find_layer: Callable[[], Layer | NoLastLayer]  # it looks once, and only if it is asked
    order: ClassOrder
    dataset: Dataset  # with the columns that the model reads as its inputs
    notes: tuple[str, ...]
    classes_were_given: bool
    doubt: str = ""  # why it may be read wrongly

    @property
    def model(self) -> ExternalModel:
        return self.encoder.model

    @property
    def predictor(self) -> Predictor:
        """It scores `order.classes`. Only a network is run through its last layer."""
        if self.encoder.part == "features":
            return self.repairable
        outputs = self.order.outputs
        selection = sparse.identity(len(outputs), format="csc")[:, outputs]
        identity = LinearHead(selection, np.zeros(len(outputs)))
        task = (
            Classification(self.order.classes) if self.order.classes else self.dataset.schema.task
        )
        return Predictor(self.encoder, identity, task)

    @property
    def repairable(self) -> Predictor:
        """The same model with its last linear layer as the head."""
        if not isinstance(layer := self.find_layer(), Layer):
            raise UnshortcutError(
                f"Your model ({self.model.name}) cannot be repaired, because {layer}. Make a new "
                "model with `unshortcut fit` and the same hints. Or train yours again, with the "
                "weights from `unshortcut audit --scores` or inside unshortcut.RobustClassifier."
            )
        encoder, head = replace(self.encoder, part="features"), layer.as_head(self.order.outputs)
        return Predictor(encoder, head, Classification(self.order.classes))

    def layer_for(self, repaired: Predictor) -> Layer:
        """The head of a changed `repairable`, in the form of the model's own last layer."""
        layer, head = self.find_layer(), repaired.head
        assert isinstance(layer, Layer) and isinstance(head, LinearHead)
        return layer.holding(head, self.order.outputs)

    def with_every_class(self, rows: Dataset) -> Dataset:
        """With the model's other classes too, so that answering one of them is a mistake."""
        return replace(rows, schema=replace(rows.schema, classes=self.order.classes))

    def describe(self) -> list[str]:
        order = [] if self.encoder.part in ("labels", "targets") else [self.order.describe()]
        return [" ".join([f"Your model: {self.model.name}.", *order]), *self.notes]


def bind(
    model: ExternalModel, data: Any, dataset: Dataset, roles: Roles, spec: ExternalSpec
) -> Binding:
    """`dataset` is what was read from `data` with `roles`."""
    try:
        return _bind(model, data, dataset, roles, spec)
    except UnshortcutError:
        if model.as_function is not None:  # a torch module may prepare its inputs itself
            with suppress(UnshortcutError):
                return _bind(FunctionModel(model.as_function), data, dataset, roles, spec)
        raise


def rows_by_class(dataset: Dataset, size: int) -> np.ndarray:
    """Rows that their content picks, spread evenly over the classes."""
    order = np.argsort(mix(dataset.inputs.hashes), kind="stable")
    order = in_turns(order, dataset.schema.task.strata(dataset.y)[order])
    return order[np.argsort(~dataset.labelled[order], kind="stable")][:size]


def _bind(
    model: ExternalModel, data: Any, dataset: Dataset, roles: Roles, spec: ExternalSpec
) -> Binding:
    encoder, dataset, notes = _match_inputs(model, data, dataset, roles, spec)
    sample = dataset.inputs.take(rows_by_class(dataset, _SAMPLE_ROWS))
    if dataset.schema.roles.task == "regression":
        return _bind_regression(replace(encoder, part="targets"), sample, dataset, notes)
    find_layer, given = cache(partial(encoder.last_layer, sample)), given_classes(spec)
    names, wanted = given or model.classes, mapped_labels(spec, dataset.schema.classes)
    if model.is_network and isinstance(layer := find_layer(), Layer):
        encoder, n_outputs = replace(encoder, part="features"), max(layer.weights.shape[1], 2)
    else:
        outputs, labels = encoder.run(sample), names or tuple(dict.fromkeys(wanted))
        are_indices = given and outputs.dtype.kind in "iu"
        encoder = replace(
            encoder,
            part=_what_outputs_are(outputs, labels, may_be_labels=not model.is_network),
            labels=model.classes or (tuple(range(len(given))) if are_indices else labels),
        )
        names = labels if encoder.part == "labels" else names
        n_outputs = encoder.encode(sample.take(np.arange(min(len(sample), 2)))).shape[1]
    dataset, order = order_classes(dataset, wanted, names, n_outputs)
    return Binding(encoder, find_layer, order, dataset, tuple(notes), bool(given))


def _bind_regression(
    encoder: ExternalEncoder, sample: Inputs, dataset: Dataset, notes: list[str]
) -> Binding:
    outputs, n_targets = encoder.run(sample), dataset.y.shape[1]
    if (
        encoder.model.classes
        or outputs.dtype.kind not in "fiu"
        or outputs.size != len(sample) * n_targets
    ):
        raise UnshortcutError(
            f"For a regression, your model ({encoder.model.name}) must return a number for each "
            f"input and target, of which there are {n_targets}. For a classifier, leave out --task."
        )
    order = ClassOrder((), np.arange(n_targets), False)
    no_layer = NoLastLayer("repair takes only classifiers")
    return Binding(encoder, lambda: no_layer, order, dataset, tuple(notes), False)


def _what_outputs_are(
    outputs: np.ndarray, labels: Sequence[Any], *, may_be_labels: bool
) -> Literal["logits", "probabilities", "labels"]:
    if may_be_labels and outputs.size == len(outputs):
        is_score = outputs.dtype.kind == "f" and len(labels) <= 2
        if not is_score or ({*outputs.ravel()} <= {*labels} and {*labels} != {0, 1}):
            return "labels"
    if outputs.dtype.kind not in "fiub":
        raise UnshortcutError("The model must return a label for each input, or numbers as scores.")
    return "probabilities" if ((outputs >= 0) & (outputs <= 1)).all() else "logits"


def _match_inputs(
    model: ExternalModel, data: Any, dataset: Dataset, roles: Roles, spec: ExternalSpec
) -> tuple[ExternalEncoder, Dataset, list[str]]:
    kind, headings = type(dataset.inputs), listed(spec.columns) or model.columns
    if headings and kind is TextInputs:
        if find_columns(headings, dataset) == [dataset.schema.roles.input]:
            as_column = partial(pd.DataFrame, columns=list(headings))
            return ExternalEncoder(model, kind, as_column), dataset, []
        kind = TableInputs
    if kind not in model.reads:
        raise UnshortcutError(
            f"Your model ({model.name}) takes {model.reads[0].noun}, but the data holds "
            f"{kind.noun}. Give it such data, or name its column with --input. In Python, a "
            "function around the model may take anything."
        )
    steps = model.preprocessing if kind is ImageInputs else None
    if (spec.describes_pixels or spec.transform) and not steps:
        raise UnshortcutError(
            "--input-size, --crop, --normalize and transform prepare images for a network. Leave "
            "them out here."
        )
    if kind is TableInputs:
        return _match_columns(model, data, dataset, roles, headings)
    if isinstance(steps, Pixels):
        some = dataset.inputs.take(rows_by_class(dataset, 8))
        steps = model.preprocessing = steps.sized_for(some.batch())
    as_frame = partial(pd.DataFrame, columns=list(model.columns)) if model.columns else None
    encoder = ExternalEncoder(model, kind, as_frame if kind is ArrayInputs else None)
    return encoder, dataset, [steps.describe()] if steps else []


def _match_columns(
    model: ExternalModel, data: Any, dataset: Dataset, roles: Roles, headings: Sequence[Any]
) -> tuple[ExternalEncoder, Dataset, list[str]]:
    """A model that names no columns gets the likeliest ones that it accepts."""
    original, own_headings = original_table(data, roles)
    candidates = [find_columns(headings, dataset)] if headings else likely_columns(dataset)
    fitting = [names for names in candidates if model.width in (None, len(names))]
    if not fitting:
        raise UnshortcutError(
            f"Your model takes {model.width} columns, and not the {len(candidates[0])} here "
            f"({listing(candidates[0])}). Name those that it reads, in its order, with --columns."
        )
    errors = []
    for names in fitting:
        rows = with_inputs(dataset, names)
        read = rows.inputs.values
        cells = original.reindex(read.index)
        cells = pd.DataFrame({name: (cells if name in cells else read)[name] for name in names})
        titles = model.columns or [own_headings.get(name, name) for name in names]
        encoder = ExternalEncoder(model, TableInputs, Cells(read, cells, titles))
        try:
            encoder.run(rows.inputs.take(rows_by_class(rows, _TRIAL_ROWS)))
        except UnshortcutError as error:
            errors.append(error)
            continue
        note = f"It is given the columns {listing(names, 15)}."
        assumed = " That is assumed: change it with --columns." * (not headings)
        return encoder, rows, [note + assumed]
    raise errors[0]
