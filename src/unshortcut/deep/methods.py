"""Training a network by a named method."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from unshortcut.deep.examples import Examples, digest
from unshortcut.deep.loop import Job, Objective, train
from unshortcut.deep.network import Bottleneck, Network, StochasticHead, seeded
from unshortcut.deep.recipes import PLAIN, Recipe, attribute_varies
from unshortcut.deep.rescaling import rescale_head
from unshortcut.deep.sampler import BatchSampler
from unshortcut.deep.semi_supervised import SemiSupervised
from unshortcut.deep.supervised import IRM, GroupDRO, MatchContrast, Supervised
from unshortcut.methods.grit.matching import match_rows
from unshortcut.selection.groups import balanced_weights, group_indices

_RISKS = {"mean": Supervised, "irm": IRM, "worst group": GroupDRO}
_MATCHING_ROUNDS = 2
_MOST_VALIDATIONS = 50


@dataclass(frozen=True)
class Trained:
    network: Network
    settings: dict[str, Any]  # JSON
    notes: tuple[str, ...]


def train_network(
    make_body: Callable[[], nn.Module],
    examples: Examples,
    recipe: Recipe,
    weights: np.ndarray | None = None,
) -> Trained:
    """Train a new body and head. `weights`, which fsr needs, has one for each labelled row."""
    if recipe.method == PLAIN:
        # Every method's plain network is then the same run, and shares one checkpoint.
        examples, recipe = examples.labels_alone(), replace(recipe, pair_penalty=0.0)
    if recipe.finetuning.learns_matches:
        matches = _learned_matches(_network(make_body, examples, recipe), examples, recipe)
        examples = replace(examples, pairs=np.concatenate([examples.pairs, matches]))
    if weights is None:
        problem = examples.problem(examples.labelled)
        weights = balanced_weights(problem, problem.trains) if recipe.balanced else problem.weight
    network = _network(make_body, examples, recipe)
    with seeded(recipe.seed + 1):
        objective = _objective(network, examples, recipe, weights)
    epoch = recipe.steps_per_epoch(examples)
    schedule = recipe.schedule(recipe.epochs * epoch)
    score = _validation_score(network, examples, recipe)
    every = max(1, round(epoch), schedule.steps // _MOST_VALIDATIONS)
    identity = f"{recipe}{examples.digest()}{digest(weights)}"
    outcome = train(objective, schedule, Job(f"Training ({recipe.method})", identity, score, every))
    if len(examples.pairs):
        rescale_head(network, examples, weights)

    names = ["epochs", "batch_size", "learning_rate", *["pair_penalty"] * bool(len(examples.pairs))]
    settings = {name: getattr(recipe, name) for name in names}
    notes = [
        f"The whole network trained with {recipe.method} for {recipe.epochs:.3g} epoch(s) "
        f"({schedule.steps:,} steps of {recipe.batch_size} rows, in {_name(network.dtype)})."
    ]
    if outcome.resumed_from:
        notes.append(f"It went on from a checkpoint at step {outcome.resumed_from:,}.")
    if score:
        settings["kept_epoch"] = round(outcome.kept_step / epoch, 1)
        notes.append(f"The validation rows chose the weights of epoch {settings['kept_epoch']:g}.")
    return Trained(network, settings, tuple(notes))


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _network(make_body: Callable[[], nn.Module], examples: Examples, recipe: Recipe) -> Network:
    with seeded(recipe.seed), torch.no_grad():
        body = make_body().eval()
        width = body(torch.tensor(examples.inputs[:1])).shape[1]
        ordinary = Bottleneck if recipe.bottleneck else nn.Linear
        make_head = StochasticHead if recipe.finetuning.swaps_styles else ordinary
        return Network(body, make_head(width, examples.n_classes), recipe.device)


def _objective(
    network: Network, examples: Examples, recipe: Recipe, weights: np.ndarray
) -> Objective:
    how, sampler = recipe.finetuning, BatchSampler(weights, recipe.batch_size, [recipe.seed, 0])
    if how.semi_supervised:
        return SemiSupervised(
            network,
            examples,
            sampler,
            BatchSampler(np.ones(len(examples.unlabelled)), recipe.batch_size, [recipe.seed, 1]),
            style=how.swaps_styles,
            upcsc=how.upcsc,
        )
    pair_sampler = None
    if len(examples.pairs):
        size = max(2, round(recipe.pairs_per_batch * recipe.batch_size))
        pair_sampler = BatchSampler(np.ones(len(examples.pairs)), size, [recipe.seed, 1])
    return _RISKS[how.risk](network, examples, sampler, pair_sampler, recipe.pair_penalty)


def _validation_score(
    network: Network, examples: Examples, recipe: Recipe
) -> Callable[[], float] | None:
    """Accuracy for the plain methods, and its mean over groups for the robust ones."""
    rows, plain = examples.validation, recipe.method == PLAIN or recipe.finetuning.semi_supervised
    # With no attribute, validation rewards the shortcut, so a robust method keeps its last epoch.
    if not len(rows) or not (plain or attribute_varies(examples.attributes[rows])):
        return None
    groups = np.zeros(len(rows), int) if plain else group_indices(examples.problem(rows))

    def score() -> float:
        right = network.infer(examples.inputs, rows).argmax(axis=1) == examples.y[rows]
        return float(np.mean(np.bincount(groups, right) / np.bincount(groups)))

    return score


def _learned_matches(network: Network, examples: Examples, recipe: Recipe) -> np.ndarray:
    """MatchDG's first phase: from random matches, alternate contrast and nearest neighbours."""
    matches = _matches(examples, None, recipe.seed)
    steps = recipe.epochs * recipe.steps_per_epoch(examples) / 2
    for number in range(1, _MATCHING_ROUNDS + 1):
        matched = replace(examples, pairs=matches)
        sampler = BatchSampler(
            np.ones(len(matches)), max(2, recipe.batch_size // 2), [recipe.seed, 2]
        )
        job = Job(f"Learning to match, round {number}", f"contrast{recipe}{matched.digest()}")
        train(
            MatchContrast(network, matched, sampler), recipe.schedule(steps / _MATCHING_ROUNDS), job
        )
        features = network.infer(examples.inputs, examples.labelled, logits=False)
        lengths = np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-12)
        matches = _matches(examples, features / lengths, recipe.seed)
    return matches


def _matches(examples: Examples, features: np.ndarray | None, seed: int) -> np.ndarray:
    problem = examples.problem(examples.labelled, features, seed)
    found = match_rows(problem, problem.trains, nearest=features is not None)
    return examples.labelled[np.column_stack(found)]
