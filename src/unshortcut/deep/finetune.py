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
from unshortcut.methods.account import check_labels
from unshortcut.methods.fsr.method import ASSUMPTION, describe_contradictions
from unshortcut.methods.fsr.weights import contradiction_weights, strongest_feature_margins
from unshortcut.methods.options import Options
from unshortcut.methods.registry import fit_method
from unshortcut.pairs.edits import edit_images
from unshortcut.pairs.plan import PairPlan, add_pairs, refuse_changed_labels
from unshortcut.prepared import Prepared, as_problem, take, with_weak_view
from unshortcut.problem import Fit, Problem, attribute_codes
from unshortcut.selection.groups import group_warnings
from unshortcut.specs import Hardware
from unshortcut.units import UNKNOWN, find_keys

if TYPE_CHECKING:
    from unshortcut.deep.examples import Examples
    from unshortcut.deep.methods import Recipe

DEFAULT_ENCODER = "timm/resnet18.a1_in1k"
_AS_PIXELS = {
    "style": "Style pairs for training swap colour statistics alone.",
    "tangent-fourier": "Tangent-Fourier pairs for training are plain Fourier pairs.",
}


@dataclass(frozen=True)
class Finetuned:
    encoder: ImageEncoder
    fit: Fit
    plain_encoder: ImageEncoder
    plain_fit: Fit


def finetune(
    dataset: Dataset,
    plan: PairPlan,
    *,
    method: str = "auto",
    encoder: str | Callable | None = None,
    image_size: int | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    pair_penalty: float | None = None,
    seed: int = 0,
    hardware: Hardware = Hardware(),
) -> Finetuned:
    """Train on a dataset without test rows. Settings left as None get their defaults."""
    _check_task(dataset, encoder)
    from unshortcut.deep import recipes

    problem = _problem(dataset, seed)
    warnings = check_labels(problem)
    n_unlabelled = int((~dataset.labelled & ~dataset.within(VAL)).sum())
    method = recipes.choose_method(method, problem, bool(plan), n_unlabelled)
    probes = bool(plan) and method in recipes.SEMI_SUPERVISED
    trains_on_pairs = bool(plan) and method != "erm" and not probes
    if pair_penalty is not None and not (trains_on_pairs or method == "matchdg"):
        raise UnshortcutError(
            f"--pair-penalty only applies when the network trains on pairs, and with {method} "
            "it has none to train on. Leave it out, or use --method grit with pairs."
        )
    start = image_encoder(str(encoder or DEFAULT_ENCODER), image_size, hardware)
    given = {"epochs": epochs, "batch_size": batch_size, "learning_rate": learning_rate}
    given["pair_penalty"] = pair_penalty
    recipe = recipes.make_recipe(method, start, problem.trains.sum(), n_unlabelled, seed, given)
    run = Run(dataset, start, seed)
    if plan and method == "erm":
        warnings.append("The method erm does not use pairs, so they are ignored.")
    if method in recipes.WITH_ATTRIBUTE:
        warnings += group_warnings(problem, has_pairs=bool(plan))

    examples = run.examples(plan if trains_on_pairs else None)
    trained, fit = run.train(examples, recipe)
    if method == "erm":
        plain_encoder, plain_fit = trained, fit
    else:
        plain_encoder, plain_fit = run.train(examples, recipe.plain(examples))
    if probes:
        fit = run.probe(trained, fit, plan)
    notes = (*run.notes, *fit.notes, *_validation_notes(problem, fit, plain_fit))
    fit = replace(fit, notes=notes, warnings=(*warnings, *fit.warnings))
    return Finetuned(trained, fit, plain_encoder, plain_fit)


class Run:
    """The steps of one fine-tune. The network sees the rows in an order that content decides."""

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

        rows = self.rows
        a, b = self._pair_images(plan) if plan else ([], [])
        inputs = decode([*rows.inputs.values, *a, *b], self.start.size)
        attributes = attribute_codes(rows.attributes).get("attributes", np.empty((len(rows), 0)))
        pairs = len(rows) + np.arange(2 * len(a)).reshape(2, -1).T
        return Examples(
            inputs, rows.y, len(rows.schema.classes), ~rows.within(VAL), attributes, pairs
        )

    def train(self, examples: "Examples", recipe: "Recipe") -> tuple[ImageEncoder, Fit]:
        from unshortcut.deep.images import train_encoder

        weights, found = self._fsr(examples) if recipe.method == "fsr" else (None, {})
        encoder, head, trained = train_encoder(self.start, examples, recipe, weights)
        held_out = np.full((len(self.rows), examples.n_classes), np.nan)
        if len(checks := examples.validation):
            held_out[checks] = head.scores(
                trained.network.infer(examples.inputs, checks, logits=False)
            )
        notes = (*found.pop("notes", ()), *trained.notes)
        fit = Fit(head, recipe.method, recipe.balanced, trained.settings, notes=notes, **found)
        return encoder, replace(fit, held_out=held_out[self.places])

    def probe(self, encoder: ImageEncoder, trained: Fit, plan: PairPlan) -> Fit:
        """A new GRIT head on the frozen network, in place of the one that it trained with."""
        features = encoder.encode(self.prepared.rows.inputs)
        frozen = Prepared(self.prepared.rows, encoder, replace(self.prepared.problem, X=features))
        problem, made = add_pairs(frozen.problem, frozen, plan, self.hardware)
        fit = fit_method("grit", problem, Options())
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

    def _pair_images(self, plan: PairPlan) -> tuple[list[Any], list[Any]]:
        a, b, rows = [], [], self.prepared.rows
        for part in plan.given:
            first, second = (
                find_keys(side.hashes, rows.inputs.hashes) for side in (part.a, part.b)
            )
            both = (first != UNKNOWN) & (second != UNKNOWN)
            refuse_changed_labels(rows, first[both], second[both])
            order = np.lexsort((part.b.hashes, part.a.hashes))
            a += list(part.a.values[order])
            b += list(part.b.values[order])
        if not plan.edits:
            return a, b
        before, after, _ = edit_images(
            plan.editable,
            plan.edits,
            size=self.start.size,
            like=plan.like,
            n_pairs=plan.n_pairs,
            seed=self.prepared.problem.seed,
            hardware=self.hardware,
        )
        self.notes.append(f"Made {len(before):,} pairs by editing training images.")
        self.notes += [note for kind, note in _AS_PIXELS.items() if kind in plan.edits]
        return a + before, b + after

    def _fsr(self, examples: "Examples") -> tuple[np.ndarray, dict[str, Any]]:
        """Weights for the labelled training rows, and the fields of a `Fit` that tell of them."""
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


def _validation_notes(problem: Problem, fit: Fit, plain: Fit) -> list[str]:
    checks = ~problem.trains
    if not checks.any() or fit.held_out is None or plain.held_out is None:
        return ["A network is not cross-validated: only validation or test rows can measure it."]
    ours, theirs = (
        np.mean(scores[checks].argmax(axis=1) == problem.y[checks])
        for scores in (fit.held_out, plain.held_out)
    )
    beside = "" if fit is plain else f", against {theirs:.1%} for the network trained plainly"
    return [f"Accuracy on the validation rows is {ours:.1%}{beside}."]
