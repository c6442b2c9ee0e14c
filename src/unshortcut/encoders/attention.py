"""Where in an image DINOv2 looks, which is mostly the object."""

from dataclasses import dataclass
from typing import Any

import torch

from unshortcut.encoders.image_network import ImageRunner


@dataclass(frozen=True)
class AttentionRunner(ImageRunner):
    """A batch of images -> the class token's last-layer attention to each patch, over all heads."""

    def __post_init__(self) -> None:
        self.network.model.set_attn_implementation("eager")  # fast kernels hide the attention

    def forward(self, batch: list[Any]) -> torch.Tensor:
        output = self.network.model(self.normalised(batch), output_attentions=True)
        return output.attentions[-1][:, :, 0, 1:].float().mean(1)
