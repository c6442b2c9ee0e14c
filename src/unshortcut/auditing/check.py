"""A check, and the context that it runs in: one model's answers on some labelled rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from unshortcut.auditing.finding import Finding, Rate, Untested
from unshortcut.auditing.plain import PlainFit, Predictions
from unshortcut.auditing.request import Request
from unshortcut.auditing.sampling import FOR_ITS_CLASS, Sample, spread_evenly
from unshortcut.core.dataset import Dataset
from unshortcut.core.duplicates import unit_of_rows
from unshortcut.core.folds import find_keys
from unshortcut.core.inputs import Inputs
from unshortcut.datamodels.estimator import Datamodels
from unshortcut.hints.pairs import PairBatch
from unshortcut.models.predictor import Predictor
from unshortcut.utils.errors import listing
from unshortcut.utils.hashing import mix

Found = TypeVar("Found", bound=Finding)
ALL_TASKS = ("classification", "regression")
_MOST_CLASSES = 12


class UndecidedError(Exception):
    """A check needs the next, larger sample. Its message says for what."""


@dataclass(frozen=True)
class Context:
    """The audited model and the rows that it is judged on. Each array has an entry a row."""

    request: Request
    plain: PlainFit
    audited: Predictor
    drawn: Sample
    rows: Dataset  # the sampled rows; if very many, only those with held-out predictions
    origins: np.ndarray  # where the row is among the plain model's, or UNKNOWN
    predictions: Predictions  # the audited model's
    units: np.ndarray
    trains: np.ndarray  # the rows that a check may edit, or learn from
    tested: list[str] = field(default_factory=list, init=False)  # checks add to these two
    not_tested: list[Untested] = field(default_factory=list, init=False)
    _findings: dict[type, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of_plain_model(cls, request: Request, plain: PlainFit, drawn: Sample) -> "Context":
        problem, origins = plain.encoded.problem, np.arange(len(plain.rows))
        units, trains = problem.units[plain.index], problem.trains[plain.index]
        return cls(
            request,
            plain,
            plain.predictor,
            drawn,
            plain.rows,
            origins,
            plain.held_out,
            units,
            trains,
        )

    def about(self, audited: Predictor, drawn: Sample) -> "Context":
        """The same audit, of another model or on other rows."""
        rows, request = drawn.rows, self.request
        origins = find_keys(rows.inputs.hashes, self.plain.rows.inputs.hashes)
        X, every = audited.encoder.encode(rows.inputs), np.ones(len(rows), bool)
        predicted = _predictions(audited, self.plain, X, origins)
        units = unit_of_rows(rows)
        return Context(request, self.plain, audited, drawn, rows, origins, predicted, units, every)

    @property
    def audits_plain(self) -> bool:
        return self.audited is self.plain.predictor

    @property
    def is_plain(self) -> bool:
        """Whether this is the plain model on its own rows, whose weights and folds are known."""
        return self.audits_plain and self.rows is self.plain.rows

    @property
    def audited_name(self) -> str:
        return "the plain model" if self.audits_plain else "your model"

    @property
    def inputs(self) -> Inputs:
        return self.rows.inputs

    @property
    def image_size(self) -> int | None:
        """The side at which images must be edited, so that they reach the model as originals do."""
        return self.audited.encoder.image_size

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.rows.schema.classes

    @property
    def y(self) -> np.ndarray:
        return self.rows.y

    @property
    def answers(self) -> np.ndarray:
        return self.predictions.answers

    @property
    def scores(self) -> np.ndarray:
        return self.predictions.scores

    @property
    def right(self) -> np.ndarray:
        return self.answers == self.y

    @cached_property
    def weights(self) -> np.ndarray:
        """Sampling weights: how many rows of the whole data each row stands for."""
        return np.ones(len(self.rows)) if self.rows.weight is None else self.rows.weight

    @cached_property
    def reasons(self) -> np.ndarray:
        """Why each row was drawn, such as `AT_RANDOM`."""
        return self.drawn.reasons[self.plain.index] if self.is_plain else self.drawn.reasons

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        """Sampling weights for a subsample stratified by class, scaled to the true class sizes."""
        strata = self.rows.schema.task.strata(self.y)
        is_fair = (self.reasons[rows] <= FOR_ITS_CLASS).all()
        weights, own = np.ones(len(rows)) if is_fair else self.weights[rows], strata[rows]
        return weights * np.bincount(strata, self.weights)[own] / np.bincount(own, weights)[own]

    def rate(self, hits: np.ndarray) -> Rate:
        """The weighted rate of a boolean for each row, with its 95% interval."""
        return Rate.of(hits, self.units, self.rows.weight)

    def sample(self, size: int) -> np.ndarray:
        """Rows spread evenly over classes and units. A larger sample starts with the smaller."""
        return self._order[:size]

    @cached_property
    def shuffled_rows(self) -> np.ndarray:
        """Every row, in a random order that their content decides."""
        return np.argsort(mix(self.rows.inputs.hashes, self.request.seed), kind="stable")

    @cached_property
    def _order(self) -> np.ndarray:
        order = self.shuffled_rows[self.reasons[self.shuffled_rows] <= FOR_ITS_CLASS]
        return spread_evenly(order, self.rows, self.units)

    def need_more_rows(self, undecided: Iterable[str]) -> None:
        """Ask for the next sample, if anything is undecided. Without one, record that it is."""
        if not (names := listing(undecided, 3)) or self.drawn.is_whole:
            return
        if not self.drawn.stage.is_last:
            raise UndecidedError(names)
        why = f"{len(self.rows):,} rows could not decide it. Look at more with --min-rows."
        self.skip(f"Whether the model leans on {names}", why)

    def skip(self, what: str, why: str) -> None:
        """Record what could not be tested. `why` is a sentence, with the way round if any."""
        self.not_tested.append(Untested(what, why))

    @cached_property
    def datamodels(self) -> Datamodels:
        """How the training rows influence one another, in the plain model's features."""
        X = self.plain.X if self.is_plain else self.plain.encoder.encode(self.rows.inputs)
        return Datamodels().fit(X if self.trains.all() else X[self.trains], self.y[self.trains])

    def predict(self, inputs: Inputs, origins: np.ndarray) -> Predictions:
        """`origins` has the plain model's row that each input was made from, or UNKNOWN."""
        return _predictions(self.audited, self.plain, self.audited.encoder.encode(inputs), origins)

    def predict_pairs(self, batch: PairBatch, origins: np.ndarray) -> list[Predictions]:
        """The predictions on the pairs' first sides, and those on their second sides."""
        sides = batch.source.encode(batch, self.audited.encoder)
        return [_predictions(self.audited, self.plain, X, origins) for X in sides]

    def answers_on(self, edited: Inputs, rows: np.ndarray) -> np.ndarray:
        """The audited model's answers on edited copies of these rows."""
        return self.predict(edited, self.origins[rows]).answers

    def finding(self, check: "type[Check[Found]]") -> Found | None:
        """What a check finds here, if it applies. Each runs once, whoever asks."""
        if check not in self._findings:
            applies = self.rows.schema.task.name in check.tasks and check().applies(self)
            self._findings[check] = check().run(self) if applies else None
        return self._findings[check]


class Check(ABC, Generic[Found]):
    key: ClassVar[str]  # of its finding in the JSON
    empty: ClassVar[Any] = None  # the JSON when there is no finding
    tasks: ClassVar[tuple[str, ...]] = ("classification",)

    def applies(self, context: Context) -> bool:
        return True

    @abstractmethod
    def run(self, context: Context) -> Found | None: ...


def largest_classes(sizes: np.ndarray) -> list[int]:
    """The indices of the `_MOST_CLASSES` largest classes, in ascending order."""
    return sorted(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES].tolist())


def _predictions(
    audited: Predictor, plain: PlainFit, X: np.ndarray, origins: np.ndarray
) -> Predictions:
    is_plain = audited is plain.predictor
    scores = plain.held_out_scores(X, origins) if is_plain else audited.head.scores(X)
    return Predictions.of(audited, scores)
