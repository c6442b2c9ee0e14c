"""What every part of an audit works from: rows, features, and the plain model's folds."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from unshortcut import metrics
from unshortcut.data import Dataset, open_image
from unshortcut.heads.linear.logistic import logits
from unshortcut.methods.options import Options
from unshortcut.methods.weighted import choose_alpha
from unshortcut.prepared import Prepared
from unshortcut.selection.groups import plain_weights
from unshortcut.selection.rules import Judge
from unshortcut.selection.tuning import Tuner

THUMBNAIL = 112
_EXCERPT = 280
_CELLS = 6


@dataclass(frozen=True)
class Lead:
    """Something that the plain model was shown to lean on.

    It is a "shortcut" only if it plainly must not matter, or the user said so. Otherwise it is a
    "suspect": the evidence cannot tell it from the real signal.
    """

    level: Literal["shortcut", "suspect"]
    kind: str
    what: str  # completes "The plain model leans on ..."
    evidence: str
    flags: tuple[str, ...]  # of the fit that would remove it
    caveat: str = ""


class Case:
    """The audited rows, each with the answer of a plain model that did not train on it."""

    def __init__(self, prepared: Prepared, scale: str) -> None:
        self.prepared, self.encoder, self.scale = prepared, prepared.encoder, scale
        self.tuner = tuner = Tuner(prepared.problem.without_attributes(), scale)
        self.choice = choose_alpha(tuner, plain_weights, Options(), "in-domain")
        problem = tuner.problem
        self.head, held_out = tuner.finish(self.choice, plain_weights(problem, problem.trains))
        # Very large data is judged on a sample; these are the sampled rows.
        self.index = tuner.rows[tuner.held]
        self.rows: Dataset = prepared.rows.take(self.index)
        self.X, self.y = (
            tuner.sample.X[slice(None) if tuner.held.all() else tuner.held],
            self.rows.y,
        )
        if self.rows.schema.kind == "array":  # the inputs are the features, so keep one copy
            self.rows = replace(self.rows, inputs=replace(self.rows.inputs, values=self.X))
        self.trains, self.units = problem.trains[self.index], problem.units[self.index]
        self.scores = held_out[self.index].astype(float)
        self.decided = self.scores.argmax(axis=1)
        self.right = self.decided == self.y
        self.classes = self.rows.schema.classes
        self._fold = np.argmax([fold.held for fold in tuner.folds], axis=0)[tuner.held]

    def decide_edited(self, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Answers on edited copies of these rows, each from the model that held its row out."""
        Z, decided = self.tuner.scaled(features), np.zeros(len(rows), int)
        for fold, coef in enumerate(self.choice.coefs):
            own = self._fold[rows] == fold
            decided[own] = logits(Z[own], coef).argmax(axis=1)
        return decided

    def beats_guessing(self) -> bool:
        """Whether the classes' mean accuracy is clearly above that of any fixed answer."""
        judge = Judge(self.tuner.sample, "groups", self.tuner.held)
        right = (self.choice.held_out.argmax(axis=1) == self.tuner.sample.y) * 1.0
        return bool(judge.score(right) - 2 * judge.error(right) > 1 / len(np.unique(self.y)) + 1e-9)

    def example(self, row: int, columns: Any = None) -> dict[str, Any]:
        return example(self.rows, row, columns)


def rate(hits: np.ndarray, units: np.ndarray | None = None) -> dict[str, Any]:
    return {
        "rate": hits.mean(),
        "interval": metrics.proportion_interval(hits, units),
        "n": len(hits),
    }


def example(rows: Dataset, row: int, columns: Any = None) -> dict[str, Any]:
    """A row by name. What the page shows of it is under a private key, which JSON leaves out."""
    inputs, label = rows.inputs, rows.y[row]
    shown: Any
    if inputs.kind == "image":
        shown = open_image(inputs.values[row], THUMBNAIL)
    elif inputs.kind == "text":
        shown = excerpt(inputs.values[row])
    elif inputs.kind == "table":
        cells = inputs.values.iloc[row]
        shown = {name: cells[name] for name in list(columns or cells.index)[:_CELLS]}
    else:
        indices = [int(name.split()[-1]) for name in columns or ()][:_CELLS]
        shown = {f"feature {index}": float(inputs.values[row, index]) for index in indices}
    name = rows.schema.classes[label] if label >= 0 else None
    return {"name": rows.names[row], "label": name, "_shown": shown}


def excerpt(text: str, around: int = 0) -> str:
    start = max(0, around - _EXCERPT // 2)
    end = start + _EXCERPT
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
