"""What a method declares about itself, how it fine-tunes, and the `FitResult` that it returns."""

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import numpy as np

from unshortcut.core.flags import flag_name
from unshortcut.core.problem import Problem
from unshortcut.heads.base import Head
from unshortcut.methods.settings import LINEAR_ONLY, AlphaSettings, Settings
from unshortcut.utils.errors import UnshortcutError

# A weak view is a second, poorer set of features of the same rows, such as a tiny image's pixels.
# The surroundings are a weak view of images that cannot see their subject.
Knowledge = Literal[
    "nothing", "attribute", "validation attribute", "pairs", "weak view", "surroundings"
]
# In a regression's diagnostics: for each target, the root mean square gap within held-out pairs.
PAIR_GAP = "held_out_pair_gap"


@dataclass(frozen=True)
class FitResult:
    """A fitted head, with what the user is told about it."""

    head: Head
    method: str
    balanced: bool = False  # whether it answers as if classes were equally common
    settings: dict[str, Any] = field(default_factory=dict)  # JSON: what was chosen
    diagnostics: dict[str, Any] = field(default_factory=dict)  # JSON: what was measured
    notes: tuple[str, ...] = ()  # what it chose and why, in plain sentences
    warnings: tuple[str, ...] = ()
    # Scores for each row from a model that did not train on it; NaN where there is none.
    held_out: np.ndarray | None = None
    row_weights: np.ndarray | None = None  # of the final fit; 0 for validation rows
    removed: np.ndarray | None = None  # orthonormal rows: the directions that the head ignores
    # Once the head's probabilities are at the real rates: added to its scores in order to answer.
    offsets: np.ndarray | None = None
    margins: np.ndarray | None = None  # FSR: held out, under the strongest feature alone

    def shifted(self, shift: np.ndarray) -> "FitResult":
        """With this added to its head's scores, and to its held-out ones."""
        held_out = None if self.held_out is None else self.held_out + shift
        return replace(self, head=self.head.shifted(shift), held_out=held_out)


Fitter = Callable[[Problem, Any], FitResult]  # the second argument is the method's settings


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings(Settings):
    epochs: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    pair_penalty: float | None = None
    train_blocks: int | str | None = None
    blend: float | None = None

    ONLY_WITH: ClassVar[Mapping[str, str]] = {**Settings.ONLY_WITH, **LINEAR_ONLY}

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "learning_rate", "pair_penalty"):
            value, wanted = getattr(self, name), "a number above 0"
            valid = isinstance(value, Real) and 0 < float(value) < np.inf
            if name == "batch_size":
                valid = isinstance(value, Integral) and int(value) >= 2
                wanted = "a whole number, 2 or more"
            if value is not None and not valid:
                flag = flag_name(name)
                raise UnshortcutError(f"{flag} must be {wanted}, not {value!r}.")
        if self.train_blocks is not None and not re.fullmatch(
            r"all|[1-9][0-9]*", str(self.train_blocks)
        ):
            raise UnshortcutError(
                f"--train-blocks must be a whole number above 0, or all, not {self.train_blocks!r}."
            )
        if self.blend is not None and not (isinstance(self.blend, Real) and 0 < self.blend <= 1):
            raise UnshortcutError(
                f"--blend must be above 0 and at most 1, not {self.blend!r}. For the frozen "
                "encoder, leave out --finetune."
            )


@dataclass(frozen=True)
class Finetuning:
    needs: Literal["nothing", "pairs", "attribute", "unlabelled rows"] = "nothing"
    _: KW_ONLY
    weights: Literal["equal", "groups", "fsr"] = "equal"  # how often each row is drawn
    risk: Literal["mean", "irm", "worst group"] = "mean"
    # Pairs add a penalty to the loss, or fit a new head once the network is frozen.
    pairs: Literal["penalty", "head", "ignored"] = "penalty"
    learns_matches: bool = False  # MatchDG's first phase
    swaps_styles: bool = False  # StyleMatch's extra view and stochastic head
    upcsc: bool = False  # UPCSC's contrastive loss
    settings: type[Settings] = FinetuneSettings

    @property
    def semi_supervised(self) -> bool:
        return self.needs == "unlabelled rows"

    @property
    def uses_attribute(self) -> bool:
        return self.needs == "attribute" or self.weights == "groups"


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


FINETUNED_AUTO = Finetuning()  # `deep.training.choose_method` puts another method in its place
FINETUNED_GRIT = Finetuning("pairs", weights="groups")
FINETUNED_FSR = Finetuning(weights="fsr")
