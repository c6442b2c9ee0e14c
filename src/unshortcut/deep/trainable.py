"""What fine-tuning asks of an encoder, whatever it reads."""

import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unshortcut.data.images import open_image
from unshortcut.deep.network import PixelBody
from unshortcut.deep.top_blocks import Arguments, TopBlocks, find_cut
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.hardware import choose_precision
from unshortcut.encoders.images import ImageEncoder
from unshortcut.encoders.text import TextEncoder, TextPairEncoder, split_pair
from unshortcut.encoders.text_network import TextNetwork, transformer_of
from unshortcut.utils.cache import cache_folder, make_cache_folder
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.threads import in_threads

_BYTES_IN_MEMORY = 1 << 30
_MOST_WINDOWS = 4  # of one text; the model that results reads all of them
_WINDOWS_PER_PASS = 16
_PADDING = -1


class Trainable(ABC):
    """An encoder as a torch body to train, and that body as an encoder again."""

    encoder: Encoder
    pretrained = True

    @abstractmethod
    def arrays(self, items: Sequence[Any]) -> np.ndarray:
        """These inputs, as a body takes them."""

    @abstractmethod
    def network(self) -> nn.Module:
        """A new copy of the encoder's network."""

    @abstractmethod
    def trial(self, network: nn.Module) -> Arguments:
        """Two unlike inputs for it."""

    def around(self, network: nn.Module) -> nn.Module:
        """A body that takes `arrays` through this network to features."""
        return network

    @abstractmethod
    def trained(self, body: nn.Module) -> Encoder: ...

    def kept(self) -> Encoder:
        """The encoder of a model that keeps the frozen weights."""
        return self.encoder

    def body(self, n_blocks: int | None, device: str) -> nn.Module:
        """A new body in which the top blocks train, or everything if `n_blocks` is None."""
        network = self.network().eval()
        if n_blocks and (cut := find_cut(network, self.trial(network), n_blocks)):
            cut.freeze_below(network)
            # A GPU runs the frozen layers faster than a disk gives their result.
            if device == "cpu":
                identity = self.encoder.state().config, choose_precision(device)
                network = TopBlocks(network, cut, identity)
        return self.around(network)

    def has_more_than(self, n_blocks: int) -> bool:
        network = self.network().eval()
        return find_cut(network, self.trial(network), n_blocks) is not None


def part_of(body: nn.Module, kind: type) -> Any:
    return next(module for module in body.modules() if isinstance(module, kind))


def decode(items: Sequence[Any], size: int) -> np.ndarray:
    """Paths or Pillow images as one uint8 array, which is on disk if it is large."""
    pixels = _allocate((len(items), size, size, 3))
    for row, image in enumerate(
        in_threads(partial(open_image, size=size), items, "Reading images")
    ):
        pixels[row] = image
    return pixels


class TrainableImages(Trainable):
    encoder: ImageEncoder

    def __init__(self, encoder: ImageEncoder) -> None:
        self.encoder, self.pretrained = encoder, encoder.is_pretrained

    def arrays(self, items: Sequence[Any]) -> np.ndarray:
        return decode(items, self.encoder.size)

    def network(self) -> nn.Module:
        return PixelBody(self.encoder.network(), self.encoder.mean, self.encoder.std)

    def trial(self, network: nn.Module) -> Arguments:
        side, rng = self.encoder.size, np.random.default_rng(0)
        images = rng.integers([[[[256]]], [[[64]]]], size=(2, side, side, 3), dtype=np.uint8)
        return (torch.tensor(images),)

    def trained(self, body: nn.Module) -> ImageEncoder:
        return self.encoder.with_weights(part_of(body, PixelBody).module)

    def kept(self) -> ImageEncoder:
        """With its weights inside, as a fine-tuned model must load with no download."""
        return self.trained(self.network())


