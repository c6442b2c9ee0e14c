"""Change your own model so that it avoids a shortcut."""

import html
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from unshortcut.commands.declaring import ContactSheet, Data, NoExcerpts, command, output_flag
from unshortcut.core.dataset import TEST, TRAIN, VAL, Dataset
from unshortcut.core.flags import Flag
from unshortcut.core.folds import N_FOLDS, UNKNOWN
from unshortcut.core.metrics import SMALLEST_JUDGED_GROUP
from unshortcut.core.problem import PairSet
from unshortcut.core.recipe import NOT_FOR_REPAIR, Recipe
from unshortcut.core.tasks.scoring import Answers, Figures
from unshortcut.data.reading import read_dataset
from unshortcut.data.summary import describe
from unshortcut.fitting.holdout import hold_out, refuse_test_rows
from unshortcut.fitting.model import make_card, trained_rows
from unshortcut.fitting.pipeline import (
    Fit,
    FoldFit,
    Prepared,
    cross_fit_recipe,
    prepare,
    set_up,
    train,
)
from unshortcut.fitting.repair import LastLayer, Original, unwanted_columns
from unshortcut.fitting.repair_checks import (
    check_enough_rows,
    confirm_class_order,
    confirm_column_order,
)
from unshortcut.fitting.retraining import Clone, original_of
from unshortcut.fitting.rows import as_told, protect_inputs, read_training_data, resources_of
from unshortcut.hints.attributes.registry import add_attributes
from unshortcut.hints.plan import plan_pairs
from unshortcut.leakage.choice import choose_folds
from unshortcut.leakage.seen_rows import RowRecord
from unshortcut.leakage.test_rows import TestRows, clean_test_rows
from unshortcut.methods.base import FitResult
from unshortcut.models.external.binding import Binding
from unshortcut.models.external.doubts import bind_and_check, seen_rows_note
from unshortcut.models.external.registry import is_external, open_external
from unshortcut.models.external.spec import ExternalSpec
from unshortcut.models.external.writing import attach, check_output, read_records, with_record
from unshortcut.models.model import open_model
from unshortcut.models.predictor import Predictor
from unshortcut.models.thresholds import positive_and_goal
from unshortcut.reports.evaluation import Evaluator, as_given
from unshortcut.reports.html import as_page
from unshortcut.reports.page import render_evaluation_body
from unshortcut.reports.repair import Comparison, Repaired, flip_figures, render_repair
from unshortcut.reports.result import check_page_path
from unshortcut.utils.errors import UnshortcutError, warn
from unshortcut.utils.files import PathLike
from unshortcut.utils.formatting import to_json
from unshortcut.utils.messages import hiding_excerpts, say, silently

_SAME_RATES = "Its mean probabilities are those of your model, so your own threshold still applies."
_KNOWN_ROWS = (
    "Your model seems to know the training rows by heart, so the method is DFR, and none of your "
    "layer is kept. Rows that it has not seen, or --ignore, repair it better."
)
_NO_HINT = (
    "With no pairs, nothing to ignore and no attribute, nothing was removed. To see what your "
    "model leans on, run `unshortcut audit DATA --model MODEL`."
)


