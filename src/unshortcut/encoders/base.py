"""What the rest of the package may ask of an encoder."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from PIL import Image

from unshortcut.core.dataset import Schema
from unshortcut.core.inputs import Inputs
from unshortcut.core.recipe import Hardware
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.onnx import Graph

GraphInput = np.ndarray | dict[str, np.ndarray]  # by name, if the graph has several inputs


class EncoderState(NamedTuple):
    """All that a model file keeps of an encoder."""

    config: dict[str, Any]  # JSON; its "type" is the encoder's `type_name`
    arrays: dict[str, np.ndarray]


@dataclass(frozen=True)
class GraphFeatures:
    """An encoder's part of an ONNX graph, and a few rows to check the whole graph on."""

    name: str  # of the features, within the graph
    trial_input: GraphInput | list[GraphInput]  # a list holds batches of different shapes
    trial_features: np.ndarray  # what the encoder itself makes of `trial_input`
    metadata: dict[str, Any] = field(default_factory=dict)
    tokenizer: str | None = None  # the content of a tokenizer.json, which goes beside the graph


class Encoder(ABC):
    """Turns inputs into features. A new kind is a subclass, and a line in `registry.ENCODERS`."""

    type_name: ClassVar[str]  # in model files
    is_function: ClassVar[bool] = False  # the user's own code, in place of our networks
    uses_hardware: ClassVar[bool] = False  # whether --device and --ray apply
    swaps_styles: ClassVar[bool] = False  # whether it has `encode_restyled`

    @abstractmethod
    def encode(self, inputs: Inputs) -> np.ndarray:
        """One finite row of features for each input."""

    @abstractmethod
    def describe(self) -> str:
        """A few words for the summary, such as the network's name and the image size."""

    def state(self) -> EncoderState:
        """For a model file. A model from elsewhere is written in its own format, and has none."""
        raise NotImplementedError

    @classmethod
    def from_state(cls, state: EncoderState) -> "Encoder":
        raise NotImplementedError

    @property
    def image_size(self) -> int | None:
        """The side to which images are resized. None if they keep their own, or are not read."""
        return None

    @property
    def is_pretrained(self) -> bool:
        """False for a network whose weights are still random, and whose features mean nothing."""
        return True

    @property
    def is_finetuned(self) -> bool:
        return False

    @property
    def column_spans(self) -> dict[str, slice]:
        """Which features each column of a table became. Empty for other inputs."""
        return {}

    def input_warnings(self, inputs: Inputs) -> list[str]:
        """Sentences on what it cannot make sense of in new inputs."""
        return []

    def encode_images(
        self, description: str, keys: np.ndarray, make: Callable[[int], Image.Image]
    ) -> np.ndarray:
        """Features of `make(i)`, an image of `image_size`. Equal keys promise equal images."""
        raise UnshortcutError(f"Edited images need an image encoder, not {self.describe()}.")

    def encode_restyled(
        self,
        description: str,
        keys: np.ndarray,
        make: Callable[[int], tuple[Image.Image, Image.Image]],
    ) -> np.ndarray:
        """As `encode_images`, for (image, donor): the image takes the donor's style on its way."""
        raise UnshortcutError(f"{self.describe()} has no layer to swap styles in.")

    def on(self, hardware: Hardware) -> "Encoder":
        """This encoder, running there. One with no network of ours stays as it is."""
        return self

    def with_source(self, source: str | Callable) -> "Encoder":
        """This encoder, given its function again or the folder to which its files have moved."""
        raise UnshortcutError(
            f"This model has its own encoder ({self.describe()}), which cannot be replaced. "
            "Leave out the encoder."
        )

    def to_onnx(self, graph: Graph, schema: Schema) -> GraphFeatures:
        """Add the graph's inputs, and the steps from them to the features."""
        raise not_exportable(f"its encoder is Python code ({self.describe()})")


def not_exportable(
    reason: str, fix: str = "Fit on the features from `unshortcut embed` and export that model"
) -> UnshortcutError:
    return UnshortcutError(
        f"This model cannot be exported: {reason}. {fix}, or deploy with unshortcut.load."
    )
