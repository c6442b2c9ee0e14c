"""The settings that a caller may fix. Whatever is left as None, a method chooses."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, check_choice

RULES = ("shift", "groups", "in-domain", "oracle")
ALPHAS = tuple(np.logspace(0, -5, 11).tolist())


@dataclass(frozen=True)
class Options:
    # A number fixes a setting; a sequence gives the candidates to choose among.
    alpha: float | Sequence[float] | None = None
    rank: int | Sequence[int] | None = None
    pair_penalty: float | Sequence[float] | None = None
    selection: str | None = None  # one of RULES
    scale: str = "auto"
    balance: bool = True
    n_models: int | None = None
    kernel: str = "rbf"
    gamma: float | None = None
    C: float | None = None
    degree: int = 2
    n_components: int | None = None
    ray: str | None = None

    def __post_init__(self) -> None:
        for name in ("alpha", "pair_penalty", "gamma", "C"):
            _check_numbers(name, getattr(self, name), Real, zero=name == "pair_penalty")
        for name in ("rank", "n_models", "degree", "n_components"):
            _check_numbers(name, getattr(self, name), Integral, zero=name == "rank")
        if self.selection is not None:
            check_choice("selection rule", self.selection, RULES)
        check_choice("kernel", self.kernel, ("linear", "rbf", "poly"))

    def alphas(self, default: Sequence[float] = ALPHAS) -> list[float]:
        """The candidates, strongest first."""
        return sorted(as_list(default if self.alpha is None else self.alpha), reverse=True)


def as_list(setting: Any) -> list[Any]:
    return np.atleast_1d(setting).tolist()


def _check_numbers(name: str, setting: Any, kind: Any, *, zero: bool) -> None:
    if setting is None:
        return
    values = as_list(setting)
    valid = (isinstance(v, kind) and v < np.inf and (v >= 0 if zero else v > 0) for v in values)
    if not values or not all(valid):
        noun = "a whole number" if kind is Integral else "a number"
        bound = "0 or more" if zero else "above 0"
        raise UnshortcutError(f"{name} must be {noun}, {bound}, not {setting!r}.")
