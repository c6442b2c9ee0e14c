"""Datamodels from models that are really trained, on random halves of the rows."""

import pickle
import time
import uuid
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import joblib
import numpy as np

from unshortcut.datamodels.learners import LinearLearner, SubsetLearner
from unshortcut.datamodels.matrices import Dense, Factored, Matrix
from unshortcut.datamodels.regression import MarginRegression
from unshortcut.datamodels.subsets import FullFit, precondition
from unshortcut.utils.cache import Store, cache_folder, source_hash
from unshortcut.utils.cluster import run_blocks
from unshortcut.utils.messages import progress

SECONDS_BEFORE_SAVING = 5.0
MOST_BYTES = 4 << 30
_CELLS_PER_BLOCK = 1 << 25
_PROBES = 64
_NO_ROWS = np.empty(0, int)
# A row in the training half damps the others' influence on its own margin by its leverage.
_MOST_LEVERAGE = 0.05


@dataclass(frozen=True)
class Design:
    """Which rows each subset has. A subset and its complement make a pair."""

    order: np.ndarray  # of the rows, fixed by their content
    n_pairs: int
    models_per_block: int
    seed: int

    @property
    def pairs_per_block(self) -> int:
        return max(1, min(self.models_per_block, _CELLS_PER_BLOCK // len(self.order)) // 2)

    @property
    def n_blocks(self) -> int:
        return -(-self.n_pairs // self.pairs_per_block)

    def halves(self, block: int) -> np.ndarray:
        """A mask for the first subset of each of the block's pairs."""
        n = len(self.order)
        count = min(self.pairs_per_block, self.n_pairs - block * self.pairs_per_block)
        rng = np.random.default_rng([self.seed, block])
        coins = rng.integers(256, size=(count, n // 8 + 1), dtype=np.uint8)
        masks = np.unpackbits(coins, axis=1, count=n).view(bool)
        # Turning a few coins over to reach exactly half is faster than a shuffle, and as uniform.
        for mask in masks:
            excess = np.count_nonzero(mask) - n // 2
            turned = rng.choice((mask == (excess > 0)).nonzero()[0], abs(excess), replace=False)
            mask[turned] = excess < 0
        return masks.take(np.argsort(self.order), axis=1)


@dataclass(frozen=True)
class _Job:
    learner: SubsetLearner
    design: Design
    X: np.ndarray
    y: np.ndarray
    own_rows: bool


class _Checkpoints:
    """A job's finished blocks, kept until it ends so that a rerun resumes.

    Hashing a job is slow, so a short run with nothing to resume never opens the store.
    """

    def __init__(self, job: _Job) -> None:
        self._job, self._started = job, time.monotonic()
        self._on_disk = any(cache_folder("datamodels").glob("*"))

    @cached_property
    def _store(self) -> Store:
        try:
            name = joblib.hash(self._job, coerce_mmap=True)
        except (pickle.PicklingError, TypeError, AttributeError):
            name = uuid.uuid4().hex  # a learner that cannot be told from another never resumes
        return Store("datamodels", source_hash(), name, most_bytes=MOST_BYTES)

    def load(self, block: int) -> np.ndarray | None:
        for _, content in self._store.read([block]) if self._on_disk else ():
            return np.frombuffer(content, np.float32).reshape(-1, len(self._job.y)).copy()
        return None

    def save(self, block: int, margins: np.ndarray) -> None:
        if time.monotonic() - self._started >= SECONDS_BEFORE_SAVING:
            self._on_disk = True
            self._store.write({block: margins.tobytes()})

    def clear(self) -> None:
        if self._on_disk:
            self._store.clear()


def _train_block(job: _Job, block: int) -> np.ndarray:
    """One margin for each pair and target, as `MarginRegression` takes them."""
    masks = job.design.halves(block)
    seed = job.design.seed + (block << 32)
    margins = job.learner.margins(masks, job.X, job.y, seed)
    return (
        np.where(masks, margins[1], margins[0]) if job.own_rows else (margins[0] - margins[1]) / 2
    )


@dataclass
class Sampler:
    learner: SubsetLearner
    design: Design
    lasso: bool
    ray: str | None
    penalty: float | None = None  # ridge's: chosen on the training rows, and kept for new ones

    @property
    def probes(self) -> np.ndarray:
        """The training rows by which ridge's penalty is chosen."""
        return self.design.order[:_PROBES]

    def fit(self, X: np.ndarray, y: np.ndarray) -> Matrix:
        """The datamodels of the training rows, which `X` and `y` must be."""
        result = self._regress(_Job(self.learner, self.design, X, y, own_rows=True), self.probes)
        return Factored.product(*result) if isinstance(result, tuple) else Dense(result)

    def influence(self, X: np.ndarray, y: np.ndarray, probes: np.ndarray = _NO_ROWS) -> np.ndarray:
        """The datamodels of new rows. The subset models are trained again, since none is kept.

        Before any `fit`, the rows of `X` with the indices `probes` choose the penalty.
        """
        result = self._regress(_Job(self.learner, self.design, X, y, own_rows=False), probes)
        return result[0] @ result[1].T if isinstance(result, tuple) else result

    def _regress(self, job: _Job, probes: np.ndarray) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        n_rows, n_pairs = len(self.design.order), self.design.n_pairs
        regression = MarginRegression(
            n_rows, len(job.y), n_pairs, job.own_rows, self.penalty, probes
        )
        checkpoints = _Checkpoints(job)
        result: np.ndarray | tuple[np.ndarray, np.ndarray]
        with closing(self._blocks(job, checkpoints)) as blocks:
            if self.lasso:
                result = regression.lasso(blocks)
            elif n_pairs < n_rows:
                result = regression.ridge_factors(blocks)
            else:
                result = regression.ridge(blocks)
        self.penalty = regression.penalty
        checkpoints.clear()
        return result

    def _blocks(
        self, job: _Job, checkpoints: _Checkpoints
    ) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
        missing = [b for b in range(self.design.n_blocks) if checkpoints.load(b) is None]
        finished = set(range(self.design.n_blocks)).difference(missing)
        gpu = isinstance(self.learner, LinearLearner) and "cuda" in str(self.learner.device)
        with (
            closing(run_blocks(_train_block, job, missing, ray=self.ray, gpu=gpu)) as trained,
            progress("Training subset models", 2 * self.design.n_pairs) as advance,
        ):
            for block in range(self.design.n_blocks):
                margins = checkpoints.load(block) if block in finished else None
                if margins is None:
                    margins = _train_block(job, block) if block in finished else next(trained)[1]
                    checkpoints.save(block, margins)
                advance(2 * len(margins))
                yield self.design.halves(block) * np.float32(2) - 1, margins


@dataclass(frozen=True)
class LowRank:
    matrix: Factored

    @staticmethod
    def suits(full: FullFit, sampler: Sampler) -> bool:
        (n_rows, width), n_pairs = full.Z.shape, sampler.design.n_pairs
        # With fewer pairs than rows, a row's influence on itself would leak into the others'.
        if len(full.coef) > 1 or sampler.lasso or not 2 * width <= n_rows <= n_pairs:
            return False
        steps = precondition(full.Z[:, None], full.inverse_diagonal, full.inverse_core)[:, 0]
        # In a half, a row has twice its share of the loss, whose curvature is at most a quarter.
        leverage = full.weight / 2 * np.einsum("ij,ij->i", steps, full.Z)
        return bool(leverage.max() <= _MOST_LEVERAGE)

    @classmethod
    def of(cls, full: FullFit, sampler: Sampler) -> "LowRank":
        width = full.Z.shape[1]
        # The second class's margins on the unit vectors are the coefficients.
        rows = np.r_[np.eye(width, dtype=np.float32), full.Z[sampler.probes]]
        found = sampler.influence(rows, np.ones(len(rows), int), np.arange(width, len(rows)))
        return cls(Factored.product(_signed(full.Z, full.y), found[:width].T.copy()))

    def influence(self, Z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _signed(Z, y) @ self.matrix.sources.features.T


def _signed(Z: np.ndarray, y: np.ndarray) -> np.ndarray:
    return Z * (2 * y[:, None] - 1).astype(np.float32)
