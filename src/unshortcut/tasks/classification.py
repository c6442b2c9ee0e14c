"""One class for each row. `y` holds class indices, and is negative where there is no label."""

import numpy as np
from scipy.special import softmax

from unshortcut.tasks.base import Task


class Classification(Task):
    name, measure, higher_is_better = "classification", "accuracy", True

    def labelled(self, y: np.ndarray) -> np.ndarray:
        return y >= 0

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(axis=1)

    def merit(self, answers: np.ndarray, y: np.ndarray) -> np.ndarray:
        return answers == y

    def figure(self, mean_merit: float) -> float:
        return mean_merit

    def values(self, answers: np.ndarray) -> np.ndarray:
        return np.array(self.classes)[answers]

    def columns(self, scores: np.ndarray, answers: np.ndarray) -> dict[str, np.ndarray]:
        by_class = zip(self.classes, softmax(scores, axis=1).T, strict=True)
        return {"prediction": self.values(answers)} | {f"p_{name}": p for name, p in by_class}