def _allocate(shape: tuple[int, ...]) -> np.ndarray:
    needed = int(np.prod(shape))
    if needed <= _BYTES_IN_MEMORY:
        return np.empty(shape, np.uint8)
    folder = cache_folder("training")
    make_cache_folder(folder)
    if needed > (free := shutil.disk_usage(folder).free):
        raise UnshortcutError(
            f"The decoded images take {needed / 1e9:,.1f} GB, and {folder} has {free / 1e9:,.1f} "
            "GB free. Give a smaller --image-size, or set UNSHORTCUT_CACHE to a larger disk."
        )
    # The file has no name, so even a kill leaves nothing behind.
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.memmap(file, np.uint8, "w+", shape=shape)


class TrainableTexts(Trainable):
    def __init__(self, encoder: TextEncoder | TextPairEncoder) -> None:
        self.encoder, self.paired = encoder, isinstance(encoder, TextPairEncoder)
        each = encoder.each if isinstance(encoder, TextPairEncoder) else encoder
        assert isinstance(each, TextEncoder)
        self.each, self.runner = each, each.new_runner("cpu", "float32")

    def arrays(self, items: Sequence[Any]) -> np.ndarray:
        """Token ids of shape (rows, windows, tokens). A pair's second text has the later half."""
        texts = [part for item in items for part in (split_pair(item) if self.paired else [item])]
        by_text = self.runner.windows([" ".join(text.split()) for text in texts])
        by_text = [windows[:_MOST_WINDOWS] for windows in by_text]
        longest = max(len(window) for windows in by_text for window in windows)
        tokens = np.full((len(texts), max(map(len, by_text)), longest), _PADDING, np.int32)
        for text, windows in zip(tokens, by_text, strict=True):
            for place, window in zip(text, windows, strict=False):
                place[: len(window)] = window
        return tokens.reshape(len(items), -1, longest)

    def network(self) -> nn.Module:
        return deepcopy(self.runner.network)

    def trial(self, network: nn.Module) -> Arguments:
        return network.padded(network.token_ids(["a trial", "another, which is longer"]))

    def around(self, network: nn.Module) -> nn.Module:
        # Only the transformer's weights are stored, so any layers on top of it stay as they are.
        stored = set(transformer_of(network).parameters())
        for weight in set(network.parameters()) - stored:
            weight.requires_grad_(False)
        return TextBody(network, paired=self.paired)

    def trained(self, body: nn.Module) -> Encoder:
        each = self.each.with_weights(part_of(body, TextNetwork), self.runner.network)
        return replace(self.encoder, each=each) if self.paired else each  # type: ignore[type-var]


class TextBody(nn.Module):
    """What `TextRunner` and `TextPairEncoder` do, with gradients."""

    def __init__(self, network: nn.Module, *, paired: bool) -> None:
        super().__init__()
        self.network, self.paired = network, paired

    def forward(self, tokens: Tensor) -> Tensor:
        text = part_of(self.network, TextNetwork)
        windows = tokens.flatten(0, 1)
        lengths = (windows != _PADDING).sum(1)
        # Windows of like length share a pass, and so its padding.
        order = lengths.argsort(descending=True, stable=True)[: int((lengths > 0).sum())]
        pooled = []
        for some in order.split(_WINDOWS_PER_PASS):
            ids, mask = text.padded([row[row != _PADDING].tolist() for row in windows[some]])
            pooled.append(self.network(ids.to(tokens.device), mask.to(tokens.device)).float())
        each = pooled[0].new_zeros(len(windows), pooled[0].shape[1])
        each = each.index_copy(0, order, torch.cat(pooled))
        lengths = lengths.view(len(tokens) * (1 + self.paired), -1, 1)
        shares = lengths / lengths.sum(1, keepdim=True).clamp(min=1)
        features = (each.view(*shares.shape[:2], -1) * shares).sum(1)
        features = F.normalize(features) if text.unit_length else features
        features = features[:, : text.kept_features]
        if not self.paired:
            return features
        u, v = features[::2], features[1::2]
        size = torch.cat([u, v], 1).square().mean(1, keepdim=True).clamp(min=1e-24).sqrt()
        return torch.cat([u, v, (u - v).abs(), u * v / size], 1)


def trainable_for(encoder: Encoder) -> Trainable:
    if isinstance(encoder, ImageEncoder):
        return TrainableImages(encoder)
    assert isinstance(encoder, TextEncoder | TextPairEncoder)
    return TrainableTexts(encoder)
