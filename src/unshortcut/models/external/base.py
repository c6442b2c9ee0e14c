"""What the rest of the package may ask of a model that was made elsewhere."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax, softmax

from unshortcut.core.inputs import ArrayInputs, Inputs, TableInputs, TextInputs
from unshortcut.data.images import ImageInputs
from unshortcut.heads.base import LinearHead
from unshortcut.models.external.pixels import Preprocessing
from unshortcut.utils.errors import UnshortcutError

# Pillow images or texts in a list, a data frame as the user's file has it, or an array.
Batch = Any
TABULAR = (TableInputs, ArrayInputs)
_ENDINGS = (np.asarray, expit, lambda z: softmax(z, axis=1), lambda z: log_softmax(z, axis=1))


@dataclass(frozen=True)
class Layer:
    """A last linear layer. With one output, that is the second class's logit over the first's."""

    weights: np.ndarray  # (features, outputs)
    bias: np.ndarray | None  # None if the layer has no place for one

    def logits(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weights + (0 if self.bias is None else self.bias)

    def as_head(self, outputs: np.ndarray) -> LinearHead:
        """With a score for each of these outputs, also where the layer has one for two classes."""
        weights = self.weights
        bias = np.zeros(weights.shape[1]) if self.bias is None else self.bias
        if len(bias) == 1:
            weights, bias = weights * [0, 1], bias * [0, 1]
        return LinearHead(weights, bias).of_outputs(outputs)

    def holding(self, head: LinearHead, outputs: np.ndarray) -> "Layer":
        """A layer of the same form whose `as_head(outputs)` answers as `head` does."""
        matrix = np.vstack([head.weights, head.bias])[:, np.argsort(outputs)]
        matrix = np.diff(matrix, axis=1) if self.weights.shape[1] == 1 else matrix
        return Layer(matrix[:-1], None if self.bias is None else matrix[-1])

    def gap(self, features: np.ndarray, outputs: np.ndarray) -> float:
        """How far a model's outputs are from these logits, or from their softmax or sigmoid."""
        logits = self.logits(features)
        outputs = np.asarray(outputs, float).reshape(len(logits), -1)
        if logits.shape[1] == 1 and outputs.shape[1] == 2:
            logits = np.c_[np.zeros(len(logits)), logits]
        if logits.shape != outputs.shape:
            return np.inf
        gaps = (np.abs(ending(logits) - outputs).max() for ending in _ENDINGS)
        return float(min(gaps) / max(1, np.abs(outputs).max()))


class NoLastLayer(UnshortcutError):
    """The message completes "It cannot be repaired, because ..."."""


class ExternalModel(ABC):
    """A new kind is a subclass in a file of its own, and a line in `registry.py`."""

    name: str  # in messages
    reads: tuple[type[Inputs], ...] = (ImageInputs, TextInputs, *TABULAR)
    classes: tuple[Any, ...] = ()  # its own names for its outputs, if it has any
    columns: tuple[Any, ...] = ()  # of a table, if it names them
    width: int | None = None  # how many columns it takes, if it says
    preprocessing: Preprocessing | None = None  # of images, unless it takes them as they are
    fingerprint: str | None = None  # of all that decides its outputs; without one, none is cached
    saves_as: str | None = None  # "folder", or a file's suffix, if `write` can write it
    is_network = False  # whether its outputs are worth caching, and are always numbers
    serves_top_class = False  # on a table too. Other tables' models are served with a threshold
    as_function: Callable | None = None  # to try on the inputs as they are, if all else fails

    @abstractmethod
    def outputs(self, batch: Batch) -> np.ndarray:
        """For each input: a score for each class, one score, or a label."""

    def last_layer(self, trial: Batch) -> Layer:
        """The layer that may give the outputs. The caller checks that it does."""
        raise NoLastLayer("its answers do not come from a last linear layer that can be reached")

    def features(self, batch: Batch) -> np.ndarray:
        """What goes into the layer that `last_layer` found."""
        raise NotImplementedError

    def with_layer(self, layer: Layer) -> Any:
        """A new object of the model's own library, with this last layer."""
        raise NotImplementedError

    def write(self, layer: Layer, path: Path) -> None:
        """Write the model with this last layer, in its own format."""
        raise NotImplementedError

    def outputs_with(self, layer: Layer, path: Path | None, batch: Batch) -> np.ndarray:
        """Run the whole of what `write` wrote, or else of what `with_layer` gives."""
        raise NotImplementedError


@contextmanager
def failing_as(what: str, fix: str) -> Iterator[None]:
    """Another library, or the user's own code, may raise anything."""
    try:
        yield
    except (UnshortcutError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300].removesuffix(".")
        raise UnshortcutError(f"{what} ({type(error).__name__}: {cause}). {fix}") from error


def runs_code(source: object, what: str, loading: str) -> UnshortcutError:
    """The refusal of a file that could run code, with the Python that does the job."""
    return UnshortcutError(
        f"{source} is {what}, which can run code, so it is never opened. If you trust it, open it "
        f"yourself in Python:\n  model = {loading}\n  unshortcut.audit(data, model=model)  # or "
        "unshortcut.repair(model, data), or unshortcut.evaluate(model, data)"
    )


def as_array(output: Any) -> np.ndarray:
    """Whatever a model returned: a tensor, a record with logits, a sparse matrix or a list."""
    output = getattr(output, "logits", output)
    if isinstance(output, tuple) and output and hasattr(output[0], "detach"):
        output = output[0]
    if hasattr(output, "detach"):
        output = output.detach().cpu()
        output = output.float() if output.is_floating_point() else output
    return np.asarray(output.toarray() if hasattr(output, "toarray") else output)
