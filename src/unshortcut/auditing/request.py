"""What the user asked of an audit, and the draft files that it writes for them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

import numpy as np

from unshortcut.auditing.sampling import Sample, first_size, samples
from unshortcut.auditing.user_model import Provenance
from unshortcut.core.dataset import Dataset
from unshortcut.core.inputs import Inputs
from unshortcut.core.recipe import Hardware, Recipe
from unshortcut.data.images import ImageInputs
from unshortcut.encoders.base import Encoder
from unshortcut.fitting.rows import resources_of
from unshortcut.hints.attributes.registry import add_attributes
from unshortcut.hints.edits.background import MaskedBackground
from unshortcut.hints.edits.terms import TermSwap
from unshortcut.hints.given import GivenPairs
from unshortcut.hints.pairs import PairSource
from unshortcut.hints.plan import PairPlan
from unshortcut.utils.cache import cache_folder, make_cache_folder
from unshortcut.utils.files import PathLike, atomic_write
from unshortcut.utils.hashing import mix


@dataclass(frozen=True)
class Drafts:
    page: PathLike | None = None  # they go beside it; with no page, into the cache

    def write(self, name: str, text: str) -> str:
        """The path of a file with this text. No file is ever replaced: the user may have edited it.

        Beside `audit.html`, the name `terms.txt` gives `audit-terms.txt`, then `audit-terms-2.txt`.
        """
        page = Path(self.page or cache_folder("drafts") / "audit")
        if not self.page:
            make_cache_folder(page.parent)
        content, first = text.encode(), page.with_name(f"{page.stem}-{name}")
        paths = (first.with_stem(f"{first.stem}-{n}") if n > 1 else first for n in count(1))
        path = next(path for path in paths if _is_free_for(path, content))
        if not path.exists():
            with atomic_write(path) as partial:
                partial.write_bytes(content)
        return str(path)


@dataclass(frozen=True)
class Request:
    """What the user gave the audit, read and checked."""

    dataset: Dataset  # every row, test rows and unlabelled ones included
    plan: PairPlan
    recipe: Recipe  # as the user gave it
    default_edits: tuple[str, ...] = ()  # those in the plan that the user did not ask for
    encoder: Encoder | None = None  # unless it is to be fitted to the rows, as a table's is
    model: Provenance | None = None
    new: Dataset | None = None
    min_rows: int = 0  # in the first sample
    words: tuple[str, ...] = ()  # to look for in images, beside the built-in ones
    no_words: bool = False
    no_excerpts: bool = False  # the user's texts must not be quoted
    drafts: Drafts = field(default_factory=Drafts)

    @property
    def seed(self) -> int:
        return self.recipe.seed

    @property
    def hardware(self) -> Hardware:
        return self.recipe.hardware

    @property
    def first_rows(self) -> int:
        """The fewest training rows in a sample: each image is edited once, as in a fit."""
        edits_images = isinstance(self.dataset.inputs, ImageInputs) and bool(self.plan)
        return max(self.min_rows, self.recipe.pairing.n_pairs * edits_images)

    def samples(self, rows: Dataset) -> Iterator[Sample]:
        """Growing samples of these rows, with the attributes too costly to compute for all."""
        for sample in samples(rows, self.seed, self.first_rows, self._editable(rows.inputs)):
            if not self.recipe.no_attribute:
                sample = replace(
                    sample, rows=add_attributes(sample.rows, resources_of(self.recipe))
                )
            yield sample

    def for_every_row(self) -> "Request":
        """A request for the plain model alone on all rows. It holds no loaded network."""
        return Request(
            self.dataset,
            replace(self.plan, sources=()),
            Recipe(
                features=self.recipe.features,
                hardware=self.hardware,
                seed=self.seed,
                no_attribute=True,
            ),
            encoder=self.encoder and self.encoder.on(self.hardware),
            min_rows=len(self.dataset),
        )

    def with_fewer_pairs(self, plan: PairPlan) -> PairPlan:
        """The plan, with the user's own pairs subsampled to the size of the first sample."""
        most = first_size(self.dataset, self.first_rows)

        def fewer(source: PairSource) -> PairSource:
            is_all = most == len(self.dataset)
            if is_all or not isinstance(source, GivenPairs) or len(source.pairs.a) <= most:
                return source
            a, b = source.pairs.a, source.pairs.b
            kept = np.argsort(mix(a.hashes + b.hashes, self.seed), kind="stable")[:most]
            return GivenPairs(replace(source.pairs, a=a.take(kept), b=b.take(kept)))

        return replace(plan, sources=tuple(map(fewer, plan.sources)))

    def _editable(self, inputs: Inputs) -> list[np.ndarray]:
        """A mask for each edit that suits only some inputs, which may be few."""
        masks = []
        for source in self.plan.sources:
            if isinstance(source, MaskedBackground):
                masks.append(source.masks.keys(inputs) > 0)
            elif isinstance(source, TermSwap):
                masks.append(np.array([*map(source.swapper.finds, inputs.values)], bool))
        return masks

    @property
    def has_pairs(self) -> bool:
        """Whether the advised fit has pairs before any remedy is added."""
        pairing = self.recipe.pairing
        given = pairing.pairs, pairing.pair_id, pairing.swap
        return any(map(callable, pairing.edits)) or any(each is not None for each in given)


def _is_free_for(path: Path, content: bytes) -> bool:
    if path.is_file():
        return path.stat().st_size == len(content) and path.read_bytes() == content
    return not (path.exists() or path.is_symlink())
