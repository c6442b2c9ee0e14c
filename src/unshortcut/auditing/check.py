"""A check, and the context that it runs in: one model's answers on some labelled rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from unshortcut._hashing import mix
from unshortcut.auditing.drafts import Drafts
from unshortcut.auditing.finding import Finding, Untested
from unshortcut.auditing.plain import PlainModel
from unshortcut.auditing.subject import Predictions, Subject
from unshortcut.auditing.user_model import UserModel
from unshortcut.data import Dataset, Inputs
from unshortcut.datamodels.estimator import Datamodels
from unshortcut.identity import unit_of_rows
from unshortcut.pairs import PairPlan
from unshortcut.specs import EncoderSpec, Hardware, PairSpec, Roles
from unshortcut.units import find_keys

Found = TypeVar("Found", bound=Finding)
ALL_TASKS = ("classification", "regression")
_MOST_CLASSES = 12


@dataclass(frozen=True)
class Request:
    """What the user gave the audit, read and checked."""

    dataset: Dataset  # every row, test rows and unlabelled ones included
    plan: PairPlan
    default_edits: tuple[str, ...] = ()  # those in the plan that the user did not ask for
    model: UserModel | None = None
    new: Dataset | None = None
    seed: int = 0
    hardware: Hardware = Hardware()
    words: tuple[str, ...] = ()  # to look for in images, beside the built-in ones
    no_words: bool = False
    no_excerpts: bool = False  # the user's texts must not be quoted
    drafts: Drafts = field(default_factory=Drafts)
    # As the user gave them, for trying a remedy as `fit` would run it:
    roles: Roles = field(default_factory=Roles)
    pairing: PairSpec = field(default_factory=PairSpec)
    features: EncoderSpec = field(default_factory=EncoderSpec)

    @property
    def functions(self) -> list[Callable]:
        """The edits that are the user's own functions."""
        ignore = self.pairing.ignore
        edits = ignore if isinstance(ignore, list | tuple) else [ignore]
        return [edit for edit in edits if callable(edit)]

    @property
    def has_pairs(self) -> bool:
        """Whether the advised fit has pairs before any remedy is added."""
        given = self.pairing.pairs, self.pairing.pair_id, self.pairing.swap
        return bool(self.functions) or any(each is not None for each in given)


@dataclass(frozen=True)
class Context:
    """The subject and the rows that it is judged on. Each array has an entry for each row."""

    request: Request
    plain: PlainModel
    subject: Subject
    rows: Dataset
    origins: np.ndarray  # where the row is among the plain model's, or UNKNOWN
    predictions: Predictions  # the subject's
    units: np.ndarray
    trains: np.ndarray  # the rows that a check may edit, or learn from
    tested: list[str] = field(default_factory=list, init=False)  # checks add to these two
    not_tested: list[Untested] = field(default_factory=list, init=False)
    _findings: dict[type, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of_plain_model(cls, request: Request, plain: PlainModel) -> "Context":
        problem, origins = plain.prepared.problem, np.arange(len(plain.rows))
        units, trains = problem.units[plain.index], problem.trains[plain.index]
        return cls(request, plain, plain, plain.rows, origins, plain.held_out, units, trains)

    def about(self, subject: Subject, rows: Dataset) -> "Context":
        """The same audit, of another model or on other rows."""
        origins = find_keys(rows.inputs.hashes, self.plain.rows.inputs.hashes)
        predicted, every = subject.predict(rows.inputs, origins), np.ones(len(rows), bool)
        units = unit_of_rows(rows)
        return Context(self.request, self.plain, subject, rows, origins, predicted, units, every)

    @property
    def is_plain(self) -> bool:
        """Whether this is the plain model on its own rows, whose weights and folds are known."""
        return self.subject is self.plain and self.rows is self.plain.rows

    @property
    def subject_name(self) -> str:
        return "the plain model" if self.subject is self.plain else "your model"

    @property
    def kind(self) -> str:
        return self.rows.schema.kind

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

    def sample(self, size: int) -> np.ndarray:
        """Rows spread evenly over classes and units. A larger sample starts with the smaller."""
        return self._order[:size]

    def samples(self, first: int, most: int) -> Iterator[np.ndarray]:
        """Samples that double in size, for a check to go through until it is sure."""
        most = min(most, len(self.y))
        while 1.5 * first < most:
            yield self.sample(first)
            first *= 2
        yield self.sample(most)

    @cached_property
    def shuffled_rows(self) -> np.ndarray:
        """Every row, in a random order that their content decides."""
        return np.argsort(mix(self.rows.inputs.hashes, self.request.seed), kind="stable")

    @cached_property
    def _order(self) -> np.ndarray:
        order = self.shuffled_rows
        for keys in (self.units, self.rows.schema.task.strata(self.y)):
            turn = pd.Series(order).groupby(keys[order]).cumcount()
            order = order[np.argsort(turn.to_numpy(), kind="stable")]
        return order

    def skip(self, what: str, why: str) -> None:
        """Record what could not be tested. `why` is a sentence, with the way round if any."""
        self.not_tested.append(Untested(what, why))

    @cached_property
    def datamodels(self) -> Datamodels:
        """How the training rows influence one another, in the plain model's features."""
        X = self.plain.X if self.is_plain else self.plain.encoder.encode(self.rows.inputs)
        return Datamodels().fit(X if self.trains.all() else X[self.trains], self.y[self.trains])

    def answers_on(self, edited: Inputs, rows: np.ndarray) -> np.ndarray:
        """The subject's answers on edited copies of these rows."""
        return self.subject.predict(edited, self.origins[rows]).answers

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
    """The classes that a finding has room for, in their own order."""
    return sorted(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES].tolist())
