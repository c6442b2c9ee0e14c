"""`repair`: a new last layer for the user's own model, written in that model's format."""

from dataclasses import replace
from typing import Any

from unshortcut._errors import UnshortcutError, warn
from unshortcut._files import PathLike
from unshortcut._result import say, silently
from unshortcut.attributes import Resources, add_attributes
from unshortcut.data import Dataset
from unshortcut.data.dataset import TEST
from unshortcut.data.summary import describe
from unshortcut.evaluation.thresholds import positive_and_goal
from unshortcut.external.base import NUMBERS, Layer
from unshortcut.external.bound import BoundModel
from unshortcut.external.encoder import ExternalEncoder
from unshortcut.external.opening import bind_and_check
from unshortcut.external.registry import is_external, open_external
from unshortcut.external.repair_rows import attach, with_record
from unshortcut.external.spec import NOT_FOR_REPAIR, ExternalSpec
from unshortcut.fitting.card import make_card
from unshortcut.fitting.prepare import hide_attributes, protect_inputs
from unshortcut.fitting.steps import as_told, trained_rows
from unshortcut.methods.registry import ConfiguredMethod, configure
from unshortcut.model.storage import open_contents
from unshortcut.pages.previews import hiding_excerpts
from unshortcut.pages.result import check_page_path
from unshortcut.pairs import PairPlan, plan_pairs
from unshortcut.repairing.layer import LayerPart
from unshortcut.repairing.problem import gather, read_rows, with_column_pairs, with_own_answers
from unshortcut.repairing.procedure import LayerRefit
from unshortcut.repairing.report import Repaired
from unshortcut.repairing.testing import Trial
from unshortcut.repairing.writing import check_output, write_checked
from unshortcut.seen_rows import RowRecord
from unshortcut.specs import Hardware, MethodSpec, PairSpec, Roles, SplitSpec, with_flags
from unshortcut.splitting import choose_folds, hold_out

_SAME_RATES = "Its mean probabilities are those of your model, so your own threshold still applies."
_NO_HINT = (
    "With no pairs, nothing to ignore and no attribute, nothing was removed. To see what your "
    "model leans on, run `unshortcut audit DATA --model MODEL`."
)


