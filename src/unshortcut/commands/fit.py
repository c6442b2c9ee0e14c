"""Fit a model that avoids a shortcut, and the plain model beside it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np

from unshortcut.commands.declaring import ContactSheet, Data, command, output_flag
from unshortcut.commands.labels import evaluator_for, fit_labels
from unshortcut.commands.terminal import show_result
from unshortcut.core.dataset import TEST, Dataset
from unshortcut.core.duplicates import folds_of
from unshortcut.core.recipe import Recipe
from unshortcut.core.tasks.scoring import Answers
from unshortcut.data.summary import describe
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.direct import remembering_features
from unshortcut.fitting.holdout import TestFold, cross_validation_folds, hold_out
from unshortcut.fitting.model import make_model
from unshortcut.fitting.pipeline import Fit, fit_recipe, set_up, without_fold
from unshortcut.fitting.rows import (
    as_told,
    open_network,
    protect_inputs,
    read_training_data,
    resources_of,
    with_attributes,
    without_leaks,
    without_subject,
)
from unshortcut.fitting.sampling import draw_rows, is_drawn, is_too_large
from unshortcut.hints.attributes.registry import add_attributes
from unshortcut.leakage.choice import choose_folds, with_near_copies
from unshortcut.leakage.test_rows import TestRows, choose_rows
from unshortcut.models.model import Model
from unshortcut.models.predictor import answers_of
from unshortcut.models.thresholds import positive_and_goal
from unshortcut.reports.evaluation import as_given
from unshortcut.reports.result import Result
from unshortcut.utils.cluster import is_main_process
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.files import PathLike
from unshortcut.utils.messages import progress, say, silently


def _show(model: Model, output: Any, as_json: bool) -> None:
    text = str(model)
    if tested := model.card.get("holdout"):
        where = "rows, each tested once" if "folds" in tested else "rows set aside"
        text += f"\n\nOn the {tested['n']:,} {where}:\n{tested}"
    show_result(model.card if as_json else text, output, as_json)


@command(most_used=("output", "label", "attribute", "ignore", "drop", "holdout"), show=_show)
@remembering_features()
def fit(
    data: Data,
    *,
    output: Annotated[
        PathLike | None, output_flag("MODEL", "The model file to write.", ...)
    ] = None,
    contact_sheet: ContactSheet = None,
    recipe: Recipe,
) -> Model:
    """Fit a model that avoids a shortcut, and the plain model beside it.

    `data` is a folder of images, a table, a data frame, an .npz file or a dict of its arrays. The
    keywords are the flags of `unshortcut fit`. Beyond those, `pairs` may be two arrays, frames or
    lists; `ignore` may hold functions that edit a Pillow image or a text; `swap` may be a list of
    sets of terms; and `encoder` may be a function from a list of images or texts to an array.

    Examples
    --------
    >>> from unshortcut.datasets import make_synthetic
    >>> data = make_synthetic(n_samples=500, n_features=30, n_spurious=10)
    >>> model = fit({"X": data.X, "y": data.y}, pairs=data.pairs)
    >>> bool((model.predict(data.X_test) == data.y_test).mean() > 0.9)
    True
    """
    if contact_sheet is not None and (recipe.learning.finetune or not recipe.pairing.makes_pairs):
        raise UnshortcutError(
            "--contact-sheet only applies with --ignore, --swap or --mask, on frozen features. "
            "Leave it out here."
        )
    protect_inputs([output, contact_sheet], data, recipe)
    dataset = without_leaks(read_training_data(data, recipe))
    protect_inputs([output, contact_sheet], dataset)
    positive, said = positive_and_goal(recipe, dataset.schema)[0], []
    if not dataset.inputs.is_tabular:  # their split waits for their features
        say(*(said := describe(as_told(dataset, recipe))))
        _check_before_encoding(dataset, recipe)
    if encoder := open_network(dataset, recipe):
        say(f"Features: {encoder.describe()}")
    dataset, test_folds = _split(dataset, recipe, encoder)
    protect_inputs([output, contact_sheet], dataset)
    say(*(line for line in describe(as_told(dataset, recipe)) if line not in said))

    fit_rows = partial(fit_labels if dataset.schema.label_names else fit_recipe, recipe)
    model = make_model(fit_rows(dataset, encoder, sheet=contact_sheet), dataset)
    if recipe.testing.holdout is not None:
        model.card["holdout"] = _evaluate_holdout(model, dataset, positive)
    if test_folds:
        refit = partial(fit_rows, start=encoder)
        model.card["holdout"] = _cross_validate(model, test_folds, refit, positive)
    if output is not None and is_main_process():
        model.save(output)
    return model


def _check_before_encoding(dataset: Dataset, recipe: Recipe) -> None:
    with silently():
        if (share := recipe.testing.holdout) is not None:
            hold_out(choose_folds(dataset), share, 0)
        if (n_folds := recipe.testing.cross_validate) is not None:
            cross_validation_folds(choose_folds(dataset), n_folds, 0)
        set_up(recipe, dataset)


def _split(
    dataset: Dataset, recipe: Recipe, encoder: Encoder | None
) -> tuple[Dataset, list[TestFold]]:
    """The rows with their folds, attributes and any holdout; and any cross-validation folds."""
    testing, encode = recipe.testing, encoder.encode if encoder and encoder.is_pretrained else None
    is_sampled = testing.cross_validate is None and is_too_large(dataset, recipe)
    dataset = without_subject(choose_folds(dataset, None if is_sampled else encode))
    if testing.cross_validate is not None:
        # Every row is tested, so each needs its attributes, and each fold its own sample.
        dataset = add_attributes(dataset, resources_of(recipe))
        test_folds = cross_validation_folds(dataset, testing.cross_validate, recipe.seed)
        drawn = [TestFold(draw_rows(rows, recipe), tested) for rows, tested in test_folds]
        return draw_rows(dataset, recipe), drawn
    if testing.holdout is not None:
        dataset = hold_out(dataset, testing.holdout, recipe.seed)
    dataset = with_attributes(dataset, recipe)
    if is_sampled and encode:
        dataset = with_near_copies(dataset, dataset.labelled & is_drawn(dataset), encode)
    return dataset, []


def _evaluate_holdout(model: Model, dataset: Dataset, positive: int | None) -> Result:
    tested = dataset.labelled & dataset.within(TEST)
    rows = TestRows.all(tested, f"Evaluating on {tested.sum():,} test rows.")
    if "passed_over" in model.card["rows"]:  # the holdout was not checked for near copies
        encode = model.robust.encoder.encode
        rows = choose_rows(dataset, [model.record], encode=encode, card=model.card)
    evaluator = evaluator_for(dataset, positive, rows.clean)
    answers = evaluator.answers(model, dataset.take(rows.given))
    result = evaluator.report(model.card, [rows.of_clean(each) for each in answers], rows.notes)
    result |= as_given(dataset, rows, positive, answers[0])
    return result


def _cross_validate(
    model: Model,
    test_folds: Sequence[TestFold],
    refit: Callable[[Dataset], Fit],
    positive: int | None,
) -> Result:
    """Repeat the whole fit without each fold, and score all their answers together.

    `model` is the one fitted on every row, for which the figures stand.
    """
    dataset, tested = test_folds[0].dataset, np.any([each.tested for each in test_folds], axis=0)
    evaluator, by_fold = evaluator_for(dataset, positive, tested, folds=len(test_folds)), []
    with progress("Cross-validating", len(test_folds)) as advance:
        for number, (fold, rows) in enumerate(test_folds, 1):
            with without_fold(number, len(test_folds)):
                fitted = refit(fold)
            predictors = fitted.robust, fitted.plain
            by_fold.append(answers_of(predictors, fold.inputs.take(rows), evaluator.positive))
            advance(1)
    masks = [each.tested for each in test_folds]
    answers = [Answers.joined(parts, masks) for parts in zip(*by_fold, strict=True)]
    how = "on the rows before" if folds_of(dataset).rule.time else "without"
    note = (
        f"Each of {tested.sum():,} rows was tested once, by the whole procedure repeated {how} its "
        f"fold ({len(test_folds)} folds). The model itself trained on them all."
    )
    return evaluator.report(model.card, answers, [note])
