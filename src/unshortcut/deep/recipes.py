"""Which method trains a network, and with which settings."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from torch import nn

from unshortcut._errors import UnshortcutError
from unshortcut.deep.examples import Examples
from unshortcut.deep.loop import Schedule
from unshortcut.encoders import ImageEncoder
from unshortcut.encoders.hardware import choose_device
from unshortcut.methods.finetuning import FinetuneSettings, Finetuning
from unshortcut.methods.grit.matching import match_rows
from unshortcut.methods.registry import METHODS
from unshortcut.problem import Problem
from unshortcut.units import UNKNOWN

PLAIN = "erm"
_FEWEST_DEFAULT_STEPS = 100


@dataclass(frozen=True)
class Recipe:
    """A method and its settings. An epoch is a pass over the unlabelled rows, if they are used."""

    method: str = PLAIN
    epochs: float = 10
    batch_size: int = 64
    learning_rate: float = 1e-3
    pair_penalty: float = 3.0
    pairs_per_batch: float = 0.25  # as a share of the batch size
    balance: bool = True  # whether to use the method's row weights
    optimizer: Literal["adamw", "sgd"] = "adamw"
    weight_decay: float = 1e-4
    cosine: bool = True
    head_speed: float = 3.0
    bottleneck: bool = False
    seed: int = 0
    device: str = "auto"

    @property
    def finetuning(self) -> Finetuning:
        return finetuning_of(self.method)

    @property
    def balanced(self) -> bool:
        return self.balance and self.finetuning.weights != "equal"

    def steps_per_epoch(self, examples: Examples) -> float:
        rows = examples.unlabelled if self.finetuning.semi_supervised else examples.labelled
        return len(rows) / self.batch_size

    def schedule(self, steps: float) -> Schedule:
        shared = ("learning_rate", "weight_decay", "optimizer", "cosine", "head_speed", "seed")
        return Schedule(max(1, round(steps)), **{name: getattr(self, name) for name in shared})

    def plain(self, examples: Examples) -> "Recipe":
        """Ordinary training on the labels alone, for as many steps."""
        plain = replace(self, method=PLAIN)
        longer = self.steps_per_epoch(examples) / plain.steps_per_epoch(examples)
        return replace(plain, epochs=self.epochs * longer)


def finetuning_of(method: str) -> Finetuning:
    finetuning = METHODS[method].finetuning
    assert finetuning is not None
    return finetuning


def choose_method(wanted: str, problem: Problem, has_pairs: bool, n_unlabelled: int) -> str:
    """Resolve "auto", and refuse a method that lacks what it learns from."""
    varies = attribute_varies(problem.attributes[problem.trains])
    if wanted == "auto":
        if has_pairs or varies:
            return "grit" if has_pairs else "erm-upweighted"
        return "fixmatch" if n_unlabelled > problem.trains.sum() else PLAIN
    how = finetuning_of(wanted)
    if how.needs == "pairs" and not has_pairs:
        raise UnshortcutError(
            f"The method {wanted} needs pairs. Give --pairs, --pair-id or --ignore."
        )
    if how.semi_supervised and not n_unlabelled:
        raise UnshortcutError(
            f"The method {wanted} learns from unlabelled rows, but every training row has a "
            "label. Add rows with an empty label, or use --method erm."
        )
    if how.needs == "attribute" and not varies:
        raise UnshortcutError(
            f"The method {wanted} needs an attribute with several values in the training rows. "
            "Name one with --attribute."
        )
    if how.learns_matches and not len(match_rows(problem, problem.trains, nearest=False)[0]):
        raise UnshortcutError(
            f"The method {wanted} pairs rows of a class across an attribute, but each class has "
            "one value of it. Only real pairs can help: use --method grit with --pairs or --ignore."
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
    settings: FinetuneSettings,
) -> Recipe:
    """The settings that the user gave, and defaults that suit the network for the rest."""
    kinds = {"epochs": float, "batch_size": int, "learning_rate": float, "pair_penalty": float}
    given: dict[str, Any] = {
        name: kind(value) for name, kind in kinds.items() if (value := getattr(settings, name))
    }
    device = choose_device(encoder.hardware.device)
    n_rows = int(n_unlabelled if finetuning_of(method).semi_supervised else n_labelled)
    batch_size = given.get("batch_size", max(2, min(Recipe.batch_size, n_rows)))
    epochs = 30 if encoder.checkpoint.name == "resnet9" else Recipe.epochs
    epochs = max(epochs, -(-_FEWEST_DEFAULT_STEPS * batch_size // n_rows))
    recipe = Recipe(method, epochs, batch_size, seed=seed, device=device)
    # Without batch normalisation, as in a transformer, the usual rate would erase what it knows.
    if not any(isinstance(layer, nn.BatchNorm2d) for layer in encoder.network().modules()):
        recipe = replace(recipe, learning_rate=2e-5, head_speed=100.0)
    return replace(recipe, **given)
