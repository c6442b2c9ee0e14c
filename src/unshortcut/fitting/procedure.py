"""Everything between reading the rows and having a model, so that it can be repeated on folds."""

from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from unshortcut._errors import UnshortcutError, listing, warn
from unshortcut._files import PathLike
from unshortcut._result import say, silently
from unshortcut.data import Dataset
from unshortcut.data.dataset import TEST
from unshortcut.encoders import make_encoder
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.spectra import SpectrumEncoder, spectrum_features
from unshortcut.estimate import critical_value
from unshortcut.evaluation.thresholds import Goal, set_label_thresholds, set_threshold
from unshortcut.fitting.card import make_card
from unshortcut.fitting.deepened import with_deeper_reliance
from unshortcut.fitting.extent import measure_extent
from unshortcut.fitting.prepare import check_two_classes, head_scale, prepare
from unshortcut.fitting.rates import answering_evenly, at_real_rates
from unshortcut.fitting.sampling import describe_sample, evenly_drawn, is_drawn, without_passed_over
from unshortcut.fitting.spectra import choose_steps
from unshortcut.fitting.steps import as_told, show_pairs, trained_rows, with_learnt_classes
from unshortcut.identity import unit_of_rows
from unshortcut.methods.each_label import fit_each_label
from unshortcut.methods.registry import ConfiguredMethod, configure
from unshortcut.model.checks import Margins
from unshortcut.model.model import ModelContents, Predictor
from unshortcut.pairs import PairPlan, add_pairs, plan_pairs
from unshortcut.prepared import as_problem, take
from unshortcut.problem import PAIR_GAP, FitResult, PairSet, Problem
from unshortcut.seen_rows import RowRecord, sketch_of
from unshortcut.specs import EncoderSpec, Hardware, MethodSpec, PairSpec, Roles, SplitSpec
from unshortcut.tasks import Regression
from unshortcut.tasks.scoring import Decision, Threshold

_NO_HINT = (
    "With no pairs, nothing to ignore and no attribute, this is the plain model. To see what it "
    "leans on, run `unshortcut audit` on the same data."
)
Trained = tuple[Encoder, FitResult]


@dataclass(frozen=True)
class _Fitted:
    robust: Trained
    plain: Trained
    X: np.ndarray  # the labelled rows, in the model's own features
    pairs: PairSet | None = None


