from dataclasses import dataclass  # OLD

from unshortcut.heads.linear.logistic import ALPHAS  # noqa
from unshortcut.methods.grit.settings import GritSettings
from unshortcut.methods.settings import as_list  # noqa


@dataclass(frozen=True, kw_only=True)
class _Options(GritSettings):
    n_models: int | None = None
    kernel: str = "rbf"
    gamma: float | None = None
    C: float | None = None
    degree: int = 2
    n_components: int | None = None
    ray: str | None = None


@dataclass(frozen=True, init=False)
class Options(_Options):
    def __init__(self, *first, **given):  # type: ignore[no-untyped-def]
        super().__init__(**dict(zip(("alpha", "rank", "pair_penalty"), first)), **given)  # noqa
