"""A fitted model that reads the same kinds of data as it was fitted on."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, printable, warn
from unshortcut._files import PathLike
from unshortcut._result import say
from unshortcut.attributes import Resources, add_attributes
from unshortcut.data import Dataset, Inputs, Schema, read_dataset, schema_from_json, schema_to_json
from unshortcut.encoders import Encoder, EncoderState, restore_encoder
from unshortcut.heads import Head, restore_head
from unshortcut.model.checks import Extent, Margins
from unshortcut.model.file import (
    Arrays,
    Card,
    damaged,
    prefixed,
    read_model_file,
    under,
    write_model_file,
)
from unshortcut.seen_rows import RowRecord
from unshortcut.specs import Hardware, Roles
from unshortcut.tasks import Task
from unshortcut.tasks.scoring import Decision, Threshold

_CARD_KEYS = ("method", "task", "classes", "balanced", "settings", "rows", "notes", "warnings")


@dataclass(frozen=True)
class Predictor:
    """The whole way from inputs to answers."""

    encoder: Encoder
    head: Head
    decision: Decision = Decision()

    def scores(self, inputs: Inputs) -> np.ndarray:
        """Logits, or for regression the predictions."""
        return self.head.scores(self.encoder.encode(inputs))

    def decide(self, scores: np.ndarray, task: Task) -> np.ndarray:
        """Scores as answers in the form of `y`."""
        return task.decide(scores, self.decision)

    def head_state(self) -> tuple[Card, Arrays]:
        """The head and its decision, as a model file keeps them."""
        (config, arrays), threshold = self.head.state(), self.decision.threshold
        decided = {"threshold": threshold and asdict(threshold)} | self.decision.metadata()
        return config | decided, arrays

    @classmethod
    def from_head_state(cls, encoder: Encoder, config: Card, arrays: Arrays) -> "Predictor":
        threshold, offsets = config.pop("threshold"), config.pop("offsets", None)
        decision = Decision(offsets and np.array(offsets), threshold and Threshold(**threshold))
        return cls(encoder, restore_head(config, arrays), decision)


@dataclass(frozen=True)
class ModelContents:
    """Everything that a model file holds."""

    schema: Schema
    robust: Predictor
    plain: Predictor
    record: RowRecord
    card: dict[str, Any]  # JSON: the account of the fit
    extent: Extent | None = None  # of the training rows, in the model's own features
    margins: Margins | None = None  # for regression

    def checked_scores(self, dataset: Dataset) -> tuple[np.ndarray, np.ndarray | None]:
        """The model's scores, and a mask of the rows far outside its extent, of which it warns."""
        features = self.robust.encoder.encode(dataset.inputs)
        outside = None if self.extent is None else self.extent.check(features, dataset.names)
        return self.robust.head.scores(features), outside

    def both_scores(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """The model's scores and the plain model's, from one encoding where they share it."""
        features = self.robust.encoder.encode(inputs)
        shared = self.plain.encoder is self.robust.encoder
        plain = self.plain.head.scores(features) if shared else self.plain.scores(inputs)
        return self.robust.head.scores(features), plain

    def read(
        self,
        data: Any,
        roles: Roles = Roles(),
        *,
        need_labels: bool = False,
        hardware: Hardware = Hardware(),
        other_columns: bool = True,
    ) -> Dataset:
        """Read new rows as the training rows were read, and warn of what the model cannot use."""
        dataset = read_dataset(
            data, roles, like=self.schema, need_labels=need_labels, other_columns=other_columns
        )
        if need_labels:
            dataset = add_attributes(dataset, Resources(hardware=hardware, encoding=roles.encoding))
        for message in self.robust.encoder.input_warnings(dataset.inputs):
            warn(message)
        return dataset

    def with_encoders(self, change: Callable[[Encoder], Encoder]) -> "ModelContents":
        """A copy with `change` applied to each encoder. A shared one stays shared."""
        encoder = change(self.robust.encoder)
        shared = self.plain.encoder is self.robust.encoder
        plain = replace(self.plain, encoder=encoder if shared else change(self.plain.encoder))
        return replace(self, robust=replace(self.robust, encoder=encoder), plain=plain)

    def save(self, path: PathLike) -> None:
        card = {**self.card, "schema": schema_to_json(self.schema)}
        arrays = self.record.arrays()
        arrays |= {} if self.extent is None else prefixed("extent", asdict(self.extent))
        if self.margins is not None:
            arrays["margins"], card["value_margins"] = self.margins.widest, self.margins.by_value
        states = {
            "encoder": self.robust.encoder.state(),
            "head": self.robust.head_state(),
            "plain_head": self.plain.head_state(),
        }
        if self.plain.encoder is not self.robust.encoder:
            states["plain_encoder"] = self.plain.encoder.state()
        for name, (config, own_arrays) in states.items():
            card[name] = config
            arrays |= prefixed(name, own_arrays)
        write_model_file(path, card, arrays)

    @classmethod
    def load(cls, path: Path) -> "ModelContents":
        card, arrays = read_model_file(path)
        try:
            return cls._from_file(card, arrays)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            # Format 1 has no checksum over its card. A later one is whole, so it is from a later
            # release, and an UnshortcutError then says so.
            if card["format_version"] > 1 and isinstance(error, UnshortcutError):
                raise
            raise damaged(path, f"its card cannot be read: {error!r}") from error

    @classmethod
    def _from_file(cls, card: Card, arrays: Arrays) -> "ModelContents":
        def take(name: str) -> tuple[Card, Arrays]:
            return card.pop(name), under(name, arrays)

        encoder = plain_encoder = restore_encoder(EncoderState(*take("encoder")))
        if "plain_encoder" in card or under("plain_encoder", arrays):
            plain_encoder = restore_encoder(EncoderState(*take("plain_encoder")))
        contents = cls(
            schema_from_json(card.pop("schema")),
            Predictor.from_head_state(encoder, *take("head")),
            Predictor.from_head_state(plain_encoder, *take("plain_head")),
            RowRecord.from_arrays(arrays, card["rows"]["trained_on"]),
            card,
            Extent(**extent) if (extent := under("extent", arrays)) else None,
            Margins(arrays["margins"], card.pop("value_margins", {}))
            if "margins" in arrays
            else None,
        )
        if card["format_version"] == 1:
            _check_format_1(contents)
        return _with_fair_baseline(contents) if card["format_version"] < 3 else contents


def _with_fair_baseline(contents: ModelContents) -> ModelContents:
    """Before format 3, the plain model kept the real class rates beside a balanced model."""
    card, plain = contents.card, contents.plain
    has_own_goal = (card.get("threshold") or "").startswith(("sensitivity", "specificity"))
    if not card["balanced"] or not card.get("class_shares") or has_own_goal:
        return contents
    names = contents.schema.label_names or map(str, contents.schema.classes)
    shares = np.array([card["class_shares"][name] for name in names])
    shares = np.where((shares > 0) & (shares < 1), shares, 0.5)  # these were never learnt
    odds = shares / (1 - shares) if contents.schema.label_names else shares
    return replace(contents, plain=replace(plain, head=plain.head.shifted(-np.log(odds))))


def _check_format_1(contents: ModelContents) -> None:
    """Its card has no checksum, so compare what it says twice."""
    card, schema = contents.card, contents.schema
    if missing := [key for key in _CARD_KEYS if key not in card]:
        raise KeyError(missing[0])
    columns = {*schema.numeric, *schema.categorical} if schema.kind == "table" else set()
    if tuple(card["classes"]) != schema.classes or card["task"] != schema.task.name:
        raise ValueError("it disagrees with itself about the labels")
    if set(contents.robust.encoder.column_spans) != columns:
        raise ValueError("it disagrees with itself about the columns")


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

    def __init__(self, contents: ModelContents) -> None:
        self._contents = contents
        self.classes_ = np.array(contents.schema.classes or contents.schema.label_names)
        self.card = contents.card

    def predict(self, data: Any) -> np.ndarray:
        """A class for each row.

        For regression, a value, or one for each target. For multilabel, 1 or 0 for each label.
        """
        task = self._contents.schema.task
        return task.values(self._contents.robust.decide(self._scores(data), task))

    def predict_proba(self, data: Any) -> np.ndarray:
        """A probability for each row and class, at the class rates of the training rows.

        After a hint, `predict` counts classes equally, and so may give a less likely class. An
        older model whose `card["balanced"]` is true assumes equal rates here too.
        """
        return self._contents.schema.task.probabilities(self._scores(data))

    def save(self, path: PathLike) -> None:
        """Write one safetensors file. An earlier file stays intact until this one is whole."""
        self._contents.save(path)

    def _scores(self, data: Any) -> np.ndarray:
        dataset = self._contents.read(data, other_columns=False)
        say(*dataset.notes)
        return self._contents.checked_scores(dataset)[0]

    def __str__(self) -> str:
        settings = ", ".join(
            f"{name}={_short(value)}" for name, value in self.card["settings"].items()
        )
        lines = [f"Method: {self.card['method']} ({settings})", *self.card["notes"]]
        return printable("\n".join(lines))

    def __repr__(self) -> str:
        encoder = self._contents.robust.encoder
        return f"<unshortcut model: {self.card['method']} on {encoder.describe()}>"


def _short(value: Any) -> str:
    if isinstance(value, list):
        return "/".join(map(_short, value))
    return f"{value:.3g}" if isinstance(value, float) else str(value)
