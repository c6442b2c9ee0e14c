"""The model that `fit` returns and a model file holds."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from unshortcut.core.dataset import Dataset, Schema, schema_from_json, schema_to_json
from unshortcut.core.recipe import Hardware, Roles
from unshortcut.core.tasks.scoring import Decision, Threshold
from unshortcut.data.reading import read_dataset
from unshortcut.encoders.base import Encoder, EncoderState
from unshortcut.encoders.registry import restore_encoder
from unshortcut.heads.registry import restore_head
from unshortcut.leakage.seen_rows import RowRecord
from unshortcut.models.domain import ApplicabilityDomain
from unshortcut.models.file import (
    Arrays,
    Card,
    damaged,
    prefixed,
    read_model_file,
    under,
    write_model_file,
)
from unshortcut.models.intervals import HalfWidths
from unshortcut.models.predictor import Predictor
from unshortcut.utils.errors import UnshortcutError, printable, warn
from unshortcut.utils.files import PathLike
from unshortcut.utils.messages import say

_FORMAT_1_CARD = ("method", "task", "classes", "balanced", "settings", "rows", "notes", "warnings")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An encoder and a head, with the plain model beside them. `fit` and `load` return one.

    Data is anything that `fit` reads, or a list of image paths, Pillow images or texts.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of `predict_proba`'s columns. Empty for regression.
    card : dict
        The method, its settings and diagnostics, the rows that it saw, and its warnings.
    """

    schema: Schema
    robust: Predictor
    plain: Predictor
    record: RowRecord
    card: dict[str, Any]
    domain: ApplicabilityDomain | None = None  # of the training rows, in the model's own features
    margins: HalfWidths | None = None  # of a regression's intervals

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self.schema.classes or self.schema.label_names)

    def predict(self, data: Any) -> np.ndarray:
        """A class for each row.

        For regression, a value, or one for each target. For multilabel, 1 or 0 for each label.
        """
        return self.robust.task.values(self.robust.decide(self._scores(data)))

    def predict_proba(self, data: Any) -> np.ndarray:
        """A probability for each row and class, at the class rates of the training rows.

        After a hint, `predict` counts classes equally, and so may give a less likely class. An
        older model whose `card["balanced"]` is true assumes equal rates here too.
        """
        return self.robust.task.probabilities(self._scores(data))

    def save(self, path: PathLike) -> None:
        """Write one safetensors file. An earlier file stays intact until this one is whole."""
        card = {**self.card, "schema": schema_to_json(self.schema)}
        arrays = self.record.arrays()
        arrays |= {} if self.domain is None else prefixed("extent", asdict(self.domain))
        if self.margins is not None:
            arrays["margins"], card["value_margins"] = self.margins.widest, self.margins.by_value
        states = {
            "encoder": self.robust.encoder.state(),
            "head": _head_state(self.robust),
            "plain_head": _head_state(self.plain),
        }
        if self.plain.encoder is not self.robust.encoder:
            states["plain_encoder"] = self.plain.encoder.state()
        for name, (config, own_arrays) in states.items():
            card[name] = config
            arrays |= prefixed(name, own_arrays)
        write_model_file(path, card, arrays)

    def _scores(self, data: Any) -> np.ndarray:
        dataset = read_like_model(self, data, other_columns=False)
        say(*dataset.notes)
        return checked_scores(self, dataset)[0]

    def __str__(self) -> str:
        return printable("\n".join([f"Method: {describe_method(self.card)}", *self.card["notes"]]))

    def __repr__(self) -> str:
        return f"<unshortcut model: {self.card['method']} on {self.robust.encoder.describe()}>"


def load(path: PathLike, *, encoder: str | Callable | None = None, device: str = "auto") -> Model:
    """Open a model that `Model.save` or `unshortcut fit` wrote.

    Parameters
    ----------
    encoder : str or callable, optional
        The function that the model was fitted with, or the folder to which its encoder has moved.
    device : str, default="auto"
        "cpu", "cuda" or "mps".
    """
    return open_model(path, encoder=encoder, hardware=Hardware(device))


def open_model(
    source: Model | PathLike,
    *,
    encoder: str | Callable | None = None,
    hardware: Hardware = Hardware(),
) -> Model:
    """A model or its file, with `encoder` and `hardware` applied to a copy."""
    if not isinstance(source, Model | str | os.PathLike):
        raise UnshortcutError(
            "The model must come from unshortcut.fit or be a model file, not a "
            f"{type(source).__name__}."
        )
    model = source if isinstance(source, Model) else _read(Path(source))
    if encoder is not None:
        try:
            model = _with_encoders(model, lambda own: own.with_source(encoder))
        except UnshortcutError as error:
            if not isinstance(source, Model):
                raise
            warn(f"The model keeps the encoder that it has, and yours is not used. {error}")
    if hardware == Hardware():
        return model
    if not model.robust.encoder.uses_hardware and hardware != Hardware("cpu"):
        warn(
            "--device and --ray have no effect on this model's encoder "
            f"({model.robust.encoder.describe()}). They apply to pretrained and fine-tuned "
            "networks."
        )
    return _with_encoders(model, lambda each: each.on(hardware))


