"""What the user asked of an audit, and the draft files that it writes for them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from unshortcut.auditing.sample import sample_size
from unshortcut.auditing.user_model import Provenance
from unshortcut.core.dataset import Dataset
from unshortcut.core.recipe import Hardware, Recipe
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.batches import foresee
from unshortcut.fitting.rows import resources_of
from unshortcut.hints.attributes.registry import add_attributes
from unshortcut.hints.given import GivenPairs
from unshortcut.hints.pairs import PairSource
from unshortcut.hints.plan import PairPlan
from unshortcut.utils.cache import cache_folder, make_cache_folder
from unshortcut.utils.files import PathLike, atomic_write
from unshortcut.utils.hashing import mix
from unshortcut.utils.messages import say

_ALL_PASSES = 2  # the words, the covers and the trials take about as long as the rows do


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
    network: Callable[[], Encoder | None]  # opens it once. A table's encoder is fitted to its rows
    model: Provenance | None = None
    new: Dataset | None = None
    min_rows: int = 0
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

    def with_attributes(self, rows: Dataset) -> Dataset:
        """With those that are too costly to compute for every row."""
        return rows if self.recipe.no_attribute else add_attributes(rows, resources_of(self.recipe))

    def open_encoder(self, rows: Dataset) -> Encoder | None:
        """Any network, with a word on how long it will take over these rows."""
        if (encoder := self.network()) is not None:
            n_new, each = foresee(partial(encoder.encode, rows.inputs))
            minutes = round(_ALL_PASSES * n_new * each / 60)
            wait = f" Expect about {minutes} minute{'s' * (minutes > 1)}." * bool(minutes)
            say(f"Features: {encoder.describe()}", f"It looks at {len(rows):,} rows.{wait}")
        return encoder

    def with_fewer_pairs(self, plan: PairPlan) -> PairPlan:
        """The plan, with no more of the user's own pairs than the sample has rows."""
        most = sample_size(self.dataset, self.min_rows)

        def fewer(source: PairSource) -> PairSource:
            is_all = most == len(self.dataset)
            if is_all or not isinstance(source, GivenPairs) or len(source.pairs.a) <= most:
                return source
            a, b = source.pairs.a, source.pairs.b
            kept = np.argsort(mix(a.hashes + b.hashes, self.seed), kind="stable")[:most]
            return GivenPairs(replace(source.pairs, a=a.take(kept), b=b.take(kept)))

        return replace(plan, sources=tuple(map(fewer, plan.sources)))


def _is_free_for(path: Path, content: bytes) -> bool:
    if path.is_file():
        return path.stat().st_size == len(content) and path.read_bytes() == content
    return not (path.exists() or path.is_symlink())
