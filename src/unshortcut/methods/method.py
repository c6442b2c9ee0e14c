"""A method that can be asked for by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from unshortcut.methods.options import Options
from unshortcut.problem import Fit, Problem

Fitter = Callable[[Problem, Options], Fit]
Knowledge = Literal["nothing", "attribute", "validation attribute", "pairs"]


@dataclass(frozen=True)
class Method:
    needs: Knowledge  # what it cannot run without
    classify: Fitter | None = None
    regress: Fitter | None = None
    may_use_pairs: bool = False
