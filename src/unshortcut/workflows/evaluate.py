"""`evaluate`: per group, with intervals, beside the plain model or the user's own."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from unshortcut._alignment import align_rows
from unshortcut._errors import UnshortcutError, listing, warn
from unshortcut._files import PathLike
from unshortcut._json import to_json
from unshortcut._result import Result, say
from unshortcut.attributes import Resources, add_attributes, read_labelled_outcomes
from unshortcut.data import Dataset, read_dataset
from unshortcut.data.summary import describe
from unshortcut.encoders.direct import remembering_features
from unshortcut.evaluation.gates import Absent, Gate, Limits, parse_gates
from unshortcut.evaluation.own import own_answers, own_column
from unshortcut.evaluation.page import Scored, model_card, render_page, scored_models
from unshortcut.evaluation.rows import choose_rows
from unshortcut.evaluation.scoring import OWN, Evaluator, as_given
from unshortcut.evaluation.thresholds import implied_positive, positive_index
from unshortcut.external.bound import BoundModel, as_answers
from unshortcut.external.doubts import seen_rows_note
from unshortcut.external.opening import bind_and_check
from unshortcut.external.registry import is_external, open_external, refuse_flags
from unshortcut.external.repair_rows import read_records
from unshortcut.external.spec import ExternalSpec
from unshortcut.fitting.prepare import protect_inputs
from unshortcut.folds import SplitRule
from unshortcut.identity import folds_of
from unshortcut.model.model import Model, ModelContents
from unshortcut.model.storage import open_contents
from unshortcut.pages.previews import hiding_excerpts
from unshortcut.pages.result import PageResult, check_page_path
from unshortcut.prepared import take
from unshortcut.specs import EncoderSpec, Hardware, Roles, with_flags
from unshortcut.splitting import choose_folds, stored_folds, with_near_copies
from unshortcut.tasks.scoring import Answers, Decision, Threshold

_DETECTION = ("sensitivity", "false_positive_rate")


@with_flags(without=("ray",))
@remembering_features()
def evaluate(
    model: Any,
    data: Any = None,
    *,
    output: PathLike | None = None,
    no_excerpts: bool = False,
    theirs: ExternalSpec,
    roles: Roles,
    rows: str | None = None,
    keep_seen: bool = False,
    predictions: Any = None,
    positive: Any = None,
    threshold: float | None = None,
    fail_under: Limits = None,
    fail_over: Limits = None,
    encoder: str | Callable | None = None,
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
    model, data = _model_and_data(model, data, predictions, threshold)
    protect_inputs(output, model, data, EncoderSpec(encoder=encoder))
    check_page_path(output)
    gates = parse_gates(fail_under, fail_over)
    contents, bound = None, None
    if is_external(model):
        bound = _open_external(model, data, roles, theirs, encoder, hardware)
        dataset = bound.with_every_class()
    else:
        refuse_flags(theirs)
        contents = (
            None if model is None else open_contents(model, encoder=encoder, hardware=hardware)
        )
        dataset = _read(data, roles, contents, hardware)
    protect_inputs(output, dataset)
    read = bound.dataset if bound else dataset
    say(*describe(read))
    if positive is None and contents and contents.card.get("positive_was_named", True):
        positive = contents.card.get("positive")
    positive = positive_index(positive, dataset.schema.classes)
    _check_positive(dataset, positive, gates, threshold if predictions is None else None)
    if contents is None:
        records = read_records(model) if bound else []
        fair = choose_rows(dataset, records, rows, keep_seen=keep_seen)
    else:
        encode, card = contents.robust.encoder.encode, contents.card
        fair = choose_rows(
            dataset, [contents.record], rows, keep_seen=keep_seen, encode=encode, card=card
        )
    dataset, split_line = _with_folds(dataset, contents, fair.clean)
    evaluator, given = Evaluator(dataset, positive, fair.clean), take(dataset, fair.given)
    own, notes = None, [*fair.notes, split_line]
    if predictions is not None:
        column = own_column(dataset, align_rows(predictions, data, "predictions"))[fair.given]
        first, assumed = own_answers(column, given, positive, threshold)
        own, notes = fair.of_clean(first), [*notes, *assumed]
    say(*notes)
    with hiding_excerpts(no_excerpts):
        if bound:
            first = _external_answers(bound, given, evaluator.positive, None if own else threshold)
            result, models = _score_external(bound, evaluator, notes, fair.of_clean(first), own)
            about = {"Your model": bound.describe()}
        else:
            answers = evaluator.model_answers(contents, given) if contents else []
            first, answers = answers[0] if answers else first, [*map(fair.of_clean, answers)]
            result = evaluator.report(contents.card if contents else None, answers, notes, own)
            models = scored_models(result, answers, own, contents.card["notes"] if contents else ())
            about = model_card(contents, no_excerpts=no_excerpts) if contents else {}
    result |= as_given(dataset, fair, positive, first)
    if gates:
        _apply_gates(result, gates, evaluator.dataset, roles, contents)
    about["The data, as it was read"] = describe(read, no_excerpts=no_excerpts)
    page = render_page(models, evaluator, about, no_excerpts=no_excerpts)
    summary = f"{bound.doubt}\n\n{result}" if bound and bound.doubt else str(result)
    report = PageResult(result, summary, page, inputs=(model, data))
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


def _read(data: Any, roles: Roles, model: ModelContents | None, hardware: Hardware) -> Dataset:
    if model is None:
        return read_labelled_outcomes(data, roles)
    if inputs := set(roles.drop) & set(model.schema.input_columns):
        raise UnshortcutError(
            f"The model reads {listing(sorted(inputs))}. To drop that, fit again."
        )
    return model.read(data, roles, need_labels=True, hardware=hardware)


def _open_external(
    model: Any, data: Any, roles: Roles, spec: ExternalSpec, encoder: Any, hardware: Hardware
) -> BoundModel:
    if encoder is not None:
        raise UnshortcutError("--encoder is for a model that `fit` made. Leave it out here.")
    opened = open_external(model, spec, hardware)
    resources = Resources(hardware=hardware, encoding=roles.encoding)
    dataset = add_attributes(read_dataset(data, roles), resources)
    bound = bind_and_check(opened, data, dataset, roles, spec)
    if bound.doubt:
        warn(bound.doubt)
    return bound


def _check_positive(
    dataset: Dataset, positive: int | None, gates: list[Gate], threshold: float | None
) -> None:
    """Whatever rests on the class that is looked for must not rest on a guess."""
    uses = [f"The limit on {gate.key} is about" for gate in gates if gate.key.endswith(_DETECTION)]
    uses += [f"--threshold {threshold} is for"] * (threshold is not None)
    if uses and positive is None and len(dataset.schema.classes) == 2:
        implied_positive(dataset.schema.classes, uses[0])


def _with_folds(
    dataset: Dataset, model: ModelContents | None, tested: np.ndarray
) -> tuple[Dataset, str]:
    """With the draws of its intervals, as the fit chose them; and a line on that."""
    if model is None or "split" not in model.card or dataset.schema.roles.random_split:
        dataset = choose_folds(dataset, search=False)
    else:
        dataset = stored_folds(dataset, SplitRule.from_json(model.card["split"]))
    line = str(folds_of(dataset).rule)
    if model is not None:
        dataset = with_near_copies(dataset, tested, model.robust.encoder.encode)
    return dataset, line


def _external_answers(
    bound: BoundModel, rows: Dataset, positive: int | None, threshold: float | None
) -> Answers:
    scores = bound.scores(rows.inputs)
    answers = as_answers(scores, positive)
    if threshold is not None:
        if positive is None or not 0 < threshold < 1:
            raise UnshortcutError(
                "--threshold is a probability, such as 0.3, for the class that --positive names."
            )
        decision = Decision(threshold=Threshold(positive, float(logit(threshold))))
        answers = replace(answers, decided=rows.schema.task.decide(scores, decision))
    return Answers(answers.decided) if bound.scorer.form == "labels" else answers


def _score_external(
    bound: BoundModel,
    evaluator: Evaluator,
    notes: list[str],
    answers: Answers,
    column: Answers | None,
) -> tuple[Result, list[Scored]]:
    """`column` holds the answers of --predictions."""
    rows = evaluator.dataset
    say(seen := seen_rows_note(answers.decided == rows.y))
    result = evaluator.report(None, [], [*filter(None, [bound.doubt]), *notes, seen], answers)
    result |= {"method": "your model", "assumed": bound.describe(), "doubt": bound.doubt or None}
    models = [Scored("your model", result, answers)]
    if column is not None:
        other = to_json(
            evaluator.score(column) | {"comparison": evaluator.compare(answers, column)}
        )
        result |= {OWN: other, "threshold": None}
        models.append(Scored("your predictions", other, column, other["comparison"]))
    return result, models


def _apply_gates(
    result: Result, gates: list[Gate], rows: Dataset, roles: Roles, model: ModelContents | None
) -> None:
    attributes = rows.schema.roles.attribute
    if model is not None and not roles.attribute:
        attributes += model.schema.roles.attribute
    absent = Absent.of(rows, attributes, model.card.get("class_shares", {}) if model else {})
    result["gates"] = [gate.check(result, absent) for gate in gates]
    result["passed"] = all(gate["passed"] for gate in result["gates"])