def read_like_model(
    model: Model,
    data: Any,
    roles: Roles = Roles(),
    *,
    need_labels: bool = False,
    other_columns: bool = True,
) -> Dataset:
    """Read new rows as the training rows were read, and warn of what the model cannot use."""
    dataset = read_dataset(
        data, roles, like=model.schema, need_labels=need_labels, other_columns=other_columns
    )
    for message in model.robust.encoder.input_warnings(dataset.inputs):
        warn(message)
    return dataset


def checked_scores(model: Model, dataset: Dataset) -> tuple[np.ndarray, np.ndarray | None]:
    """The model's scores, and a mask of the rows far from its training data, of which it warns."""
    features = model.robust.encoder.encode(dataset.inputs)
    outside = None if model.domain is None else model.domain.check(features, dataset.names)
    return model.robust.head.scores(features), outside


def describe_method(card: Card) -> str:
    def short(value: Any) -> str:
        if isinstance(value, list):
            return "/".join(map(short, value))
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    settings = ", ".join(f"{name}={short(value)}" for name, value in card["settings"].items())
    return f"{card['method']} ({settings})"


def _with_encoders(model: Model, change: Callable[[Encoder], Encoder]) -> Model:
    """An encoder that the model shares with its plain model stays shared."""
    encoder, shared = change(model.robust.encoder), model.plain.encoder is model.robust.encoder
    plain = replace(model.plain, encoder=encoder if shared else change(model.plain.encoder))
    return replace(model, robust=replace(model.robust, encoder=encoder), plain=plain)


def _head_state(predictor: Predictor) -> tuple[Card, Arrays]:
    (config, arrays), threshold = predictor.head.state(), predictor.decision.threshold
    decision = {"threshold": threshold and asdict(threshold)} | predictor.decision.metadata()
    return config | decision, arrays


def _read(path: Path) -> Model:
    card, arrays = read_model_file(path)
    try:
        model = _restore(card, arrays)
        if card["format_version"] == 1:
            _check_format_1(model)
        return _with_fair_baseline(model) if card["format_version"] < 3 else model
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        # Format 1 has no checksum over its card. A later one is whole, so it is from a later
        # release, and an UnshortcutError then says so.
        if card["format_version"] > 1 and isinstance(error, UnshortcutError):
            raise
        raise damaged(path, f"its card cannot be read: {error!r}") from error


def _restore(card: Card, arrays: Arrays) -> Model:
    def encoder_named(name: str) -> Encoder:
        return restore_encoder(EncoderState(card.pop(name), under(name, arrays)))

    def predictor(name: str, encoder: Encoder) -> Predictor:
        config = card.pop(name)
        threshold, offsets = config.pop("threshold"), config.pop("offsets", None)
        decision = Decision(offsets and np.array(offsets), threshold and Threshold(**threshold))
        return Predictor(encoder, restore_head(config, under(name, arrays)), schema.task, decision)

    schema, encoder = schema_from_json(card.pop("schema")), encoder_named("encoder")
    has_two = "plain_encoder" in card or under("plain_encoder", arrays)
    domain, margins = under("extent", arrays), arrays.get("margins")
    return Model(
        schema,
        predictor("head", encoder),
        predictor("plain_head", encoder_named("plain_encoder") if has_two else encoder),
        RowRecord.from_arrays(arrays, card["rows"]["trained_on"]),
        card,
        ApplicabilityDomain(**domain) if domain else None,
        None if margins is None else HalfWidths(margins, card.pop("value_margins", {})),
    )


def _with_fair_baseline(model: Model) -> Model:
    """Before format 3, the plain model kept the real class rates beside a balanced model."""
    card, plain = model.card, model.plain
    has_own_goal = (card.get("threshold") or "").startswith(("sensitivity", "specificity"))
    if not card["balanced"] or not card.get("class_shares") or has_own_goal:
        return model
    names = model.schema.label_names or map(str, model.schema.classes)
    shares = np.array([card["class_shares"][name] for name in names])
    shares = np.where((shares > 0) & (shares < 1), shares, 0.5)  # these were never learnt
    odds = shares / (1 - shares) if model.schema.label_names else shares
    return replace(model, plain=replace(plain, head=plain.head.shifted(-np.log(odds))))


def _check_format_1(model: Model) -> None:
    """A format 1 card has no checksum, so check it against the schema and the encoder."""
    card, schema = model.card, model.schema
    if missing := [key for key in _FORMAT_1_CARD if key not in card]:
        raise KeyError(missing[0])
    if tuple(card["classes"]) != schema.classes or card["task"] != schema.task.name:
        raise ValueError("it disagrees with itself about the labels")
    if set(model.robust.encoder.column_spans) != set(schema.table_columns):
        raise ValueError("it disagrees with itself about the columns")