@command(
    most_used=("output", "label", "attribute", "ignore", "drop", "classes"), without=NOT_FOR_REPAIR
)
def repair(
    model: Annotated[
        Any, Flag("MODEL", "An ONNX file, torch weights, or a Hugging Face or timm folder or name.")
    ],
    data: Data,
    *,
    output: Annotated[
        PathLike | None, output_flag("OUT", "The repaired model to write, in the same format.", ...)
    ] = None,
    report: Annotated[
        PathLike | None, Flag("PAGE", "Write the before-and-after report (.html).")
    ] = None,
    no_excerpts: NoExcerpts = False,
    contact_sheet: ContactSheet = None,
    theirs: ExternalSpec,
    recipe: Recipe,
) -> Repaired:
    """Change your own model so that it avoids a shortcut.

    The keywords are the flags of `unshortcut repair`, and the hints are those of `fit`. `model` may
    also be a torch module, a transformers model or pipeline, or a model or pipeline of
    scikit-learn, XGBoost or LightGBM. Its last linear layer is refitted; if it has none, a clone is
    trained. It is never changed itself.

    Returns
    -------
    dict
        The figures of `evaluate` for the repaired model, the same under `original`, `verdict`,
        `flips` and `card`. Its attribute `model` is the repaired model, of the original's kind.
    """
    protect_inputs([report, contact_sheet], model, data, recipe, theirs.classes)
    check_page_path(report)
    if contact_sheet is not None and not recipe.pairing.makes_pairs:
        raise UnshortcutError("--contact-sheet only applies with --ignore, --swap or --mask.")
    if not is_external(model):
        open_model(model)  # which explains a file that is nobody's model
        raise UnshortcutError("`fit` made this model. To change it, fit again with the new hints.")
    if recipe.roles.task == "multilabel":
        raise UnshortcutError(
            "repair takes one label at a time. Give one yes/no column as --label."
        )
    opened = open_external(model, theirs, recipe.hardware)
    if output is not None:
        check_output(
            output, opened, model, [data, recipe.pairing.pairs, recipe.pairing.swap, report]
        )
    read = _read(data, recipe)
    say(*describe(as_told(read, recipe)))
    binding = bind_and_check(opened, data, read, recipe.roles, theirs)
    if binding.doubt:
        raise UnshortcutError(binding.doubt)
    original = original_of(binding)
    _check_before_encoding(binding, original, recipe, wants_page=report is not None)
    confirm_class_order(binding)

    encode = original.features_of
    divided = choose_folds(binding.dataset, encode)
    if recipe.testing.holdout is not None:
        divided = hold_out(divided, recipe.testing.holdout, recipe.seed)
    binding = replace(binding, dataset=add_attributes(divided, resources_of(recipe)))
    protect_inputs([report, contact_sheet], binding.dataset)
    given = binding.with_every_class(binding.dataset)
    tested, test_rows = given.labelled & given.within(TEST), None
    if recipe.testing.holdout is not None:
        test_rows = TestRows.all(tested)
    elif tested.any():
        test_rows = clean_test_rows(given, encode)
    earlier = [record.find(given).trained for record in read_records(model)]
    unseen = ~np.any([np.zeros(len(given), bool), *earlier], axis=0)
    plan = None
    if not original.has_true_labels:
        # Its answers may differ within a pair, as labels may not, so the pairs are checked first.
        plan = plan_pairs(given, recipe.pairing, recipe.roles)
        given = choose_folds(_with_own_answers(given, binding.predictor), encode)

    is_clone = isinstance(original, Clone)
    prepared = prepare(recipe, given, original, sheet=contact_sheet, plan=plan)
    fit = train(prepared, with_plain=_has_hint(prepared) and (bool(test_rows) or is_clone))
    confirm_column_order(binding, original.predictor, fit.robust)
    check_enough_rows(fit)
    trained = _encoded_rows(fit) & trained_rows(fit)
    card = make_card(recipe, given, _with_notes(fit, recipe, original), trained, has_plain=False)
    with hiding_excerpts(no_excerpts):
        figures, compared = _evaluate(fit, given, test_rows, unseen, card)
    holdout = None if recipe.testing.holdout is None else given.within(TEST)
    record = with_record(model, RowRecord.of(given, trained, holdout=holdout))
    repaired, check = original.deliver(fit.robust, record, output)
    attach(repaired, record)

    figures = to_json(figures | {"card": card, "assumed": binding.describe(), "check": check})
    summary = render_repair(figures)
    page = f'<meta charset="utf-8"><pre>{html.escape(summary)}</pre>'
    if compared:
        about = {
            "Your model": binding.describe(),
            "Method": [card["method"], *card["notes"]],
            "Warnings of the repair": card["warnings"],
            "The data, as it was read": describe(binding.dataset, no_excerpts=no_excerpts),
            "The written model": [check],
        }
        models, evaluator = compared.models(figures), compared.evaluator
        body = render_evaluation_body(models, evaluator, about, no_excerpts=no_excerpts)
        page = as_page("evaluation", body)
    result = Repaired(figures, summary, page, (model, data, output))
    result.model = repaired
    if report is not None:
        result.save(report)
    return result


