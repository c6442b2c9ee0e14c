"""Score a model per group, with intervals, beside the plain model."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from scipy.special import logit

from unshortcut.commands.declaring import MovedEncoder, NoExcerpts, command, output_flag
from unshortcut.commands.labels import evaluator_for, render_labels_body
from unshortcut.commands.terminal import show_result
from unshortcut.core.dataset import Dataset
from unshortcut.core.duplicates import folds_of
from unshortcut.core.flags import Flag
from unshortcut.core.folds import SplitRule
from unshortcut.core.recipe import POSITIVE, Hardware, Recipe, Roles
from unshortcut.core.tasks.scoring import Answers, Decision, Threshold
from unshortcut.data.reading import read_dataset
from unshortcut.data.summary import describe
from unshortcut.encoders.direct import remembering_features
from unshortcut.fitting.rows import protect_inputs
from unshortcut.hints.attributes.registry import add_attributes, read_labelled_outcomes
from unshortcut.hints.attributes.rule import Resources
from unshortcut.leakage.choice import choose_folds, stored_folds, with_near_copies
from unshortcut.leakage.test_rows import choose_rows
from unshortcut.models.external.binding import Binding
from unshortcut.models.external.doubts import bind_and_check, seen_rows_note
from unshortcut.models.external.registry import is_external, open_external, refuse_flags
from unshortcut.models.external.spec import ExternalSpec
from unshortcut.models.external.writing import read_records
from unshortcut.models.model import Model, open_model, read_like_model
from unshortcut.models.predictor import answers_of
from unshortcut.models.thresholds import implied_positive, positive_index
from unshortcut.reports.evaluation import OWN, Evaluator, as_given
from unshortcut.reports.gates import Absent, Gate, Limits, parse_gates
from unshortcut.reports.html import as_page
from unshortcut.reports.page import (
    YOUR_MODEL,
    Scored,
    model_card,
    render_evaluation_body,
    scored_models,
)
from unshortcut.reports.predictions import own_answers, own_column
from unshortcut.reports.result import PageResult, Result, check_page_path
from unshortcut.utils.errors import UnshortcutError, listing, warn
from unshortcut.utils.files import PathLike
from unshortcut.utils.formatting import to_json
from unshortcut.utils.frames import align_rows
from unshortcut.utils.messages import hiding_excerpts, say

_FAIL_UNDER = Flag(
    "KEY=VALUE",
    "Exit with code 1 if a figure is lower, as in worst_group_accuracy=0.8. Repeatable.",
    list[str],
)
_FAIL_OVER = Flag("KEY=VALUE", "The same if an error, such as rmse, is higher.", list[str])
_DETECTION = ("sensitivity", "false_positive_rate")


def _show(result: PageResult, output: Any, as_json: bool) -> None:
    show_result(result, output, as_json)
    if not result.get("passed", True):
        raise SystemExit(1)


@command(
    most_used=("output", "label", "attribute", "positive", "fail_under", "predictions"),
    without=("ray",),
    show=_show,
)
@remembering_features()
def evaluate(
    model: Annotated[
        Any,
        Flag(
            "MODEL", "A file of fit's, or your own model. With --predictions, it may be left out."
        ),
    ],
    data: Annotated[Any, Flag("DATA", "Labelled rows.")] = None,
    *,
    output: Annotated[
        PathLike | None, output_flag("PAGE", "Write the before-and-after report (.html).")
    ] = None,
    no_excerpts: NoExcerpts = False,
    rows: Annotated[
        str | None, Flag("SPLIT", "The rows to score: test (default, if any), val, train or all.")
    ] = None,
    keep_seen: Annotated[
        bool, Flag(None, "Also score rows that the model trained on.", bool)
    ] = False,
    predictions: Annotated[
        Any, Flag("COL", "The labels or scores of the model that you run today.")
    ] = None,
    positive: Annotated[Any, POSITIVE] = None,
    threshold: Annotated[
        float | None,
        Flag("X", "The score from which your model or --predictions means positive.", float),
    ] = None,
    fail_under: Annotated[Limits, _FAIL_UNDER] = None,
    fail_over: Annotated[Limits, _FAIL_OVER] = None,
    encoder: MovedEncoder = None,
    theirs: ExternalSpec,
    roles: Roles,
    hardware: Hardware,
) -> PageResult:
    """Score a model on labelled rows that it did not train on.

    The keywords are the flags of `unshortcut evaluate`. Columns default to those of the fit.
    `model` may also be your own, of any kind that `audit` takes.
    `predictions`, a column or an array of labels or scores, brings in the model that you run
    today; with it, `evaluate(data, predictions=...)` needs no model of ours. `fail_under` and
    `fail_over` are dicts, or texts such as "accuracy=0.8"; the result then has `passed`.

    Returns
    -------
    dict
        `accuracy`, `worst_group_accuracy`, `groups`, the same under `plain`, `verdict` and
        `trade`. Print it for the table. It shows as the report's page in a notebook, and has
        `html` and `save(path)`.
    """
    source, data = _model_and_data(model, data, predictions, threshold)
    protect_inputs(output, source, data, Recipe.of(encoder=encoder))
    check_page_path(output)
    gates, ours, binding = parse_gates(fail_under, fail_over), None, None
    if is_external(source):
        binding = _open_external(source, data, roles, theirs, encoder, hardware)
        read = binding.dataset
    else:
        refuse_flags(theirs)
        ours = None if source is None else open_model(source, encoder=encoder, hardware=hardware)
        read = _read(data, roles, ours, hardware)
    dataset = binding.with_every_class(read) if binding else read
    protect_inputs(output, dataset)
    say(*describe(read))
    if positive is None and ours and ours.card.get("positive_was_named", True):
        positive = ours.card.get("positive")
    positive = positive_index(positive, dataset.schema.classes)
    _check_positive(dataset, positive, gates, threshold if predictions is None else None)

    choose = partial(choose_rows, dataset, which=rows, keep_seen=keep_seen)
    if ours:
        fair = choose([ours.record], encode=ours.robust.encoder.encode, card=ours.card)
    else:
        fair = choose(read_records(source) if binding else [])
    dataset, split_line = _with_folds(dataset, ours, fair.clean)
    evaluator, given = evaluator_for(dataset, positive, fair.clean), dataset.take(fair.given)
    own, notes = None, [*fair.notes, split_line]
    if predictions is not None:
        column = own_column(dataset, align_rows(predictions, data, "predictions"))[fair.given]
        first, assumed = own_answers(column, given, positive, threshold)
        own, notes = fair.of_clean(first), [*notes, *assumed]
    say(*notes)

    with hiding_excerpts(no_excerpts):
        if binding:
            cut = None if own else threshold
            first = _external_answers(binding, given, evaluator.positive, cut)
            result, models = _score_external(binding, evaluator, notes, fair.of_clean(first), own)
            about = {"Your model": binding.describe()}
        else:
            answers = evaluator.answers(ours, given) if ours else []
            first, answers = answers[0] if answers else first, [*map(fair.of_clean, answers)]
            result = evaluator.report(ours.card if ours else None, answers, notes, own)
            models = scored_models(result, answers, own, ours.card["diagnostics"] if ours else {})
            about = model_card(ours, no_excerpts=no_excerpts) if ours else {}
    result |= as_given(dataset, fair, positive, first)
    if gates:
        _apply_gates(result, gates, evaluator.dataset, roles, ours)
    about["The data, as it was read"] = describe(read, no_excerpts=no_excerpts)
    render_body = render_labels_body if dataset.schema.label_names else render_evaluation_body
    page = as_page("evaluation", render_body(models, evaluator, about, no_excerpts=no_excerpts))
    summary = f"{binding.doubt}\n\n{result}" if binding and binding.doubt else str(result)
    report = PageResult(result, summary, page, inputs=(source, data))
    if output is not None:
        report.save(output)
    return report


def _model_and_data(
    model: Any, data: Any, predictions: Any, threshold: float | None
) -> tuple[Any, Any]:
    if data is None and (predictions is None or isinstance(model, Model)):
        raise UnshortcutError(
            "evaluate needs a model and data, or data and --predictions COL, the column with "
            "your own model's answers."
        )
    if data is None:
        model, data = None, model
    if model is None and predictions is None:
        raise UnshortcutError(
            "With no model, name the column of your model's answers: --predictions COL."
        )
    if threshold is not None and predictions is None and not is_external(model):
        raise UnshortcutError(
            "Here --threshold is for the scores of --predictions. Set the model's own in fit."
        )
    return model, data


def _read(data: Any, roles: Roles, model: Model | None, hardware: Hardware) -> Dataset:
    if model is None:
        return read_labelled_outcomes(data, roles)
    if inputs := set(roles.drop) & set(model.schema.input_columns):
        raise UnshortcutError(
            f"The model reads {listing(sorted(inputs))}. To drop that, fit again."
        )
    dataset = read_like_model(model, data, roles, need_labels=True)
    return add_attributes(dataset, Resources(hardware=hardware, encoding=roles.encoding))


def _open_external(
    model: Any, data: Any, roles: Roles, spec: ExternalSpec, encoder: Any, hardware: Hardware
) -> Binding:
    if encoder is not None:
        raise UnshortcutError("--encoder is for a model that `fit` made. Leave it out here.")
    opened = open_external(model, spec, hardware)
    resources = Resources(hardware=hardware, encoding=roles.encoding)
    dataset = add_attributes(read_dataset(data, roles), resources)
    binding = bind_and_check(opened, data, dataset, roles, spec)
    if binding.doubt:
        warn(binding.doubt)
    return binding


def _check_positive(
    dataset: Dataset, positive: int | None, gates: list[Gate], threshold: float | None
) -> None:
    """Refuse a limit or a threshold that needs a positive class, if none is named or implied."""
    uses = [f"The limit on {gate.key} is about" for gate in gates if gate.key.endswith(_DETECTION)]
    uses += [f"--threshold {threshold} is for"] * (threshold is not None)
    if uses and positive is None and len(dataset.schema.classes) == 2:
        implied_positive(dataset.schema.classes, uses[0])


def _with_folds(dataset: Dataset, model: Model | None, tested: np.ndarray) -> tuple[Dataset, str]:
    """The data with the units and order that intervals cluster by; and a line on the split."""
    if model is None or "split" not in model.card or dataset.schema.roles.random_split:
        dataset = choose_folds(dataset, search=False)
    else:
        dataset = stored_folds(dataset, SplitRule.from_json(model.card["split"]))
    line = str(folds_of(dataset).rule)
    if model is not None:
        dataset = with_near_copies(dataset, tested, model.robust.encoder.encode)
    return dataset, line


def _external_answers(
    binding: Binding, rows: Dataset, positive: int | None, threshold: float | None
) -> Answers:
    predictor = binding.predictor
    if threshold is not None:
        if binding.answering.part == "labels" or binding.model.task == "regression":
            raise UnshortcutError(
                "Your model gives no probabilities that agree with its labels. Leave out "
                "--threshold or, in Python, pass its function that gives them."
            )
        if positive is None or not 0 < threshold < 1:
            raise UnshortcutError(
                "--threshold is a probability, such as 0.3, for the class that --positive names."
            )
        cut = Threshold(positive, float(logit(threshold)))
        predictor = replace(
            binding, answering=replace(binding.answering, follows_label=False)
        ).predictor
        predictor = replace(predictor, decision=Decision(threshold=cut))
    (answers,) = answers_of([predictor], rows.inputs, positive)
    return Answers(answers.decided) if binding.answering.part == "labels" else answers


def _score_external(
    binding: Binding,
    evaluator: Evaluator,
    notes: list[str],
    answers: Answers,
    column: Answers | None,
) -> tuple[Result, list[Scored]]:
    """`column` holds the answers of --predictions."""
    rows = evaluator.dataset
    say(seen := seen_rows_note(answers.decided == rows.y))
    result = evaluator.report(None, [], [*filter(None, [binding.doubt]), *notes, seen], answers)
    result |= {
        "method": "your model",
        "assumed": binding.describe(),
        "doubt": binding.doubt or None,
    }
    models = [Scored(YOUR_MODEL, result, answers)]
    if column is not None:
        other = to_json(
            evaluator.score(column) | {"comparison": evaluator.compare(answers, column)}
        )
        result |= {OWN: other, "threshold": None}
        models.append(Scored("your predictions", other, column, other["comparison"]))
    return result, models


def _apply_gates(
    result: Result, gates: list[Gate], rows: Dataset, roles: Roles, model: Model | None
) -> None:
    attributes = rows.schema.roles.attribute
    if model is not None and not roles.attribute:
        attributes += model.schema.roles.attribute
    absent = Absent.of(rows, attributes, model.card.get("class_shares", {}) if model else {})
    result["gates"] = [gate.check(result, absent) for gate in gates]
    result["passed"] = all(gate["passed"] for gate in result["gates"])
