"""What every encoder offers."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from unshortcut.data.dataset import Inputs


@dataclass(frozen=True)
class EncoderState:
    """All that a model file keeps of an encoder."""

    config: dict[str, Any]  # JSON; its "type" says which class restores it
    arrays: dict[str, np.ndarray]


class Encoder(Protocol):
    def encode(self, inputs: Inputs) -> np.ndarray:
        """One finite row of features for each input."""

    def describe(self) -> str:
        """A few words for the summary, such as the network's name and the image size."""

    def state(self) -> EncoderState: ...
