"""The one thing that answers, whoever made the model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unshortcut.core.inputs import Inputs
from unshortcut.core.tasks.base import Task
from unshortcut.core.tasks.scoring import Answers, Decision
from unshortcut.encoders.base import Encoder
from unshortcut.heads.base import Head


@dataclass(frozen=True)
class Predictor:
    """Inputs become features in the encoder, scores in the head, and answers by the task.

    A black box is an encoder whose features are its own scores, under an identity head.
    """

    encoder: Encoder
    head: Head
    task: Task  # with the classes
    decision: Decision = Decision()

    def scores(self, inputs: Inputs) -> np.ndarray:
        """Logits, or for regression the predictions."""
        return self.head.scores(self.encoder.encode(inputs))

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Scores as answers in the form of `y`."""
        return self.task.decide(scores, self.decision)

    def answers(self, features: np.ndarray, positive: int | None) -> Answers:
        """All that an evaluation needs. `positive` is the class that is looked for."""
        scores = self.head.scores(features)
        ranking = self.task.ranking(scores, positive)
        return Answers(self.decide(scores), ranking, scores if self.task.classes else None)


def answers_of(
    predictors: Sequence[Predictor], inputs: Inputs, positive: int | None
) -> list[Answers]:
    """Each one's answers. Those that share an encoder run it once."""
    encoders = {id(each.encoder): each.encoder for each in predictors}
    features = {key: encoder.encode(inputs) for key, encoder in encoders.items()}
    return [each.answers(features[id(each.encoder)], positive) for each in predictors]
