"""`fit --finetune`: train the encoder too, and the same encoder plainly beside it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unshortcut._errors import UnshortcutError, require
from unshortcut.data import Dataset
from unshortcut.data.dataset import VAL
from unshortcut.encoders import make_encoder
from unshortcut.encoders.base import Encoder
from unshortcut.methods.notes import check_labels
from unshortcut.methods.registry import ConfiguredMethod
from unshortcut.pairs import PairPlan
from unshortcut.prepared import as_problem, take
from unshortcut.problem import FitResult, Problem
from unshortcut.specs import EncoderSpec, Hardware

DEFAULT_ENCODER = "timm/resnet18.a1_in1k"  # for images

Fitted = tuple[Encoder, FitResult]


def starting_encoder(dataset: Dataset, features: EncoderSpec, hardware: Hardware) -> Encoder:
    _check_task(dataset, features.encoder)
    require("torch", "vision")
    if dataset.schema.kind == "image":
        features = replace(features, encoder=features.encoder or DEFAULT_ENCODER)
    return make_encoder(dataset.inputs, dataset.schema, features, hardware)


def finetune_network(
    dataset: Dataset,
    plan: PairPlan,
    chosen: ConfiguredMethod,
    start: Encoder,
    hardware: Hardware,
    seed: int,
) -> tuple[Fitted, Fitted]:
    """The model and its plain model, from a dataset without test rows."""
    from unshortcut.deep import recipes
    from unshortcut.deep.run import Run

    rows, is_image = take(dataset, dataset.labelled), dataset.schema.kind == "image"
    problem, settings = as_problem(rows, np.zeros((len(rows), 1)), seed=seed), chosen.settings
    warnings = check_labels(problem)
    n_unlabelled = int((~dataset.labelled & ~dataset.within(VAL)).sum())
    method = recipes.choose_method(chosen.method.name, problem, bool(plan), n_unlabelled, is_image)
    how = recipes.finetuning_of(method)
    use_of_pairs = how.pairs if plan else None
    if settings.pair_penalty is not None and not (use_of_pairs == "penalty" or how.learns_matches):
        raise UnshortcutError(
            f"--pair-penalty only applies when the network trains on pairs, and with {method} "
            "it has none to train on. Leave it out, or use --method grit with pairs."
        )
    if use_of_pairs == "ignored":
        warnings.append(f"The method {method} does not use pairs, so they are ignored.")

    run = Run(dataset, start, hardware, seed, plan if use_of_pairs == "penalty" else None)
    recipe = run.recipe(method, settings)
    encoder, fit = plain = run.train(recipe)
    if method != recipes.PLAIN:
        plain = run.train(recipe.plain(run.examples))
    if use_of_pairs == "head":
        fit = run.probe(encoder, fit, plan)
    notes = (*run.notes, *fit.notes, *_validation_notes(problem, fit, plain[1]))
    warnings = list(dict.fromkeys([*warnings, *fit.warnings]))
    return (encoder, replace(fit, notes=notes, warnings=tuple(warnings))), plain


def _check_task(dataset: Dataset, encoder: str | Callable | None) -> None:
    if dataset.schema.kind not in ("image", "text"):
        raise UnshortcutError(
            f"--finetune trains an image network or a text network, but the input is of kind "
            f"{dataset.schema.kind!r}. Leave it out, or name a column of image paths or of text "
            "with --input."
        )
    if dataset.schema.label_names:
        raise UnshortcutError(
            "--finetune takes one label. Leave it out to fit every label on frozen features, "
            "or give one yes/no column as --label without --task multilabel."
        )
    if dataset.schema.roles.task != "classification":
        raise UnshortcutError("--finetune only classifies. For regression, leave it out.")
    if callable(encoder):
        raise UnshortcutError(
            "A function cannot be fine-tuned. Name a timm or Hugging Face model as the encoder, "
            "or train your own network with the pieces in unshortcut.deep."
        )


def _validation_notes(problem: Problem, fit: FitResult, plain: FitResult) -> list[str]:
    checks = ~problem.trains
    if not checks.any() or fit.held_out is None or plain.held_out is None:
        return []
    ours, theirs = (
        np.average((scores.argmax(axis=1) == problem.y)[checks], weights=problem.weight[checks])
        for scores in (fit.held_out, plain.held_out)
    )
    beside = "" if fit is plain else f", against {theirs:.1%} for the network trained plainly"
    return [f"Accuracy on the validation rows is {ours:.1%}{beside}."]