def _read(data: Any, recipe: Recipe) -> Dataset:
    """The data as `fit` reads it. Beside pairs, it may lack labels."""
    roles, pairing = recipe.roles, recipe.pairing
    try:
        return read_training_data(data, recipe)
    except UnshortcutError:
        if roles.label or roles.attribute or roles.task == "regression" or not pairing.has_pairs:
            raise
        joining = replace(roles, pair_id=pairing.pair_id if pairing.pairs is None else None)
        dataset = read_dataset(data, joining, need_labels=False, mask=pairing.mask)
        if dataset.labelled.any():
            raise
    return replace(dataset, split=np.full(len(dataset), TRAIN))


def _check_before_encoding(
    binding: Binding, original: Original, recipe: Recipe, *, wants_page: bool
) -> None:
    dataset, n_folds = binding.with_every_class(binding.dataset), recipe.testing.cross_validate
    if n_folds is not None:
        refuse_test_rows(dataset, "--cross-validate")
    if n_folds is not None and not 2 <= n_folds <= len(dataset):
        raise UnshortcutError(f"--cross-validate is from 2 to the number of rows, not {n_folds}.")
    if not original.has_true_labels and (wants_page or recipe.testing.holdout):
        raise UnshortcutError("--report and --holdout need labels. Name them with --label.")
    if recipe.threshold is not None and len(dataset.schema.classes) != 2:
        raise UnshortcutError("Only a model of two classes can hold a --threshold in its bias.")
    positive_and_goal(recipe, dataset.schema)
    if not dataset.inputs.is_tabular:
        with silently():
            set_up(recipe, dataset, original)


def _with_own_answers(dataset: Dataset, predictor: Predictor) -> Dataset:
    y = predictor.scores(dataset.inputs).argmax(axis=1)
    if len(np.unique(y)) < 2:
        raise UnshortcutError(
            "The data has no labels, and your model gives every row the same answer, so there is "
            "nothing to keep. Name the labels with --label, or give rows of several classes."
        )
    warn("The data has no labels, so your model's own answers are the targets (or give --label).")
    return replace(dataset, y=y)


def _has_hint(prepared: Prepared) -> bool:
    """If so, the same repair without the hint shows what refitting alone would gain."""
    original, problem = prepared.original, prepared.encoded.problem
    assert original is not None
    is_told = problem.has_attribute or problem.pairs is not None
    return original.has_true_labels and (is_told or bool(unwanted_columns(prepared.dataset)))


def _encoded_rows(fit: Fit) -> np.ndarray:
    """A mask of the data's rows that are those of the fit's problem."""
    dataset = fit.prepared.dataset
    is_learnt = fit.prepared.learnt[dataset.y] if dataset.schema.classes else True
    return dataset.labelled & is_learnt & ~dataset.within(TEST)


def _with_notes(fit: Fit, recipe: Recipe, original: Original) -> FitResult:
    result, keeps_rates = fit.result, isinstance(original, LastLayer) and original.keeps_rates
    notes = [_NO_HINT] * (
        recipe.learning.method == "auto"
        and not _has_hint(fit.prepared)
        and original.has_true_labels
    )
    notes += [_KNOWN_ROWS] * (fit.prepared.recipe.learning != recipe.learning)
    has_threshold = len(original.predictor.task.classes) == 2 and recipe.threshold is None
    notes += [_SAME_RATES] * (has_threshold and keeps_rates)
    if n_others := (~fit.prepared.learnt).sum():
        notes.append(f"The {n_others:,} classes without training rows keep their own weights.")
    return replace(
        result,
        balanced=result.balanced and not keeps_rates,
        notes=(*result.notes, *notes),
    )


