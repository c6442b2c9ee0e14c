"""What a method declares about itself."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from unshortcut.methods.finetuning import Finetuning
from unshortcut.methods.settings import AlphaSettings, Settings
from unshortcut.problem import FitResult, Problem

Fitter = Callable[[Problem, Any], FitResult]  # the second argument is the method's settings
# A weak view is a second, poorer set of features of the same rows, such as a tiny image's pixels.
Knowledge = Literal["nothing", "attribute", "validation attribute", "pairs", "weak view"]


@dataclass(frozen=True)
class Method:
    name: str
    fitters: Mapping[str, Fitter] = field(default_factory=dict)  # on frozen features, by task name
    _: KW_ONLY
    settings: type[Settings] = AlphaSettings
    needs: Knowledge = "nothing"  # what it cannot run without
    may_use: tuple[Knowledge, ...] = ()  # pairs or a weak view; any method gets the attribute
    compared_with: tuple[Knowledge, ...] = ()  # what `compare` tells it beyond its needs
    # Candidate settings that keep a wider search within what `compare` allows every method.
    budget: Callable[[Problem], Mapping[str, Any]] = field(default=lambda problem: {})
    finetuning: Finetuning | None = None

    def uses(self, knowledge: Knowledge) -> bool:
        return knowledge == self.needs or knowledge in self.may_use
