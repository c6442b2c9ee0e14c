"""The four pieces that fit into a user's own training loop."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import WeightedRandomSampler

from unshortcut.heads.base import LinearHead
from unshortcut.utils.errors import UnshortcutError


def pair_penalty(a: Tensor, b: Tensor) -> Tensor:
    """The mean squared difference between a network's outputs for the two sides of some pairs.

    Add a multiple of it to the loss. It is 0 for a batch without pairs.

    Parameters
    ----------
    a, b : Tensor of shape (pairs, ...)
        Logits or representations. `a[i]` and `b[i]` come from inputs that must get the same answer.

    Examples
    --------
    >>> import torch
    >>> pair_penalty(torch.tensor([[1.0, 2.0]]), torch.tensor([[1.0, 0.0]]))
    tensor(2.)
    """
    if a.shape != b.shape:
        raise UnshortcutError(
            f"The two sides of the pairs have shapes {tuple(a.shape)} and {tuple(b.shape)}. "
            "Pass the same layer's output for both, with one row for each pair."
        )
    exact = torch.promote_types(a.dtype, torch.float32)
    return (a.to(exact) - b.to(exact)).square().sum() / max(1, a.numel())


def projection_layer(projection: Any) -> nn.Module:
    """A layer that removes the directions in which pairs differ, as `projection.transform` does.

    It has nothing to train, passes gradients, and is saved in the `state_dict`. It holds only
    while the layers before it stay frozen.

    Parameters
    ----------
    projection : GRITProjection
        Fitted on the features that the layer will get.
    """
    return _Projection(_fitted(projection, "components_", "GRITProjection"))


def fsr_sampler(fsr: Any, *, seed: int = 0) -> WeightedRandomSampler:
    """A sampler for `DataLoader` that draws rows in proportion to FSR's weights.

    An epoch has as many draws as there are rows, with replacement. Do not weight the loss as well.

    Parameters
    ----------
    fsr : FSRClassifier
        Fitted on the rows of the loader's data set, in the same order.
    seed : int
        Repeats the draws.
    """
    weights = _fitted(fsr, "sample_weight_", "FSRClassifier")
    generator = torch.Generator().manual_seed(seed)
    return WeightedRandomSampler(weights.tolist(), len(weights), generator=generator)


def fold_head(estimator: Any) -> nn.Linear:
    """One linear layer that does all that a fitted estimator does: scaling, projection and head.

    Assign it as the network's last layer. A classifier's has a logit for each of `classes_`, in
    that order, and a regressor's has an output for each target.

    Parameters
    ----------
    estimator : RobustClassifier, GRITClassifier, FSRClassifier or GRITRegressor
        Fitted on the features that reach that layer.
    """
    head = _fitted(estimator, "head_", "estimator of this package with a linear head")
    if not isinstance(head, LinearHead):
        raise UnshortcutError(
            f"The head of this {type(estimator).__name__} is not linear, so no single layer can "
            "hold it. Fit a GRITClassifier, or a RobustClassifier with its default method."
        )
    # Random starting weights would move the user's random stream.
    layer = nn.utils.skip_init(nn.Linear, *head.weights.shape)
    layer.load_state_dict({"weight": torch.tensor(head.weights.T), "bias": torch.tensor(head.bias)})
    return layer


class _Projection(nn.Module):
    def __init__(self, components: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("components", torch.tensor(components.copy(), dtype=torch.float32))

    def forward(self, features: Tensor) -> Tensor:
        # Half precision would leave a hundredth of the shortcut behind.
        with torch.autocast(features.device.type, enabled=False):
            exact = features.to(self.components.dtype)
            return (exact - exact @ self.components.T @ self.components).to(features.dtype)


def _fitted(estimator: Any, attribute: str, kind: str) -> Any:
    if getattr(estimator, attribute, None) is None:
        raise UnshortcutError(
            f"Expected a fitted {kind}, but this {type(estimator).__name__} has no `{attribute}`. "
            "Call its `fit` first, and pass the estimator itself."
        )
    return getattr(estimator, attribute)
