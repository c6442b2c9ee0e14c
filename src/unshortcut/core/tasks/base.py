"""What the rest of the package may ask about a kind of prediction."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from unshortcut.core.tasks.scoring import Answers, Decision, Difference, Figures, ScoredRows
from unshortcut.utils.onnx import Graph


@dataclass(frozen=True)
class Task(ABC):
    classes: tuple[Any, ...] = ()  # empty unless each row has exactly one
    labels: tuple[str, ...] = ()  # the names of the labels or targets

    name: ClassVar[str]
    measure: ClassVar[str]  # the JSON key of the headline figure
    higher_is_better: ClassVar[bool]
    summary_keys: ClassVar[tuple[str, ...]]  # of `figures`, for a table; the worst group first

    @property
    def fitted_as(self) -> str:
        """The name of the task that a method must be able to do."""
        return self.name

    @abstractmethod
    def labelled(self, y: np.ndarray) -> np.ndarray:
        """A mask of the rows that have a label."""

    @abstractmethod
    def strata(self, y: np.ndarray) -> np.ndarray:
        """Each row's stratum, such as its class. Groups lie within strata; folds are stratified."""

    @abstractmethod
    def decide(self, scores: np.ndarray, decision: Decision = Decision()) -> np.ndarray:
        """A head's scores (rows, outputs) as answers, in the form of `y`."""

    @abstractmethod
    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """A head's scores as a probability for each output."""

    @abstractmethod
    def ranking(self, scores: np.ndarray, positive: int | None) -> np.ndarray | None:
        """Scores for AUROC and thresholds: higher means likelier to be the positive class."""

    @abstractmethod
    def row_scores(self, answers: np.ndarray, y: np.ndarray) -> np.ndarray:
        """How good each row's answer is. Higher is better, and means of it can be compared."""

    @abstractmethod
    def figure(self, mean_score: float) -> float:
        """A mean row score as the headline figure."""

    @abstractmethod
    def values(self, answers: np.ndarray) -> np.ndarray:
        """Answers in the user's own terms."""

    @abstractmethod
    def columns(self, scores: np.ndarray, answers: np.ndarray) -> dict[str, np.ndarray]:
        """The columns that `predict` writes."""

    @abstractmethod
    def to_onnx(self, graph: Graph, scores: str, n_outputs: int, decision: Decision) -> None:
        """Add the graph's outputs, of which the last is the scores."""

    @abstractmethod
    def metadata(self, decision: Decision, balanced: bool) -> dict[str, Any]:
        """What an exported file says of those outputs."""

    @abstractmethod
    def figures(self, answers: Answers, rows: ScoredRows) -> Figures:
        """What `evaluate` reports of one model, overall and for each group, as JSON."""

    @abstractmethod
    def paired_differences(
        self, ours: Answers, theirs: Answers, rows: ScoredRows
    ) -> list[Difference]:
        """Paired differences between two models' main metrics, the worst group first."""

    @abstractmethod
    def beats_chance(self, answers: Answers, rows: ScoredRows) -> bool:
        """Whether the answers are clearly better than any that ignore the inputs."""

    @abstractmethod
    def tables(self, models: dict[str, Figures]) -> list[str]:
        """The figures of these named models as text, the main table first."""

    def score(self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None) -> float:
        """The headline figure of a head's scores."""
        return self.figure(
            float(np.average(self.row_scores(self.decide(scores), y), weights=weight))
        )
