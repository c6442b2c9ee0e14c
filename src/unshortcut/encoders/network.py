"""What image and text encoders share: a pretrained network's files, and where it runs."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from unshortcut.core.recipe import Hardware
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.batches import feature_cache
from unshortcut.encoders.checkpoint import Checkpoint
from unshortcut.encoders.hardware import choose_device, choose_precision
from unshortcut.utils.cache import Store


@dataclass(frozen=True, eq=False)
class NetworkEncoder(Encoder):
    checkpoint: Checkpoint
    hardware: Hardware

    extra: ClassVar[str]  # the optional dependencies that run it
    uses_hardware = True

    def on(self, hardware: Hardware) -> Self:
        return self if hardware == self.hardware else replace(self, hardware=hardware)

    def with_source(self, source: str | Callable) -> Encoder:
        if callable(source) or self.is_finetuned:
            return super().with_source(source)
        return replace(self, checkpoint=self.checkpoint.moved_to(os.fspath(source), self.extra))

    @property
    def _device(self) -> str:
        device = choose_device(self.hardware.device)
        return device.partition(":")[0] if self.hardware.ray else device  # Ray picks the card

    def _cache(self, *identity: object) -> Store:
        """The store of features. `identity` is all but the input that decides them."""
        return feature_cache(*identity, choose_precision(self._device))