@with_flags(without=NOT_FOR_REPAIR)
def repair(
    model: Any,
    data: Any,
    *,
    output: PathLike | None = None,
    report: PathLike | None = None,
    no_excerpts: bool = False,
    theirs: ExternalSpec,
    roles: Roles,
    no_attribute: bool = False,
    pairing: PairSpec,
    contact_sheet: PathLike | None = None,
    chosen: MethodSpec,
    testing: SplitSpec,
    positive: Any = None,
    threshold: str | float | None = None,
    hardware: Hardware,
    seed: int = 0,
) -> Repaired:
    """Refit the last layer of your own model so that it avoids a shortcut.

    The keywords are the flags of `unshortcut repair`, and the hints are those of `fit`. `model` may
    also be a torch module, a transformers model or pipeline, or a scikit-learn pipeline that ends
    in a linear classifier. It is never changed.

    Returns
    -------
    dict
        The figures of `evaluate` for the repaired model, the same under `original`, `verdict`,
        `flips` and `card`. Its attribute `model` is the repaired model, of the original's kind.
    """
    protect_inputs([report, contact_sheet], model, data, pairing, theirs.classes)
    check_page_path(report)
    if contact_sheet is not None and not (pairing.ignore or pairing.swap or pairing.mask):
        raise UnshortcutError("--contact-sheet only applies with --ignore, --swap or --mask.")
    _refuse_our_models(model)
    opened = open_external(model, theirs, hardware)
    if output is not None:
        check_output(output, opened, model, [data, pairing.pairs, pairing.swap, report])
    read = read_rows(data, roles, pairing)
    say(*describe(hide_attributes(read) if no_attribute else read))
    bound = bind_and_check(opened, data, read, roles, theirs)
    layer, has_labels = _layer_to_repair(bound), bool(read.labelled.any())
    Trial.check(read, testing, wants_page=report is not None)
    classes = bound.order.classes
    if threshold is not None and len(classes) != 2:
        raise UnshortcutError("Only a model of two classes can hold a --threshold in its bias.")
    positive, goal = positive_and_goal(positive, threshold, bound.with_every_class().schema)

    def set_up(given: Dataset) -> tuple[Dataset, PairPlan, ConfiguredMethod]:
        # Their model has not trained on the validation rows, so `auto` learns from those too.
        train_on_val = testing.train_on_val or chosen.method == "auto"
        dataset = as_told(given, train_on_val=train_on_val, hide_attributes=no_attribute)
        plan = plan_pairs(dataset, pairing, roles)
        if chosen.method in ("auto", "grit", "grit-soft"):
            plan = with_column_pairs(plan, dataset, seed)
        has_attribute = bool(given.schema.roles.attribute) and not no_attribute
        # Without labels, balancing classes would move the very answers that are to be kept.
        context = {} if has_labels else {"balance": False}
        known = {"has_pairs": bool(plan), "has_attribute": has_attribute}
        return dataset, plan, configure(chosen, "classification", **known, **context)

    is_table = bound.dataset.schema.kind in NUMBERS
    if not is_table:
        with silently():  # whatever can be refused is, before the network has run
            set_up(bound.with_every_class())
    encode = ExternalEncoder(bound.scorer.asker).encode
    divided = choose_folds(bound.dataset, encode)
    if testing.holdout is not None:
        divided = hold_out(divided, testing.holdout, seed)
    resources = Resources(hardware=hardware, encoding=roles.encoding)
    bound = replace(bound, dataset=add_attributes(divided, resources))
    protect_inputs([report, contact_sheet], bound.dataset)
    given = bound.with_every_class()
    trial, (dataset, plan, method) = Trial.plan(given, testing, encode), set_up(given)
    say(*plan.notes)
    if not has_labels:
        dataset = choose_folds(with_own_answers(dataset, bound), encode)
    material = gather(dataset, bound, plan, method, hardware, seed, contact_sheet)

    keeps_rates = is_table and not opened.serves_top_class
    part = LayerPart(layer, bound.order.outputs[material.learnt])
    refit = LayerRefit(part, method, goal, positive, chosen.method == "auto", keeps_rates)
    repaired, fit = refit.fit(material.problem)
    notes = [_NO_HINT] * (chosen.method == "auto" and fit.method == "plain")
    notes += [_SAME_RATES] * (keeps_rates and goal is None)
    if n_others := (~material.learnt).sum():
        notes.append(f"The {n_others:,} classes without training rows keep their own weights.")
    told = replace(
        fit,
        balanced=fit.balanced and not keeps_rates,
        notes=(*fit.notes, *notes),
        warnings=(*fit.warnings, *material.warnings),
    )
    for message in told.warnings:
        warn(message)
    trained, used = (
        material.rows & trained_rows(dataset, fit),
        replace(given, y=dataset.y, folds=dataset.folds),
    )
    card = make_card(used, told, trained, goal, positive, seed)
    card["notes"] = [note.replace(", as does the plain model", "") for note in card["notes"]]
    with hiding_excerpts(no_excerpts):
        tested = trial.run(bound, refit, material, (repaired, fit), card)
    holdout = None if testing.holdout is None else given.within(TEST)
    rows = with_record(model, RowRecord.of(used, trained, holdout=holdout))
    check = write_checked(bound, repaired, rows, output)
    result = tested.result(check, (model, data, output), no_excerpts=no_excerpts)
    result.model = bound.model.with_layer(repaired)
    attach(result.model, rows)
    if report is not None:
        result.save(report)
    return result


def _refuse_our_models(model: Any) -> None:
    if not is_external(model):
        open_contents(model)  # which explains a file that is nobody's model
        raise UnshortcutError("`fit` made this model. To change it, fit again with the new hints.")


def _layer_to_repair(bound: BoundModel) -> Layer:
    if bound.doubt:
        raise UnshortcutError(bound.doubt)
    if not isinstance(layer := bound.scorer.layer, Layer):
        raise UnshortcutError(
            f"Your model ({bound.model.name}) cannot be repaired, because {layer}. Make a new "
            "model with `unshortcut fit` and the same hints. Or train yours again, with the "
            "weights from `unshortcut audit --scores` or inside unshortcut.RobustClassifier."
        )
    return layer
