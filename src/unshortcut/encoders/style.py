"""Giving images the style of others, inside a network: AdaIN with no decoder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from unshortcut._errors import UnshortcutError
from unshortcut.encoders.image_network import ImageRunner


class _Reached(Exception):
    """Ends the donors' pass once their style is known."""


@contextmanager
def swapped_style(network: nn.Module, donors: torch.Tensor) -> Iterator[None]:
    """Meanwhile, image i takes donor i's channel means and deviations in an early layer.

    `donors` is a normalised batch. Gradients flow through the images, and not the donors.
    """
    layer = _early_layer(network)
    style: list[torch.Tensor] = []

    def record(module: nn.Module, inputs: Any, output: Any) -> None:
        style.extend(_statistics(output[0] if isinstance(output, tuple) else output))
        raise _Reached

    def restyle(module: nn.Module, inputs: Any, output: Any) -> Any:
        if isinstance(output, tuple):
            return (restyle(module, inputs, output[0]), *output[1:])
        mean, deviation = _statistics(output)
        return ((output - mean) / deviation * style[1] + style[0]).to(output.dtype)

    with layer.register_forward_hook(record), torch.no_grad(), suppress(_Reached):
        network(donors)
    with layer.register_forward_hook(restyle):
        yield


@dataclass(frozen=True)
class StyleRunner(ImageRunner):
    """A batch of (image, donor) -> features of each image in its donor's style."""

    def forward(self, batch: list[tuple[np.ndarray, np.ndarray]]) -> torch.Tensor:
        images, donors = (self.normalised(list(side)) for side in zip(*batch, strict=True))
        with swapped_style(self.network, donors):
            return self.network(images)


def _early_layer(network: nn.Module) -> nn.Module:
    """The first member of the first stack of layers."""
    for module in network.modules():
        if isinstance(module, nn.ModuleList | nn.Sequential) and len(module) > 1:
            return module[0]
    raise UnshortcutError(
        "This encoder has no stack of layers to swap styles in. Use --ignore fourier instead."
    )


def _statistics(hidden: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    # Images are square, which tells (n, c, h, w) from (n, h, w, c).
    places = (1,) if hidden.ndim == 3 else (2, 3) if hidden.shape[2] == hidden.shape[3] else (1, 2)
    variance, mean = torch.var_mean(hidden.float(), places, correction=0, keepdim=True)
    return mean, (variance + 1e-6).sqrt()
