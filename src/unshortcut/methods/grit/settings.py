"""GRIT's settings, and the ranks or soft penalties that they leave it to choose among."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from unshortcut.heads.linear.restriction import Restriction
from unshortcut.methods.grit.subspace import Subspace
from unshortcut.methods.settings import BalanceSettings, Settings, as_list, number

# Divided by the number of pairs, so that the grid suits any number of them.
SOFT_PENALTIES = (0.0, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)


@dataclass(frozen=True)
class Removal:
    """How much of what differs within pairs is removed: a rank, or else a soft penalty."""

    rank: int | None = None
    pair_penalty: float = 0.0

    @property
    def method(self) -> str:
        return "grit-soft" if self.rank is None else "grit"

    def restrict(self, subspace: Subspace, share_of_pairs: float = 1.0) -> Restriction:
        if self.rank is not None:
            return subspace.hard(self.rank)
        return subspace.soft(self.pair_penalty / share_of_pairs)

    def is_nothing(self) -> bool:
        return not (self.rank or self.pair_penalty)

    def as_json(self) -> dict[str, Any]:
        return {"pair_penalty": self.pair_penalty} if self.rank is None else {"rank": self.rank}


@dataclass(frozen=True, kw_only=True)
class PairSettings(BalanceSettings, ABC):
    pair_penalty: float | Sequence[float] | None = number(zero=True)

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
        return [Removal(None, penalty / n_pairs) for penalty in SOFT_PENALTIES], []


@dataclass(frozen=True, kw_only=True)
class GritSettings(PairSettings):
    rank: int | Sequence[int] | None = number(whole=True, zero=True)

    def _without_penalty(self, whole: Subspace, n_pairs: int) -> tuple[list[Removal], list[str]]:
        if self.rank is None:
            # Every ordinary rule rewards the shortcut, so the paper starts its grid at 2.
            least = min(2, whole.rank) if self.selection == "in-domain" else 0
            return [Removal(rank) for rank in whole.likely_ranks() if rank >= least], []
        asked, warnings = as_list(self.rank), []
        if min(asked) > whole.rank:
            warnings.append(
                f"Rank {min(asked)} is more than the pairs span, so it is capped at {whole.rank}. "
                "More pairs would allow a higher rank."
            )
        ranks = sorted({min(rank, whole.rank) for rank in asked})
        return [Removal(rank) for rank in ranks], warnings
