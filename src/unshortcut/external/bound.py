"""Another model, set to answer for the rows and classes of one data set."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from unshortcut._errors import UnshortcutError, listing
from unshortcut._hashing import mix
from unshortcut.data import Dataset, Inputs, Roles, match_labels, open_image
from unshortcut.external.base import ExternalModel, Layer, NoLastLayer
from unshortcut.external.classes import ClassOrder, given_classes, mapped_labels, order_classes
from unshortcut.external.columns import (
    Cells,
    find_columns,
    likely_columns,
    original_table,
    with_inputs,
)
from unshortcut.external.encoder import Asker, ExternalEncoder
from unshortcut.external.pixels import Pixels
from unshortcut.external.spec import ExternalSpec, listed
from unshortcut.tasks.scoring import Answers, log_odds
from unshortcut.units import in_turns

_TRIAL_ROWS, _SAMPLE_ROWS = 4, 64
ROUNDING = 0.02  # of the largest output: room for weights in half precision
_TINY = 1e-12
_KINDS = {"image": "images", "text": "texts", "table": "a table", "array": "an array"}


@dataclass(frozen=True)
class Scorer:
    """Reads whatever a model returns as one logit for each of its classes."""

    asker: Asker
    trial: Inputs
    form: str = "logits"  # or "probabilities", or "labels"
    labels: Sequence[Any] = ()  # those that it may return

    @cached_property
    def layer(self) -> Layer | NoLastLayer:
        """Its last linear layer, once that is seen to give its outputs, or else why it has none."""
        asker, model, batch = self.asker, self.asker.model, self.asker.batch(self.trial)
        try:
            with asker.explained():
                layer = model.last_layer(batch)
        except NoLastLayer as reason:
            return reason
        features, outputs = asker.ask(model.features, batch), asker.ask(model.outputs, batch)
        if features.shape[1] != len(layer.weights) or layer.gap(features, outputs) > ROUNDING:
            return NoLastLayer("more than a softmax or a sigmoid follows its last linear layer")
        return layer

    @property
    def encoder(self) -> ExternalEncoder | None:
        """For a network, the cached part of the way to its logits."""
        if not self.asker.model.is_network:
            return None
        return ExternalEncoder(
            self.asker, "features" if isinstance(self.layer, Layer) else "outputs"
        )

    def outputs(self, inputs: Inputs) -> np.ndarray:
        if self.encoder is None:
            return self.asker.in_batches(self.asker.model.outputs, inputs)
        return self.from_encoded(self.encoder.encode(inputs))

    def from_encoded(self, encoded: np.ndarray) -> np.ndarray:
        return self.layer.logits(encoded) if isinstance(self.layer, Layer) else encoded

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        if self.form == "labels":
            return 1.0 * (self._indices(outputs.ravel())[:, None] == np.arange(len(self.labels)))
        outputs = outputs.reshape(len(outputs), -1).astype(float)
        if np.isnan(outputs).any():
            raise _missing_answer()
        is_one = outputs.shape[1] == 1
        if self.form == "probabilities":
            outputs = (logit if is_one else np.log)(outputs.clip(_TINY, 1 - _TINY))
        outputs = outputs.clip(-1 / _TINY, 1 / _TINY)
        return np.c_[np.full(len(outputs), -_TINY), outputs] if is_one else outputs

    def _indices(self, labels: np.ndarray) -> np.ndarray:
        if ((found := match_labels(labels, self.labels)) < 0).any():
            raise _missing_answer()
        return found


@dataclass(frozen=True)
class BoundModel:
    scorer: Scorer
    order: ClassOrder
    dataset: Dataset  # with the columns that the model reads as its inputs
    notes: tuple[str, ...]  # what was assumed
    classes_were_given: bool
    doubt: str = ""  # why it may be read wrongly

    @property
    def model(self) -> ExternalModel:
        return self.scorer.asker.model

    def scores(self, inputs: Inputs) -> np.ndarray:
        """A logit for each of `order.classes`."""
        return self.from_outputs(self.scorer.outputs(inputs))

    def from_outputs(self, outputs: np.ndarray) -> np.ndarray:
        return self.scorer.logits(outputs)[:, self.order.outputs]

    def with_every_class(self) -> Dataset:
        """The data with the model's other classes too, so that answering one is a mistake."""
        return replace(
            self.dataset, schema=replace(self.dataset.schema, classes=self.order.classes)
        )

    def describe(self) -> list[str]:
        order = [] if self.scorer.form == "labels" else [self.order.describe()]
        return [" ".join([f"Your model: {self.model.name}.", *order]), *self.notes]

    def normalised_as(self, name: str) -> "BoundModel":
        model = copy.copy(self.model)
        assert isinstance(model.preprocessing, Pixels)
        model.preprocessing = replace(model.preprocessing, normalize=name)
        scorer = replace(self.scorer, asker=replace(self.scorer.asker, model=model))
        return replace(self, scorer=scorer)


