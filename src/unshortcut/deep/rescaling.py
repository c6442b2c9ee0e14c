"""Undoing what a pair penalty does to the size of the logits."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from unshortcut.deep.examples import Examples
from unshortcut.deep.network import Bottleneck, Network
from unshortcut.deep.sampler import BatchSampler, Step

_MOST_ROWS = 4096


def rescale_head(network: Network, examples: Examples, weights: np.ndarray) -> None:
    """Refit one scale and the biases, on training rows drawn by `weights`.

    The penalty shrinks all logits, until the commonest class can win everywhere. One scale
    cannot bring back a direction that the penalty removed.
    """
    sampler = BatchSampler(weights, min(len(weights), _MOST_ROWS), 0)
    rows = examples.labelled[sampler(Step(0, 0.0, np.random.default_rng(0)))]
    logits = torch.tensor(network.infer(examples.inputs, rows))
    scale, shift = scale_and_shift(logits, torch.tensor(examples.y[rows], dtype=torch.long))
    layer = network.head.last if isinstance(network.head, Bottleneck) else network.head
    weight, bias = layer.get_parameter("weight"), layer.get_parameter("bias")
    with torch.no_grad():
        weight.mul_(scale)
        bias.mul_(scale).add_(shift.to(bias))


@torch.enable_grad()
def scale_and_shift(logits: Tensor, y: Tensor) -> tuple[float, Tensor]:
    """The positive scale and the shift for each class under which the labels are likeliest."""
    mean = logits.double().mean(0)
    varying = logits - mean
    spread = (varying - varying.mean(1, keepdim=True)).std().clamp(min=1e-6)
    log_scale = torch.zeros((), dtype=torch.float64, requires_grad=True)
    biases = torch.zeros_like(mean, requires_grad=True)
    optimizer = torch.optim.LBFGS([log_scale, biases], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        rescaled = log_scale.exp() * varying / spread + biases
        # As in Platt's scaling, soft targets keep the scale finite where all rows are right.
        value = F.cross_entropy(rescaled, y, label_smoothing=1 / len(y))
        value.backward()
        return value

    optimizer.step(loss)
    scale = (log_scale.exp() / spread).item()
    return scale, biases.detach() - scale * mean
