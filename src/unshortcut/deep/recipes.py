"""Which method trains a network, and with which settings."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from torch import nn

from unshortcut._errors import UnshortcutError, check_choice
from unshortcut.deep.examples import Examples
from unshortcut.deep.loop import Schedule
from unshortcut.encoders import ImageEncoder
from unshortcut.encoders.hardware import choose_device
from unshortcut.methods.grit.matching import match_rows
from unshortcut.problem import Problem
from unshortcut.units import UNKNOWN

SEMI_SUPERVISED = ("fixmatch", "stylematch", "fixmatch-upcsc", "stylematch-upcsc")
NEED_ATTRIBUTE = ("irm", "groupdro", "matchdg")
WITH_ATTRIBUTE = ("erm-upweighted", "grit", *NEED_ATTRIBUTE)
METHODS = ("erm", *WITH_ATTRIBUTE, "fsr", *SEMI_SUPERVISED)
_FEWEST_DEFAULT_STEPS = 100


@dataclass(frozen=True)
class Recipe:
    """A method and its settings. An epoch is a pass over the unlabelled rows, if they are used."""

    method: str = "erm"
    epochs: float = 10
    batch_size: int = 64
    learning_rate: float = 1e-3
    pair_penalty: float = 3.0
    pairs_per_batch: float = 0.25  # as a share of the batch size
    balance: bool = True  # whether grit is upweighted
    optimizer: Literal["adamw", "sgd"] = "adamw"
    weight_decay: float = 1e-4
    cosine: bool = True
    head_speed: float = 3.0
    bottleneck: bool = False
    seed: int = 0
    device: str = "auto"

    @property
    def balanced(self) -> bool:
        always = ("erm-upweighted", "groupdro", "fsr")
        return self.method in always or (self.method == "grit" and self.balance)

    def steps_per_epoch(self, examples: Examples) -> float:
        rows = examples.unlabelled if self.method in SEMI_SUPERVISED else examples.labelled
        return len(rows) / self.batch_size

    def schedule(self, steps: float) -> Schedule:
        shared = ("learning_rate", "weight_decay", "optimizer", "cosine", "head_speed", "seed")
        return Schedule(max(1, round(steps)), **{name: getattr(self, name) for name in shared})

    def plain(self, examples: Examples) -> "Recipe":
        """Ordinary training on the labels alone, for as many steps."""
        plain = replace(self, method="erm")
        longer = self.steps_per_epoch(examples) / plain.steps_per_epoch(examples)
        return replace(plain, epochs=self.epochs * longer)


def choose_method(wanted: str, problem: Problem, has_pairs: bool, n_unlabelled: int) -> str:
    """Resolve "auto", and refuse a method that lacks what it learns from."""
    check_choice("method for fine-tuning", wanted, ("auto", *METHODS))
    varies = attribute_varies(problem.attributes[problem.trains])
    if wanted == "auto":
        if has_pairs or varies:
            return "grit" if has_pairs else "erm-upweighted"
        return "fixmatch" if n_unlabelled > problem.trains.sum() else "erm"
    if wanted == "grit" and not has_pairs:
        raise UnshortcutError("The method grit needs pairs. Give --pairs, --pair-id or --ignore.")
    if wanted in SEMI_SUPERVISED and not n_unlabelled:
        raise UnshortcutError(
            f"The method {wanted} learns from unlabelled rows, but every training row has a "
            "label. Add rows with an empty label, or use --method erm."
        )
    if wanted in NEED_ATTRIBUTE and not varies:
        raise UnshortcutError(
            f"The method {wanted} needs an attribute with several values in the training rows. "
            "Name one with --attribute."
        )
    if wanted == "matchdg" and not len(match_rows(problem, problem.trains, nearest=False)[0]):
        raise UnshortcutError(
            "The method matchdg pairs rows of a class across an attribute, but each class has one "
            "value of it. Only real pairs can help: use --method grit with --pairs or --ignore."
        )
    return wanted


def attribute_varies(attributes: np.ndarray) -> bool:
    return any(len(set(values) - {UNKNOWN}) > 1 for values in attributes.T)


def make_recipe(
    method: str,
    encoder: ImageEncoder,
    n_labelled: int,
    n_unlabelled: int,
    seed: int,
    given: dict[str, Any],
) -> Recipe:
    """The settings that are given and not None, and defaults that suit the network for the rest."""
    given = {name: _checked(name, value) for name, value in given.items() if value is not None}
    device = choose_device(encoder.hardware.device)
    n_rows = int(n_unlabelled if method in SEMI_SUPERVISED else n_labelled)
    batch_size = given.get("batch_size", max(2, min(Recipe.batch_size, n_rows)))
    epochs = 30 if encoder.checkpoint.name == "resnet9" else Recipe.epochs
    epochs = max(epochs, -(-_FEWEST_DEFAULT_STEPS * batch_size // n_rows))
    recipe = Recipe(method, epochs, batch_size, seed=seed, device=device)
    # Without batch normalisation, as in a transformer, the usual rate would erase what it knows.
    if not any(isinstance(layer, nn.BatchNorm2d) for layer in encoder.network().modules()):
        recipe = replace(recipe, learning_rate=2e-5, head_speed=100.0)
    return replace(recipe, **given)


def _checked(name: str, value: Any) -> int | float:
    if name == "batch_size":
        valid, wanted = isinstance(value, Integral) and int(value) >= 2, "a whole number, 2 or more"
    else:
        valid, wanted = isinstance(value, Real) and 0 < float(value) < np.inf, "a number above 0"
    if not valid:
        raise UnshortcutError(f"--{name.replace('_', '-')} must be {wanted}, not {value!r}.")
    return int(value) if name == "batch_size" else float(value)