def _evaluate(
    fit: Fit, dataset: Dataset, test_rows: TestRows | None, unseen: np.ndarray, card: Figures
) -> tuple[Figures, Comparison | None]:
    """Against their model: on test rows, or else by repeating the repair without each fold.

    Only `unseen` rows judge, which are those that no earlier repair of it trained on.
    """
    recipe, original, problem = fit.prepared.recipe, fit.prepared.original, fit.problem
    assert original is not None
    n_folds, before = recipe.testing.cross_validate or N_FOLDS, original.predictor
    has_hint = _has_hint(fit.prepared)
    # Validation rows judge if there are any, since their model did not train on those.
    is_validation = dataset.within(VAL)[_encoded_rows(fit)]
    judged, folds = is_validation | (not is_validation.any()), np.full(len(problem), UNKNOWN)
    if test_rows:
        test_rows = replace(
            test_rows, clean=test_rows.clean & unseen, given=test_rows.given & unseen
        )
    else:
        judged &= unseen[_encoded_rows(fit)]
    if (
        not unseen.all()
        and (test_rows.clean if test_rows else judged).sum() < SMALLEST_JUDGED_GROUP
    ):
        raise UnshortcutError(
            "An earlier repair of this model trained on these rows, so they cannot test it. Give "
            "other rows, or repair the original once, with all of the hints."
        )
    strata = problem.task.strata(problem.y[judged])
    folds[judged] = problem.folds.take(judged).assign(n_folds, strata, problem.seed + 1)
    # With test rows, one fold is enough: it only measures flips on held-out pairs.
    n_used = int(problem.pairs is not None) if test_rows else n_folds
    with_plain = has_hint and not test_rows
    repeats = cross_fit_recipe(fit.prepared, folds, n_folds, n_used, with_plain=with_plain)
    flips = _flips(before, repeats)

    positive = positive_and_goal(recipe, dataset.schema)[0]
    looked_for = 1 if positive is None and len(dataset.schema.classes) == 2 else positive

    def answers_on(X: np.ndarray, one: Fit) -> list[Answers]:
        predictors = [one.robust, before, *[one.plain] * has_hint]
        return [each.answers(X, looked_for) for each in predictors]

    if rows := test_rows:
        answers = answers_on(before.encoder.encode(dataset.inputs.take(rows.given)), fit)
        notes = [f"Evaluating on {rows.clean.sum():,} test rows.", *rows.notes]
    else:
        tested = _encoded_rows(fit)
        tested[tested] = judged
        by_fold = [answers_on(problem.X[each.rows], each.fit) for each in repeats]
        masks, rows = [each.rows for each in repeats], TestRows.all(tested)
        answers = [Answers.joined(parts, masks) for parts in zip(*by_fold, strict=True)]
        notes = [
            f"Each of {tested.sum():,} {'validation ' * is_validation.any().item()}rows was tested "
            f"once, by the repair repeated without its fold ({n_folds} folds)."
        ]
    notes += ["Rows that an earlier repair trained on were not tested."] * (not unseen.all())
    if not original.has_true_labels:
        kept = answers[0].decided == answers[1].decided
        return {"n": len(kept), "agreement": kept.mean(), "flips": flips}, None
    evaluator = Evaluator(dataset, positive, rows.clean, folds=None if test_rows else n_folds)
    compared = Comparison(evaluator, *map(rows.of_clean, answers))
    if not isinstance(original, Clone):  # which is best given the training rows
        notes.append(seen_rows_note(compared.before.decided == evaluator.dataset.y))
    figures = compared.figures(card["method"], notes, flips) | {"flips": flips}
    figures["dropped"] = [name for name in unwanted_columns(dataset) if name in recipe.roles.drop]
    return figures | as_given(dataset, rows, positive, answers[0]), compared


def _flips(before: Predictor, repeats: Sequence[FoldFit]) -> Figures | None:
    """How often the answer changes within a held-out pair, before the repair and after."""

    def flipped(predictor: Predictor, pairs: PairSet) -> np.ndarray:
        first, second = (predictor.answers(side, None).decided for side in (pairs.a, pairs.b))
        return first != second

    held = [(each.fit.robust, each.pairs) for each in repeats if each.pairs]
    if not held or not before.task.classes:
        return None
    flips = [np.c_[flipped(before, pairs), flipped(after, pairs)] for after, pairs in held]
    return flip_figures(np.concatenate(flips), np.concatenate([pairs.keys for _, pairs in held]))
