"""The directions in which pairs differ, and GRIT's settings for how much of them to remove.

One SVD serves every rank and every soft penalty.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from unshortcut.heads.learner import Restriction
from unshortcut.heads.scaling import Scaler
from unshortcut.heads.search import GridSearch
from unshortcut.methods.defaults import Grit
from unshortcut.methods.settings import Balance, BalanceSettings, Settings, as_list, number, overlap
from unshortcut.utils.arrays import svd

_ROUNDING = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Subspace:
    directions: np.ndarray  # (numerical rank, features), orthonormal, the strongest first
    energies: np.ndarray  # how much the pairs differ along each: squared singular values

    @classmethod
    def of(cls, differences: np.ndarray, noise_floor: float = 0.0) -> "Subspace":
        """The uncentred SVD: a shift that all pairs share is the most spurious of all."""
        if not len(differences):
            return cls(differences, np.empty(0))
        if len(differences) > 2 * differences.shape[1]:
            differences = np.asarray(np.linalg.qr(differences, mode="r"))
        _, values, directions = svd(differences)
        # Features are often rounded to float32 on the way here, so drop what rounding explains.
        kept = values > max(10 * _ROUNDING * values.max(initial=0), noise_floor)
        return cls(directions[kept], values[kept] ** 2)

    @property
    def rank(self) -> int:
        return len(self.energies)

    def hard(self, rank: int) -> Restriction:
        """The projection that removes the strongest `rank` directions."""
        return Restriction(self.directions[:rank])

    def soft(self, pair_penalty: float, rank: int = 0) -> Restriction:
        """That projection, and on the rest the penalty `pair_penalty` × Σ (w·δ)² over the pairs."""
        if not pair_penalty:
            return self.hard(rank)
        stiffness = 2 * pair_penalty * self.energies
        stiffness[:rank] = np.inf
        return Restriction(self.directions, stiffness)

    def likely_ranks(self) -> list[int]:
        """A spread of ranks, with the numerical rank and the one at the spectrum's widest gap."""
        ranks = {min(rank, self.rank) for rank in Grit.RANKS}
        return sorted(ranks | {self.widest_gap()})

    def widest_gap(self) -> int:
        energies = self.energies[: max(2, int(0.8 * self.rank))]  # the tail always falls away
        if len(energies) < 2:
            return self.rank
        return int(np.argmax(energies[:-1] / energies[1:])) + 1

    def share_removed(self, rank: int) -> float:
        return float(self.energies[:rank].sum() / (self.energies.sum() or 1))


def rounding_noise(rows: np.ndarray) -> float:
    """The largest singular value that rounding these rows to float32 could produce."""
    size = np.sqrt(np.mean(np.square(rows, dtype=float)))
    return float(_ROUNDING * size * (np.sqrt(len(rows)) + np.sqrt(rows.shape[1])))


def unscaled_directions(restriction: Restriction, scaler: Scaler) -> np.ndarray | None:
    """Orthonormal rows that span the removed directions, in the user's own units."""
    directions = restriction.forbidden.directions
    if restriction.stiffness is not None and not len(directions):
        return None
    return np.linalg.qr((scaler.expand(directions) * scaler.scale).T)[0].T


@dataclass(frozen=True)
class Removal:
    """How much of what differs within pairs is removed: a rank, a soft penalty, or both."""

    rank: int | None = None
    pair_penalty: float = 0.0

    @property
    def method(self) -> str:
        return "grit-soft" if self.rank is None else "grit"

    def restrict(self, subspace: Subspace, share_of_pairs: float = 1.0) -> Restriction:
        return subspace.soft(self.pair_penalty / share_of_pairs, self.rank or 0)

    def is_nothing(self) -> bool:
        return not (self.rank or self.pair_penalty)

    def as_json(self) -> dict[str, Any]:
        penalty = {"pair_penalty": self.pair_penalty}
        return (
            penalty
            if self.rank is None
            else {"rank": self.rank} | (penalty if self.pair_penalty else {})
        )


@dataclass(frozen=True, kw_only=True)
class PairSettings(BalanceSettings, ABC):
    pair_penalty: float | Sequence[float] | None = number(zero=True)

    WITH_SUMS: ClassVar[bool] = False  # as in `PairFolds`

    def removals(self, whole: Subspace, n_pairs: int) -> tuple[list[Removal], list[str]]:
        """The candidates, mildest first, and warnings about what the pairs cannot give."""
        if not whole.rank:
            return [Removal(0)], [
                "The two sides of every pair have the same features, so the pairs remove nothing. "
                "Give pairs that differ in what must not matter."
            ]
        if self.pair_penalty is not None:
            return [Removal(None, float(p)) for p in sorted(as_list(self.pair_penalty))], []
        return self._without_penalty(whole, n_pairs)

    @abstractmethod
    def _without_penalty(self, whole: Subspace, n_pairs: int) -> tuple[list[Removal], list[str]]:
        """`removals`, where the caller has not fixed `pair_penalty`."""


@dataclass(frozen=True, kw_only=True)
class SoftGritSettings(PairSettings):
    ONLY_WITH: ClassVar[Mapping[str, str]] = {
        **Settings.ONLY_WITH,
        "rank": "a projection, not a penalty",
    }

    def _without_penalty(self, whole: Subspace, n_pairs: int) -> tuple[list[Removal], list[str]]:
        return [Removal(None, penalty / n_pairs) for penalty in Grit.SOFT_PENALTIES], []


@dataclass(frozen=True, kw_only=True)
class GritSettings(PairSettings):
    rank: int | Sequence[int] | None = number(whole=True, zero=True)

    def _without_penalty(self, whole: Subspace, n_pairs: int) -> tuple[list[Removal], list[str]]:
        if self.rank is None:
            least = min(Grit.LEAST_RANK_IN_DOMAIN, whole.rank)
            least = least if self.selection == "in-domain" else 0
            return [Removal(rank) for rank in whole.likely_ranks() if rank >= least], []
        asked, warnings = as_list(self.rank), []
        if min(asked) > whole.rank:
            warnings.append(
                f"Rank {min(asked)} is more than the pairs can show, so it is capped at "
                f"{whole.rank}. More pairs would allow a higher rank."
            )
        ranks = sorted({min(rank, whole.rank) for rank in asked})
        return [Removal(rank) for rank in ranks], warnings


class AutoSettings(GritSettings):
    def balancing(self, search: GridSearch) -> Balance:
        if not self.balance:
            return super().balancing(search)
        # Offsets fade under a strong penalty, so they need a free choice of alpha.
        return overlap(search, with_offsets=self.alpha is None)
