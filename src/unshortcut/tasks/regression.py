"""One or more numbers for each row. `y` is (rows, targets), with NaN where there is no label."""

import numpy as np

from unshortcut.tasks.base import Task


class Regression(Task):
    name, measure, higher_is_better = "regression", "rmse", False

    def labelled(self, y: np.ndarray) -> np.ndarray:
        return ~np.isnan(y).any(axis=1)

    def strata(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y), int)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def merit(self, answers: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -np.square(answers - y).mean(axis=1)

    def figure(self, mean_merit: float) -> float:
        return float(np.sqrt(-mean_merit))

    def values(self, answers: np.ndarray) -> np.ndarray:
        return answers[:, 0] if answers.shape[1] == 1 else answers

    def columns(self, scores: np.ndarray, answers: np.ndarray) -> dict[str, np.ndarray]:
        if answers.shape[1] == 1:
            return {"prediction": answers[:, 0]}
        names = self.labels if len(self.labels) == answers.shape[1] else range(answers.shape[1])
        return {f"prediction_{name}": column for name, column in zip(names, answers.T, strict=True)}
