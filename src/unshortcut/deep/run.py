"""The steps of one fine-tune: a head on the frozen encoder, then training that must beat it."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from unshortcut._hashing import mix
from unshortcut.data import Dataset
from unshortcut.data.dataset import VAL
from unshortcut.deep.examples import Examples
from unshortcut.deep.holding_out import FEWEST_HELD_ROWS, pairs_set_aside, rows_set_aside
from unshortcut.deep.images import TrainableImages
from unshortcut.deep.methods import Trained, train_network
from unshortcut.deep.recipes import PLAIN, Recipe, make_recipe
from unshortcut.deep.texts import TrainableTexts
from unshortcut.deep.trainable import Trainable
from unshortcut.encoders import ImageEncoder
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.loading import explained_memory
from unshortcut.heads import LinearHead
from unshortcut.methods.contradiction import contradiction_weights, strongest_feature_margins
from unshortcut.methods.finetuning import FinetuneSettings
from unshortcut.methods.fsr.method import ASSUMPTION, describe_contradictions
from unshortcut.methods.registry import fit_method
from unshortcut.pairs import PairPlan, add_pairs, pair_inputs
from unshortcut.prepared import Prepared, as_problem, take, with_features, with_weak_view
from unshortcut.problem import FitResult, Problem, attribute_codes
from unshortcut.selection.groups import group_warnings
from unshortcut.specs import Hardware
from unshortcut.units import find_keys


class Run:
    """Rows and pairs are sorted by content, so their order changes nothing."""

    def __init__(
        self, dataset: Dataset, start: Encoder, hardware: Hardware, seed: int, plan: PairPlan | None
    ) -> None:
        self.start, self.hardware, self.seed, self.plan = start, hardware, seed, plan
        self.trainable: Trainable = (
            TrainableImages(start) if isinstance(start, ImageEncoder) else TrainableTexts(start)  # type: ignore[arg-type]
        )
        order = np.lexsort((dataset.within(VAL), dataset.y, mix(dataset.inputs.hashes)))
        self.rows = dataset.take(order)
        self.labelled = take(self.rows, self.rows.labelled)
        # Where each of the caller's labelled rows is among ours.
        self._places = np.argsort(order[self.rows.labelled])
        self.notes: list[str] = []
        self._held_pair_keys = np.empty(0, np.uint64)
        self._kept: Encoder | None = None

    @cached_property
    def problem(self) -> Problem:
        """The labelled rows and the pairs, with the frozen encoder's features if it has any."""
        problem = as_problem(self.labelled, np.zeros((len(self.labelled), 1)), seed=self.seed)
        if not self.trainable.pretrained:
            return problem
        return self._with_features(problem, self.start, self.plan)

    @cached_property
    def aside(self) -> np.ndarray:
        return rows_set_aside(self.problem)

    @cached_property
    def examples(self) -> Examples:
        rows, problem, is_labelled = self.rows, self.problem, self.rows.labelled
        trains, units = ~rows.within(VAL), rows.inputs.hashes.copy()
        trains[is_labelled], units[is_labelled] = problem.trains & ~self.aside, problem.folds.draws
        attributes = attribute_codes(rows.attributes).get("attributes", np.empty((len(rows), 0)))
        items, pairs = list(rows.inputs.values), {}
        if self.plan:
            given = pair_inputs(self.plan, self.labelled, self.start, self.seed, self.hardware)
            self.notes += given.notes
            order = np.lexsort(given.origins[::-1])
            origins = given.origins[:, order]
            items += [side[index] for side in (given.first, given.second) for index in order]
            sides = len(rows) + np.arange(2 * len(order)).reshape(2, -1).T
            sources = np.array([find_keys(keys, self.labelled.inputs.hashes) for keys in origins])
            held = pairs_set_aside(origins[0], sources, self.aside, self.seed)
            # With too few pairs to hold any out, all of them serve for both.
            pairs = {"pairs": sides, "held_pairs": sides}
            if held.any() and not held.all():
                self._held_pair_keys = origins[0, held]
                pairs = {"pairs": sides[~held], "held_pairs": sides[held]}
        inputs, n_classes = self.trainable.arrays(items), len(rows.schema.classes)
        return Examples(
            inputs, rows.y, n_classes, trains, attributes, units=units, weight=rows.weight, **pairs
        )

    def recipe(self, method: str, settings: FinetuneSettings) -> Recipe:
        return make_recipe(
            method, self.trainable, settings, self.hardware, self.seed, self.examples
        )

    @explained_memory()
    def train(self, recipe: Recipe) -> tuple[Encoder, FitResult]:
        """The trained encoder and its head, or the frozen solution if that is as good."""
        examples, problem = self.examples, self.problem
        if recipe.finetuning.weights == "fsr":
            problem = with_weak_view(Prepared(self.labelled, self.start, problem), self.hardware)
        whole, start = self._starts(problem, recipe)
        if recipe.finetuning.weights == "fsr" and start.method == "fsr":
            examples = self._grouped_by_contradiction(examples, start)
        weights = start.row_weights if recipe.weights_from_start else None
        if weights is not None:
            weights = weights[problem.trains & ~self.aside]
        make_body = partial(self.trainable.body, recipe.blocks, recipe.device)
        head = start.head if self.trainable.pretrained and not recipe.bottleneck else None
        trained = train_network(make_body, examples, recipe, weights, head)  # type: ignore[arg-type]
        settings = {**trained.settings, "train_blocks": recipe.blocks or "all"}
        notes = self._account(recipe, trained)
        if trained.settings.get("blend") == 0:
            encoder = self._kept = self._kept or self.trainable.kept()
            fit = replace(whole, settings=whole.settings | settings, notes=(*notes, *whole.notes))
        else:
            encoder = self.trainable.trained(trained.network.body)
            fit = self._trained_fit(whole, trained, recipe)
            fit = replace(fit, settings=settings, notes=(*notes, *fit.notes))
        return encoder, self._in_callers_order(replace(fit, method=recipe.method))

    def probe(self, encoder: Encoder, trained: FitResult, plan: PairPlan) -> FitResult:
        """A new GRIT head on the frozen network, in place of the one that it trained with."""
        problem = self._with_features(self.problem, encoder, plan)
        fit = fit_method("grit", problem)
        note = "The network was then frozen, and GRIT fitted a new head with the pairs."
        if trained.settings.get("blend") != 0 and fit.held_out is not None:
            # The network trained on the other rows, so no fold really holds them out.
            unseen = self.aside | ~problem.trains
            fit = replace(fit, held_out=np.where(unseen[:, None], fit.held_out, np.nan))
        return replace(
            self._in_callers_order(fit),
            method=f"{trained.method}+grit",
            settings=trained.settings | fit.settings,
            notes=(*trained.notes, note, *fit.notes),
        )

    def _with_features(self, problem: Problem, encoder: Encoder, plan: PairPlan | None) -> Problem:
        problem = with_features(problem, self.labelled, encoder)
        if not plan:
            return problem
        return add_pairs(problem, Prepared(self.labelled, encoder, problem), plan, self.hardware)[0]

    def _starts(self, problem: Problem, recipe: Recipe) -> tuple[FitResult, FitResult]:
        """The frozen solution, and the same without the rows and pairs that are held out."""
        if not self.trainable.pretrained:
            return (_without_features(problem, recipe),) * 2
        name = recipe.frozen_method(problem)
        if recipe.method == PLAIN:
            problem = replace(problem, pairs=None)
        part = replace(problem, trains=problem.trains & ~self.aside)
        if (pairs := part.pairs) is not None:
            part = replace(part, pairs=pairs.take(~np.isin(pairs.keys, self._held_pair_keys)))
        whole = fit_method(name, problem)
        return whole, fit_method(name, part) if pairs or self.aside.any() else whole

    def _grouped_by_contradiction(self, examples: Examples, fsr: FitResult) -> Examples:
        """With no attribute, FSR is judged on the rows that go against the strongest feature."""
        if self.problem.has_attribute or fsr.margins is None:
            return examples
        against = np.zeros((len(self.rows), 1), int)
        against[self.rows.labelled, 0] = fsr.margins < 0
        return replace(examples, attributes=against)

    def _trained_fit(self, whole: FitResult, trained: Trained, recipe: Recipe) -> FitResult:
        examples = self.examples
        held_out = np.full((len(self.rows), examples.n_classes), np.nan)
        if len(rows := examples.validation):
            held_out[rows] = trained.head.scores(trained.held_features)
        is_fsr = recipe.finetuning.weights == "fsr"
        return FitResult(
            trained.head,
            recipe.method,
            recipe.by_group,
            diagnostics=whole.diagnostics if is_fsr else {},
            notes=whole.notes if is_fsr else (),
            warnings=whole.warnings,
            held_out=held_out[self.rows.labelled],
            row_weights=whole.row_weights if recipe.weights_from_start else None,
            margins=whole.margins,
        )

    def _account(self, recipe: Recipe, trained: Trained) -> list[str]:
        """What trained, and what the held-out rows made of it."""
        examples, settings = self.examples, trained.settings
        what = f"The top {recipe.blocks} block(s) of" if recipe.blocks else "Every layer of"
        notes = [f"{what} {self.start.describe()} could change.", *trained.notes]
        blend = settings.get("blend")
        if not len(examples.validation):
            if blend == 0:
                notes.append(
                    f"Under {FEWEST_HELD_ROWS} rows could be held out, too few to show a gain, so "
                    "the model is the head on the frozen encoder. --blend 1 keeps the training."
                )
            return notes
        judges = f"{len(examples.validation):,} held-out rows"
        if len(examples.held_pairs) and recipe.method != PLAIN:
            judges += f" and {len(examples.held_pairs):,} pairs"
        if blend == 0:
            return [
                *notes,
                f"On {judges} that gave no clear gain, so the model is the head on the frozen "
                "encoder, fitted on all training rows.",
            ]
        penalty = settings.get("pair_penalty") if recipe.pair_penalty is None else None
        also = f" and a pair penalty of {penalty:g}" if penalty else ""
        notes.append(f"The {judges} chose the weights of epoch {settings['kept_epoch']:g}{also}.")
        if blend is not None and recipe.blend is None:
            notes.append(
                "On them it clearly beats the head on the frozen encoder, from which it started. "
                f"It keeps {blend:.0%} of each weight's change."
            )
        if self.aside.any():
            notes.append(f"{self.aside.sum():,} of those rows were taken from the training rows.")
        return notes

    def _in_callers_order(self, fit: FitResult) -> FitResult:
        by_row = {name: getattr(fit, name) for name in ("held_out", "row_weights", "margins")}
        return replace(fit, **{k: v[self._places] for k, v in by_row.items() if v is not None})


def _without_features(problem: Problem, recipe: Recipe) -> FitResult:
    """All that is known before a network with random weights trains: FSR's weights, or nothing."""
    no_head = LinearHead(np.empty((0, problem.n_classes)), np.zeros(problem.n_classes))
    if recipe.finetuning.weights != "fsr":
        uses_groups = recipe.finetuning.uses_attribute
        found = group_warnings(problem, has_pairs=recipe.method == "grit") if uses_groups else ()
        return FitResult(no_head, recipe.method, warnings=tuple(found))
    margins = strongest_feature_margins(problem)
    weight = problem.weight * problem.trains
    counts, note, warnings = describe_contradictions(problem, margins)
    return FitResult(
        no_head,
        "fsr",
        diagnostics={"contradicting": counts},
        notes=(note, ASSUMPTION),
        warnings=warnings,
        row_weights=contradiction_weights(problem.y, margins, problem.n_classes, weight),
        margins=margins,
    )