def bind(
    model: ExternalModel, data: Any, dataset: Dataset, roles: Roles, spec: ExternalSpec
) -> BoundModel:
    """`dataset` is what was read from `data` with `roles`."""
    asker, dataset, notes = _asker(model, data, dataset, roles, spec)
    sample = dataset.inputs.take(sample_rows(dataset, _SAMPLE_ROWS))
    scorer = Scorer(asker, sample.take(np.arange(min(len(sample), _TRIAL_ROWS))))
    outputs, wanted = scorer.outputs(sample), mapped_labels(spec, dataset.schema.classes)
    given = given_classes(spec)
    names = given or model.classes
    has_logits = model.is_network and isinstance(scorer.layer, Layer)
    if not has_logits:
        labels = names or tuple(dict.fromkeys(wanted))
        form = _form(outputs, labels, may_be_labels=not model.is_network)
        are_indices = given and outputs.dtype.kind in "iu"
        returned = model.classes or (tuple(range(len(given))) if are_indices else labels)
        scorer = replace(scorer, form=form, labels=returned)
        names = labels if form == "labels" else names
    n_outputs = scorer.logits(outputs).shape[1]
    dataset, order = order_classes(dataset, wanted, names, n_outputs)
    return BoundModel(scorer, order, dataset, tuple(notes), bool(given))


def as_answers(scores: np.ndarray, positive: int | None) -> Answers:
    ranking = None if positive is None else log_odds(scores, positive)
    return Answers(scores.argmax(axis=1), ranking, scores)


def sample_rows(dataset: Dataset, size: int) -> np.ndarray:
    """Rows that their content picks, spread evenly over the classes."""
    order = np.argsort(mix(dataset.inputs.hashes), kind="stable")
    order = in_turns(order, dataset.y[order])
    return order[np.argsort(~dataset.labelled[order], kind="stable")][:size]


def _form(outputs: np.ndarray, labels: Sequence[Any], *, may_be_labels: bool) -> str:
    if may_be_labels and outputs.size == len(outputs):
        is_score = outputs.dtype.kind == "f" and len(labels) <= 2
        if not is_score or ({*outputs.ravel()} <= {*labels} and {*labels} != {0, 1}):
            return "labels"
    if outputs.dtype.kind not in "fiub":
        raise UnshortcutError("The model must return a label for each input, or numbers as scores.")
    return "probabilities" if ((outputs >= 0) & (outputs <= 1)).all() else "logits"


def _asker(
    model: ExternalModel, data: Any, dataset: Dataset, roles: Roles, spec: ExternalSpec
) -> tuple[Asker, Dataset, list[str]]:
    schema, headings = dataset.schema, listed(spec.columns) or model.columns
    if (
        headings
        and schema.kind == "text"
        and find_columns(headings, dataset) == [schema.roles.input]
    ):
        return Asker(model, "text", lambda texts: pd.DataFrame({headings[0]: texts})), dataset, []
    kind = "table" if headings and schema.kind == "text" else schema.kind
    if kind not in model.reads:
        raise UnshortcutError(
            f"Your model ({model.name}) takes {_KINDS[model.reads[0]]}, but the data holds "
            f"{_KINDS[kind]}. Give it such data, or name its column with --input. In Python, a "
            "function around the model may take anything."
        )
    if (spec.describes_pixels or spec.transform) and not (kind == "image" and model.preprocessing):
        raise UnshortcutError(
            "--input-size, --crop, --normalize and transform prepare images for a network. Leave "
            "them out here."
        )
    if kind == "table":
        return _table_asker(model, data, dataset, roles, headings)
    if kind == "array" and model.columns:
        frame = {"columns": list(model.columns)}
        return Asker(model, kind, lambda X: pd.DataFrame(X, **frame)), dataset, []
    if kind == "image" and isinstance(model.preprocessing, Pixels):
        some = dataset.inputs.values[sample_rows(dataset, 8)]
        model.preprocessing = model.preprocessing.sized_for([open_image(item) for item in some])
    steps = model.preprocessing if kind == "image" else None
    return Asker(model, kind), dataset, [steps.describe()] if steps else []


def _table_asker(
    model: ExternalModel, data: Any, dataset: Dataset, roles: Roles, headings: Sequence[Any]
) -> tuple[Asker, Dataset, list[str]]:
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
        asker = Asker(model, "table", Cells(read, cells, titles))
        try:
            asker.in_batches(model.outputs, rows.inputs.take(sample_rows(rows, _TRIAL_ROWS)))
        except UnshortcutError as error:
            errors.append(error)
            continue
        note = f"It is given the columns {listing(names, 15)}."
        return asker, rows, [note + " That is assumed: change it with --columns." * (not headings)]
    raise errors[0]


def _missing_answer() -> UnshortcutError:
    return UnshortcutError("The model returned a missing value. It must answer for every input.")
