"""What a caller may fix about a method. Whatever is left as None, the method chooses.

A number fixes a setting, and a sequence gives the candidates. Each method has a settings type with
just the fields that it uses; these are the shared ones, with the ways to balance the rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from unshortcut.core.groups import balanced_weights, overlap_factors, overlap_weights, plain_weights
from unshortcut.core.problem import Problem
from unshortcut.core.recipe import FINETUNING_FLAGS
from unshortcut.heads.learner import Learner
from unshortcut.heads.logistic import ALPHAS
from unshortcut.heads.registry import LEARNERS
from unshortcut.heads.scoring import RULES
from unshortcut.heads.search import GridSearch, Weighting
from unshortcut.utils.errors import UnshortcutError, check_choice

# `compare` allows 24 candidates: these six, by task, for four values of a method's own setting.
BUDGET_ALPHAS = {
    "classification": tuple(np.logspace(-1, -5, 6).tolist()),
    "regression": tuple(np.logspace(-2, -9, 6).tolist()),
}
LINEAR_ONLY = dict.fromkeys(("rank", "alpha"), "a linear head on frozen features")


def number(default: float | None = None, *, whole: bool = False, zero: bool = False) -> Any:
    """A field whose values must be above 0 or, if `zero` is set, 0 or more."""
    return field(default=default, metadata={"whole": whole, "zero": zero})


def as_list(setting: Any) -> list[Any]:
    return np.atleast_1d(setting).tolist()


@dataclass(frozen=True, kw_only=True)
class Settings:
    selection: str | None = None  # one of RULES

    # A flag that the type lacks gets a warning, or an error if this says what it belongs with.
    ONLY_WITH: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(FINETUNING_FLAGS, "--finetune"),
        "kernel": "--method kernel-grit",
        "n_models": "--method fsr-paper",
    }

    def __post_init__(self) -> None:
        for each in fields(self):
            if each.metadata and getattr(self, each.name) is not None:
                _check_numbers(each.name, getattr(self, each.name), **each.metadata)
        if self.selection is not None:
            check_choice("selection rule", self.selection, RULES)

    @classmethod
    def names(cls) -> set[str]:
        return {each.name for each in fields(cls)}

    def rule(self, usual: str) -> str:
        """The selection rule of a fit without pairs, where `shift` cannot apply."""
        return usual if self.selection in (None, "shift") else str(self.selection)


@dataclass(frozen=True, kw_only=True)
class AlphaSettings(Settings):
    """For a model of scaled features whose weights are penalised by `alpha`."""

    scale: str = "auto"
    alpha: float | Sequence[float] | None = number()

    def alphas(self, default: Sequence[float] = ALPHAS) -> list[float]:
        """The candidates, strongest first."""
        return sorted(as_list(default if self.alpha is None else self.alpha), reverse=True)


@dataclass(frozen=True, kw_only=True)
class LearnerSettings(AlphaSettings):
    """For a method that only weights rows or projects features, and so suits any learner."""

    head: str | Learner = "linear"  # a name in LEARNERS, or a learner itself

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.head, str):
            check_choice("head", self.head, list(LEARNERS))


@dataclass(frozen=True)
class Balance:
    weighting: Weighting  # for the folds of a search
    weight: np.ndarray  # for the final fit
    note: str = ""
    offsets: np.ndarray | None = None  # (rows, classes), added to the scores in training only
    whole: np.ndarray | None = None  # with offsets: the weights that do the same without them

    @property
    def row_weights(self) -> np.ndarray:
        """What a user can take to a training loop of their own."""
        return self.weight if self.whole is None else self.whole


@dataclass(frozen=True, kw_only=True)
class BalanceSettings(LearnerSettings):
    balance: bool = True  # whether classes, and attribute values within a class, count equally

    def balancing(self, search: GridSearch) -> Balance:
        return (equal_groups if self.balance else unbalanced)(search.problem)


def _check_numbers(name: str, setting: Any, *, whole: bool, zero: bool) -> None:
    values = as_list(setting)
    kind: Any = Integral if whole else Real
    valid = (isinstance(v, kind) and v < np.inf and (v >= 0 if zero else v > 0) for v in values)
    if not values or not all(valid):
        noun, bound = "a whole number" if whole else "a number", "0 or more" if zero else "above 0"
        raise UnshortcutError(f"{name} must be {noun}, {bound}, not {setting!r}.")


def unbalanced(problem: Problem) -> Balance:
    return Balance(plain_weights, plain_weights(problem, problem.trains))


def equal_groups(problem: Problem) -> Balance:
    """Classes count equally, and so do an attribute's values within each class."""
    names = " and of ".join(_attribute_names(problem))
    within = f", and within a class every value of {names}" if names else ""
    note = f"Every class counts equally in training{within}."
    return Balance(balanced_weights, balanced_weights(problem, problem.trains), note)


def overlap(search: GridSearch, *, with_offsets: bool) -> Balance:
    """Classes count equally, and the attributes say next to nothing about the label.

    `with_offsets` lets a linear head take half of the correction as offsets to its scores ("logit
    adjustment"), since weights alone waste the common rows.
    """
    problem, names = search.problem, " or ".join(_attribute_names(search.problem))
    if not names:
        return equal_groups(problem)
    note = (
        "Every class counts equally in training, and the model gains next to nothing by "
        f"recognising {names}. A very small group is protected only in part."
    )
    if not (with_offsets and search.learner.is_linear):
        return Balance(overlap_weights, overlap_weights(problem, problem.trains), note)
    halves = np.sqrt(overlap_factors(problem, problem.trains))
    own = halves[np.arange(len(problem)), problem.y]
    weight = problem.weight * problem.trains * own
    return Balance(
        lambda sample, rows: sample.weight * rows * own[search.rows],
        weight / weight.sum(),
        note,
        np.log(halves.max(axis=1, keepdims=True) / halves),
        problem.weight * problem.trains * own**2,
    )


def _attribute_names(problem: Problem) -> list[str]:
    known = np.flatnonzero((problem.attributes[problem.trains] >= 0).any(axis=0))
    return [problem.attribute_name(index) for index in known.tolist()]