@dataclass(frozen=True)
class Procedure:
    roles: Roles  # as the user gave them: they also say how files of pairs are written
    method: MethodSpec
    pairing: PairSpec
    features: EncoderSpec
    hardware: Hardware
    seed: int
    positive: int | None = None
    goal: Goal | None = None
    testing: SplitSpec = field(default_factory=SplitSpec)
    hide_attributes: bool = False
    encoder: Encoder | None = None  # of images or texts, once it has been opened

    def with_encoder(self, dataset: Dataset) -> "Procedure":
        """For images and texts. Whatever can be refused without features is refused first."""
        with silently():
            self._set_up(dataset)
        if not self.method.finetune:
            made = make_encoder(dataset.inputs, dataset.schema, self.features, self.hardware)
            return replace(self, encoder=made)
        from unshortcut.deep.finetune import starting_encoder

        return replace(self, encoder=starting_encoder(dataset, self.features, self.hardware))

    def fit(self, given: Dataset, sheet: PathLike | None = None) -> ModelContents:
        """The model and its plain model, from all but the test rows. `sheet` shows the pairs."""
        dataset, plan, method = self._set_up(given)
        say(*plan.notes)
        learnable, learnt = _learnable_rows(dataset)
        rows = take(learnable, learnable.labelled)
        if self.method.finetune:
            fitted = self._finetune(learnable, plan, method)
        else:
            fitted = self._fit_head(learnable, plan, method, sheet)
        fit = with_deeper_reliance(rows, fitted.robust[1], fitted.plain[1])
        trained = trained_rows(dataset, fit)
        card = make_card(given, fit, trained, self.goal, self.positive, self.seed)
        card["notes"] += describe_sample(dataset)
        if self.method.method == "auto" and fit.method == "plain":
            card["notes"].append(_NO_HINT)
        for message in fit.warnings:
            warn(message)
        holdout = None if self.testing.holdout is None else given.within(TEST)
        return ModelContents(
            dataset.schema,
            self._predictor(*fitted.robust, rows, learnt),
            self._predictor(*fitted.plain, rows, learnt),
            RowRecord.of(given, trained, sketch_of(rows, fitted.X), holdout),
            card,
            measure_extent(fitted.X, unit_of_rows(rows), fitted.pairs),
            _margins(fit, rows, fitted.pairs),
        )

    def _set_up(self, given: Dataset) -> tuple[Dataset, PairPlan, ConfiguredMethod]:
        dataset = as_told(
            given, train_on_val=self.testing.train_on_val, hide_attributes=self.hide_attributes
        )
        check_two_classes(dataset)
        plan = plan_pairs(without_passed_over(dataset), self.pairing, self.roles)
        method = configure(
            self.method,
            dataset.schema.task.fitted_as,
            has_pairs=bool(plan),
            has_attribute=bool(dataset.schema.roles.attribute) and not self.hide_attributes,
            scale=head_scale(dataset, self.features),
            ray=self.hardware.ray,
        )
        return dataset, plan, method

    def _fit_head(
        self, dataset: Dataset, plan: PairPlan, method: ConfiguredMethod, sheet: PathLike | None
    ) -> _Fitted:
        features = choose_steps(dataset, plan, self.features, self.seed)
        prepared = prepare(
            *(dataset, features, self.hardware),
            seed=self.seed,
            weak_view=method.method.uses("weak view") and not plan,
            encoder=self.encoder,
        )
        if self.encoder is None:
            say(f"Features: {prepared.encoder.describe()}")
        problem, made = add_pairs(prepared.problem, prepared, plan, self.hardware)
        doubts = show_pairs(made, prepared, sheet)
        if "spectrum" in method.settings.names():
            spectrum = spectrum_features(prepared.encoder)
            method = replace(method, settings=replace(method.settings, spectrum=spectrum))

        def fit_both(problem: Problem) -> tuple[FitResult, FitResult]:
            robust, plain = method.fit_beside_plain(problem)
            return at_real_rates(problem, robust), at_real_rates(problem, plain)

        has_labels = bool(dataset.schema.label_names)
        robust, plain = fit_each_label(problem, fit_both) if has_labels else fit_both(problem)
        robust = replace(robust, warnings=(*robust.warnings, *doubts))
        if isinstance(prepared.encoder, SpectrumEncoder):
            robust = replace(robust, settings=robust.settings | prepared.encoder.flags())
        encoder = prepared.encoder
        return _Fitted((encoder, robust), (encoder, plain), problem.X, problem.pairs)

    def _finetune(self, dataset: Dataset, plan: PairPlan, method: ConfiguredMethod) -> _Fitted:
        from unshortcut.deep.finetune import finetune_network, starting_encoder

        start = self.encoder or starting_encoder(dataset, self.features, self.hardware)
        (encoder, fit), (plain_encoder, plain) = finetune_network(
            dataset, plan, method, start, self.hardware, self.seed
        )
        rows = take(dataset, dataset.labelled)
        problem = as_problem(rows, encoder.encode(rows.inputs))
        if fit.balanced and not plain.balanced:
            plain = answering_evenly(problem, plain)
        else:
            plain = at_real_rates(problem, plain)
        return _Fitted((encoder, at_real_rates(problem, fit)), (plain_encoder, plain), problem.X)

    def _predictor(
        self, encoder: Encoder, fit: FitResult, rows: Dataset, learnt: np.ndarray
    ) -> Predictor:
        head, offsets = fit.head, fit.offsets
        if not learnt.all():
            head = head.with_classes(learnt)
            offsets = None if offsets is None else learnt * offsets[learnt.cumsum() - 1]
        return Predictor(encoder, head, Decision(offsets, self._threshold(fit, rows, learnt)))

    def _threshold(self, fit: FitResult, rows: Dataset, learnt: np.ndarray) -> Threshold | None:
        if self.goal is None:
            return None
        if fit.held_out is not None:
            fit = replace(fit, held_out=np.where(evenly_drawn(rows), fit.held_out, np.nan))
        if not rows.schema.classes:
            return set_label_thresholds(self.goal, fit, rows.y, rows.schema.task.labels)
        positive = 1 if self.positive is None else self.positive
        if not learnt[positive]:
            raise UnshortcutError(
                "The --positive class has no training rows, so no threshold can be set for it. "
                "Check the split."
            )
        threshold = set_threshold(self.goal, fit, rows.y, int(learnt[:positive].sum()))
        return replace(threshold, positive=positive)


def _margins(fit: FitResult, rows: Dataset, pairs: PairSet | None) -> Margins | None:
    if not isinstance(rows.schema.task, Regression) or fit.held_out is None:
        return None
    gap = np.array(fit.diagnostics.get(PAIR_GAP, 0.0))
    shift = critical_value(len(pairs) - 1) * gap if pairs else 0.0
    return Margins.of(fit.held_out - rows.y, evenly_drawn(rows)[:, 0], rows.attributes, shift)


def _learnable_rows(dataset: Dataset) -> tuple[Dataset, np.ndarray]:
    """The rows that a fit may use, with only the classes that train, and a mask of those."""
    rows, learnt = with_learnt_classes(take(dataset, is_drawn(dataset)))
    if absent := listing(compress(dataset.schema.classes, ~learnt), len(learnt)):
        warn(f"These classes have no training rows, so the model never predicts them: {absent}.")
    return rows, learnt
