"""FixMatch, StyleMatch and UPCSC: objectives that also learn from unlabelled images."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from unshortcut.deep.examples import Examples
from unshortcut.deep.loop import Objective
from unshortcut.deep.losses import pseudo_label_loss, upcsc_loss
from unshortcut.deep.network import Network
from unshortcut.deep.sampler import BatchSampler, Step
from unshortcut.deep.supervised import shifted
from unshortcut.encoders.style import swapped_style
from unshortcut.pairs.edits import pixels

_EMBEDDING = 512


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
        weak = network.features(shifted(images, step.rng))
        with torch.no_grad():
            probabilities = head.eval()(weak).softmax(1)
        head.train()
        views = [network.features(strongly_edited(images, step.rng))]
        if self.style:
            donors = images[other_domain(self.examples.domains(rows), step.rng)]
            with network.precision(), swapped_style(network.body, network.tensor(donors)):
                views.append(network.features(images))
        loss = F.cross_entropy(head(weak[:n]), network.tensor(self.examples.y[labelled]))
        loss = loss + sum(pseudo_label_loss(head(view), probabilities) for view in views)
        if not self.upcsc:
            return loss
        embeddings = self.embed_features(torch.cat([view[n:] for view in (weak, *views)]))
        repeated = probabilities[n:].repeat(1 + len(views), 1)
        return loss + upcsc_loss(embeddings, self.embed_classes(head.weight), repeated)


def strongly_edited(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.stack([np.asarray(pixels.strong(Image.fromarray(image), rng)) for image in images])


def other_domain(domains: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row, a random row of another domain, or else any other row."""
    chances = rng.random((len(domains),) * 2) + (domains[:, None] != domains)
    np.fill_diagonal(chances, -1)
    return chances.argmax(axis=1)
