"""A check, and the context that it runs in: one model's answers on some labelled rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from unshortcut.auditing.finding import Finding
from unshortcut.auditing.plain import PlainModel
from unshortcut.auditing.subject import Subject
from unshortcut.auditing.user_model import UserModel
from unshortcut.data import Dataset, Inputs
from unshortcut.datamodels.estimator import Datamodels
from unshortcut.identity import unit_of_rows
from unshortcut.pairs import PairPlan
from unshortcut.specs import Hardware
from unshortcut.units import find_keys

Found = TypeVar("Found", bound=Finding)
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


@dataclass(frozen=True)
class Context:
    """The subject and the rows that it is judged on. Each array has an entry for each row."""

    request: Request
    plain: PlainModel
    subject: Subject
    rows: Dataset
    origins: np.ndarray  # where the row is among the plain model's, or UNKNOWN
    answers: np.ndarray  # the subject's
    units: np.ndarray
    trains: np.ndarray  # the rows that a check may edit, or learn from
    _findings: dict[type, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of_plain_model(cls, request: Request, plain: PlainModel) -> "Context":
        problem, origins = plain.prepared.problem, np.arange(len(plain.rows))
        units, trains = problem.units[plain.index], problem.trains[plain.index]
        answers = plain.held_out.answers
        return cls(request, plain, plain, plain.rows, origins, answers, units, trains)

    def about(self, subject: Subject, rows: Dataset) -> "Context":
        """The same audit, of another model or on other rows."""
        origins = find_keys(rows.inputs.hashes, self.plain.rows.inputs.hashes)
        answers, every = subject.predict(rows.inputs, origins).answers, np.ones(len(rows), bool)
        units = unit_of_rows(rows)
        return Context(self.request, self.plain, subject, rows, origins, answers, units, every)

    @property
    def is_plain(self) -> bool:
        """Whether this is the plain model on its own rows, whose weights and folds are known."""
        return self.subject is self.plain and self.rows is self.plain.rows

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
    def right(self) -> np.ndarray:
        return self.answers == self.y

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
            self._findings[check] = check().run(self) if check().applies(self) else None
        return self._findings[check]


class Check(ABC, Generic[Found]):
    key: ClassVar[str]  # of its finding in the JSON
    empty: ClassVar[Any] = None  # the JSON when there is no finding

    def applies(self, context: Context) -> bool:
        return True

    @abstractmethod
    def run(self, context: Context) -> Found | None: ...


def largest_classes(sizes: np.ndarray) -> list[int]:
    """The classes that a finding has room for, in their own order."""
    return sorted(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES].tolist())
