"""ResNet-9. No pretrained one is public, so it starts from random weights. Needs torch."""

import torch
from torch import nn


class ResNet9(nn.Module):
    """Eight convolutions from images to features; the ninth layer is the caller's head.

    With `copies`, that many independent networks lie side by side in the channels of the input
    and of the output, and run as one.
    """

    def __init__(self, width: int = 64, *, channels: int = 3, copies: int = 1) -> None:
        super().__init__()

        def block(inputs: int, outputs: int, *, pool: bool = False) -> nn.Sequential:
            return nn.Sequential(
                nn.Conv2d(copies * inputs, copies * outputs, 3, 1, 1, groups=copies, bias=False),
                # Pooling first leaves a quarter of the work for the next two layers.
                nn.MaxPool2d(2, ceil_mode=True) if pool else nn.Identity(),
                nn.BatchNorm2d(copies * outputs),
                nn.ReLU(),
            )

        self.num_features = 8 * width
        self.stem = block(channels, width)
        self.layer1 = block(width, 2 * width, pool=True)
        self.residual1 = nn.Sequential(*(block(2 * width, 2 * width) for _ in range(2)))
        self.layer2 = block(2 * width, 4 * width, pool=True)
        self.layer3 = block(4 * width, 8 * width, pool=True)
        self.residual2 = nn.Sequential(*(block(8 * width, 8 * width) for _ in range(2)))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        maps = self.layer1(self.stem(images))
        maps = self.layer3(self.layer2(maps + self.residual1(maps)))
        # Sums of two maxima are large, and would start a head far too confident.
        return (maps + self.residual2(maps)).amax(dim=(2, 3)) / 4
