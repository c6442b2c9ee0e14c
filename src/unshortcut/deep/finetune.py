"""`fit --finetune`: train the whole image network, and the same network plainly beside it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut._hashing import mix
from unshortcut.data import Dataset
from unshortcut.data.dataset import VAL
from unshortcut.encoders import ImageEncoder, image_encoder
from unshortcut.methods.contradiction import contradiction_weights, strongest_feature_margins
from unshortcut.methods.fsr.method import ASSUMPTION, describe_contradictions
from unshortcut.methods.notes import check_labels
from unshortcut.methods.registry import ConfiguredMethod, fit_method
from unshortcut.pairs import PairPlan, add_pairs, pair_images
from unshortcut.prepared import Prepared, as_problem, take, with_weak_view
from unshortcut.problem import FitResult, Problem, attribute_codes
from unshortcut.selection.groups import group_warnings
from unshortcut.specs import EncoderSpec, Hardware

if TYPE_CHECKING:
    from unshortcut.deep.examples import Examples
    from unshortcut.deep.recipes import Recipe

DEFAULT_ENCODER = "timm/resnet18.a1_in1k"


@dataclass(frozen=True)
class Finetuned:
    encoder: ImageEncoder
    fit: FitResult
    plain_encoder: ImageEncoder
    plain_fit: FitResult


def finetune_network(
    dataset: Dataset,
    plan: PairPlan,
    chosen: ConfiguredMethod,
    features: EncoderSpec,
    hardware: Hardware,
    seed: int,
) -> Finetuned:
    """Train on a dataset without test rows."""
    _check_task(dataset, features.encoder)
    from unshortcut.deep import recipes

    problem, settings = _problem(dataset, seed), chosen.settings
    warnings = check_labels(problem)
    n_unlabelled = int((~dataset.labelled & ~dataset.within(VAL)).sum())
    method = recipes.choose_method(chosen.method.name, problem, bool(plan), n_unlabelled)
    how = recipes.finetuning_of(method)
    use_of_pairs = how.pairs if plan else None
    if settings.pair_penalty is not None and not (use_of_pairs == "penalty" or how.learns_matches):
        raise UnshortcutError(
            f"--pair-penalty only applies when the network trains on pairs, and with {method} "
            "it has none to train on. Leave it out, or use --method grit with pairs."
        )
    if use_of_pairs == "ignored":
        warnings.append(f"The method {method} does not use pairs, so they are ignored.")
    if how.uses_attribute:
        warnings += group_warnings(problem, has_pairs=bool(plan))
    start = image_encoder(str(features.encoder or DEFAULT_ENCODER), features.image_size, hardware)
    recipe = recipes.make_recipe(method, start, problem.trains.sum(), n_unlabelled, seed, settings)

    run = Run(dataset, start, seed)
    examples = run.examples(plan if use_of_pairs == "penalty" else None)
    plain_encoder, plain_fit = trained, fit = run.train(examples, recipe)
    if method != recipes.PLAIN:
        plain_encoder, plain_fit = run.train(examples, recipe.plain(examples))
    if use_of_pairs == "head":
        fit = run.probe(trained, fit, plan)
    notes = (*run.notes, *fit.notes, *_validation_notes(problem, fit, plain_fit))
    fit = replace(fit, notes=notes, warnings=(*warnings, *fit.warnings))
    return Finetuned(trained, fit, plain_encoder, plain_fit)


class Run:
    """The steps of one fine-tune. Rows are sorted by content, so their order changes nothing."""

    def __init__(self, dataset: Dataset, start: ImageEncoder, seed: int) -> None:
        self.prepared = Prepared(take(dataset, dataset.labelled), start, _problem(dataset, seed))
        self.start, self.hardware = start, start.hardware
        order = np.lexsort((dataset.within(VAL), dataset.y, mix(dataset.inputs.hashes)))
        self.rows = dataset.take(order)
        # Where each of the problem's rows has gone.
        self.places = np.argsort(order)[dataset.labelled]
        self.notes: list[str] = []

    def examples(self, plan: PairPlan | None) -> "Examples":
        from unshortcut.deep.examples import Examples
        from unshortcut.deep.images import decode

        rows, seed = self.rows, self.prepared.problem.seed
        a, b, notes = (
            pair_images(plan, self.prepared.rows, self.start, seed, self.hardware)
            if plan
            else ([], [], [])
        )
        self.notes += notes
        inputs = decode([*rows.inputs.values, *a, *b], self.start.size)
        attributes = attribute_codes(rows.attributes).get("attributes", np.empty((len(rows), 0)))
        pairs = len(rows) + np.arange(2 * len(a)).reshape(2, -1).T
        return Examples(
            inputs, rows.y, len(rows.schema.classes), ~rows.within(VAL), attributes, pairs
        )

    def train(self, examples: "Examples", recipe: "Recipe") -> tuple[ImageEncoder, FitResult]:
        from unshortcut.deep.images import train_encoder

        weights, found = self._fsr(examples) if recipe.finetuning.weights == "fsr" else (None, {})
        encoder, head, trained = train_encoder(self.start, examples, recipe, weights)
        held_out = np.full((len(self.rows), examples.n_classes), np.nan)
        if len(checks := examples.validation):
            held_out[checks] = head.scores(
                trained.network.infer(examples.inputs, checks, logits=False)
            )
        notes = (*found.pop("notes", ()), *trained.notes)
        fit = FitResult(
            head, recipe.method, recipe.balanced, trained.settings, notes=notes, **found
        )
        return encoder, replace(fit, held_out=held_out[self.places])

    def probe(self, encoder: ImageEncoder, trained: FitResult, plan: PairPlan) -> FitResult:
        """A new GRIT head on the frozen network, in place of the one that it trained with."""
        features = encoder.encode(self.prepared.rows.inputs)
        frozen = Prepared(self.prepared.rows, encoder, replace(self.prepared.problem, X=features))
        problem, made = add_pairs(frozen.problem, frozen, plan, self.hardware)
        fit = fit_method("grit", problem)
        self.notes += made.notes if made else ()
        note = "The network was then frozen, and GRIT fitted a new head with the pairs."
        return replace(
            fit,
            method=f"{trained.method}+grit",
            settings=trained.settings | fit.settings,
            notes=(*trained.notes, note, *fit.notes),
            # The network trained on the other rows, so no fold really holds them out.
            held_out=np.where(problem.trains[:, None], np.nan, fit.head.scores(features)),
        )

    def _fsr(self, examples: "Examples") -> tuple[np.ndarray, dict[str, Any]]:
        """Weights for the labelled training rows, and what a `FitResult` says of them."""
        problem = with_weak_view(self.prepared, self.hardware)
        margins = strongest_feature_margins(problem)
        weights = contradiction_weights(problem.y, margins, problem.n_classes, 1.0 * problem.trains)
        counts, note, warnings = describe_contradictions(problem, margins)
        placed = np.zeros(len(self.rows))
        placed[self.places] = weights
        return placed[examples.labelled], {
            "diagnostics": {"contradicting": counts},
            "notes": (note, ASSUMPTION),
            "warnings": warnings,
            "row_weights": weights,
            "margins": margins,
        }


def _problem(dataset: Dataset, seed: int) -> Problem:
    """The labelled rows, with a placeholder for the features that no network has made yet."""
    rows = take(dataset, dataset.labelled)
    return as_problem(rows, np.zeros((len(rows), 1)), seed=seed)


def _check_task(dataset: Dataset, encoder: str | Callable | None) -> None:
    if dataset.schema.kind != "image":
        raise UnshortcutError(
            f"--finetune trains an image network, but the input is of kind "
            f"{dataset.schema.kind!r}. Leave it out, or name a column of image paths with --input."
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
        return ["A network is not cross-validated: only validation or test rows can measure it."]
    ours, theirs = (
        np.mean(scores[checks].argmax(axis=1) == problem.y[checks])
        for scores in (fit.held_out, plain.held_out)
    )
    beside = "" if fit is plain else f", against {theirs:.1%} for the network trained plainly"
    return [f"Accuracy on the validation rows is {ours:.1%}{beside}."]
