"""FixMatch, StyleMatch and UPCSC: objectives that also learn from unlabelled images."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from unshortcut.deep.examples import BatchSampler, Examples, Step
from unshortcut.deep.loop import Objective
from unshortcut.deep.losses import CONFIDENT, pseudo_label_loss, upcsc_loss
from unshortcut.deep.network import Network
from unshortcut.deep.supervised import shifted
from unshortcut.deep.top_blocks import caches_activations, uncached
from unshortcut.encoders.image_network import swapped_style
from unshortcut.hints.edits import pixels
from unshortcut.utils.hashing import hash_bytes

_EMBEDDING = 512
_CACHED_EDITS = 4


class SemiSupervised(Objective):
    """A confident answer on a slightly shifted image becomes the label of a strongly edited copy
    and, with `style`, of a restyled one. As in FixMatch, labelled images are used this way too.
    """

    def __init__(
        self,
        network: Network,
        examples: Examples,
        sampler: BatchSampler,
        unlabelled_sampler: BatchSampler,
        *,
        style: bool,
        upcsc: bool,
    ) -> None:
        super().__init__(network)
        self.examples, self.sampler, self.unlabelled_sampler = examples, sampler, unlabelled_sampler
        self.labelled, self.unlabelled = examples.labelled, examples.unlabelled
        self.style, self.upcsc = style, upcsc
        if upcsc:
            width = network.head.weight.shape[1]
            self.embed_features = nn.Linear(width, _EMBEDDING)
            self.embed_classes = nn.Linear(width, _EMBEDDING, bias=False)

    def forward(self, step: Step) -> Tensor:
        network, head = self.network, self.network.head
        labelled = self.labelled[self.sampler(step)]
        rows = np.concatenate([labelled, self.unlabelled[self.unlabelled_sampler(step)]])
        images, n = self.examples.inputs[rows], len(labelled)
        weak = shifted(images, step.rng, network)
        # Without UPCSC or batch statistics, the unlabelled images' weak view only gives labels.
        with_gradient = len(rows) if self.upcsc or network.trains_whole else n
        features = network.features(weak[:with_gradient])
        with torch.no_grad():
            rest = [network.features(weak[with_gradient:])] if with_gradient < len(rows) else []
            probabilities = head.eval()(torch.cat([features, *rest])).softmax(1)
        head.train()
        loss = F.cross_entropy(head(features[:n]), network.tensor(self.examples.y[labelled]))
        # Likewise, only the confident images' edited views reach the loss.
        used = (probabilities.amax(1) >= CONFIDENT).cpu().numpy() | (with_gradient == len(rows))
        if not used.any():
            return loss
        views = self._views(images, rows, used, step.rng)
        taught = sum(pseudo_label_loss(head(view), probabilities[used]) for view in views)
        loss = loss + used.mean() * taught
        if not self.upcsc:
            return loss
        embeddings = self.embed_features(torch.cat([view[n:] for view in (features, *views)]))
        repeated = probabilities[n:].repeat(1 + len(views), 1)
        return loss + upcsc_loss(embeddings, self.embed_classes(head.weight), repeated)

    def _views(
        self, images: np.ndarray, rows: np.ndarray, used: np.ndarray, rng: np.random.Generator
    ) -> list[Tensor]:
        """The features of a strongly edited copy of each used image, and of a restyled one."""
        network, body = self.network, self.network.body
        views = [network.features(strongly_edited(images[used], rng, network))]
        if self.style:
            donors = network.tensor(images[other_domain(self.examples.domains(rows), rng)[used]])
            with uncached(body), network.precision(), swapped_style(body, donors):
                views.append(network.features(images[used]))
        return views


def strongly_edited(images: np.ndarray, rng: np.random.Generator, network: Network) -> np.ndarray:
    """With cached activations each image has a few fixed edits, so that those are cached too."""
    cached = caches_activations(network)

    def edited(image: np.ndarray) -> Image.Image:
        turn = int(rng.integers(_CACHED_EDITS))
        own = np.random.default_rng([hash_bytes(image.tobytes()), turn]) if cached else rng
        return pixels.strong(Image.fromarray(image), own)

    return np.stack([np.asarray(edited(image)) for image in images])


def other_domain(domains: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row, a random row of another domain, or else any other row."""
    chances = rng.random((len(domains),) * 2) + (domains[:, None] != domains)
    np.fill_diagonal(chances, -1)
    return chances.argmax(axis=1)
