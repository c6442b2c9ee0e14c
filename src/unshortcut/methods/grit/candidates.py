"""The ranks or soft penalties that a GRIT fit chooses among."""

from dataclasses import dataclass
from typing import Any

from unshortcut.heads.linear.restriction import Restriction
from unshortcut.methods.grit.subspace import Subspace
from unshortcut.methods.options import Options, as_list

# Per pair, so that the grid suits any number of pairs.
SOFT_PENALTIES = (0.0, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)


@dataclass(frozen=True)
class Setting:
    """A rank to project out, or else a soft penalty."""

    rank: int | None = None
    pair_penalty: float = 0.0

    def restrict(self, subspace: Subspace, share_of_pairs: float = 1.0) -> Restriction:
        if self.rank is not None:
            return subspace.hard(self.rank)
        return subspace.soft(self.pair_penalty / share_of_pairs)

    def is_nothing(self) -> bool:
        return not (self.rank or self.pair_penalty)

    def as_json(self) -> dict[str, Any]:
        return {"pair_penalty": self.pair_penalty} if self.rank is None else {"rank": self.rank}


def list_settings(
    whole: Subspace, n_pairs: int, options: Options, *, soft: bool
) -> tuple[list[Setting], list[str]]:
    """The candidates, mildest first, and warnings about what the pairs cannot give."""
    if not whole.rank:
        return [Setting(0)], [
            "The two sides of every pair have the same features, so the pairs remove nothing. "
            "Give pairs that differ in what must not matter."
        ]
    if options.pair_penalty is not None:
        return [Setting(None, float(p)) for p in sorted(as_list(options.pair_penalty))], []
    if soft:
        return [Setting(None, penalty / n_pairs) for penalty in SOFT_PENALTIES], []
    if options.rank is None:
        ranks = whole.likely_ranks()
        # Every ordinary rule rewards the shortcut, so the paper starts its grid at 2.
        least = min(2, whole.rank) if options.selection == "in-domain" else 0
        return [Setting(rank) for rank in ranks if rank >= least], []
    asked = as_list(options.rank)
    warnings = []
    if min(asked) > whole.rank:
        warnings.append(
            f"Rank {min(asked)} is more than the pairs span, so it is capped at {whole.rank}. "
            "More pairs would allow a higher rank."
        )
    return [Setting(rank) for rank in sorted({min(rank, whole.rank) for rank in asked})], warnings
