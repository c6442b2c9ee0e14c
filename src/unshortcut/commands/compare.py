"""Compare methods on the same splits, with the same tuning budget."""

from collections.abc import Sequence
from typing import Annotated, Any

from unshortcut.commands.declaring import Data, command, output_flag
from unshortcut.core.dataset import TEST, Dataset
from unshortcut.core.duplicates import folds_of
from unshortcut.core.flags import Flag, flag_fields, with_flags
from unshortcut.core.inputs import ArrayInputs
from unshortcut.core.recipe import MethodSpec, Recipe
from unshortcut.data.spectra import wavelengths
from unshortcut.data.summary import describe
from unshortcut.encoders.direct import remembering_features
from unshortcut.fitting.comparison import divide, encode_split, rank_methods
from unshortcut.fitting.rows import (
    check_two_classes,
    head_scale,
    open_network,
    protect_inputs,
    read_training_data,
    resources_of,
    without_leaks,
    without_subject,
)
from unshortcut.fitting.trials import BUDGET, trial_outcomes
from unshortcut.hints.attributes.registry import add_attributes
from unshortcut.hints.plan import plan_pairs
from unshortcut.leakage.choice import choose_folds
from unshortcut.methods.registry import FROZEN, METHODS, find_method
from unshortcut.methods.settings import Settings
from unshortcut.reports.comparison import check_format, render_comparison, write_comparison
from unshortcut.reports.result import Result
from unshortcut.utils.errors import UnshortcutError, check_choice, warn
from unshortcut.utils.files import PathLike
from unshortcut.utils.messages import say, silently

_OF_ONE_FIT = (
    *(each.name for each in flag_fields(MethodSpec)),
    *("cross_validate", "train_on_val", "max_rows", "positive", "threshold"),
)
_METHODS = Flag("NAME,...", "Such as auto,erm,groupdro,dfr (default: all that can run).", list[str])
_OUTPUT = output_flag(
    "FILE", "Write .md, .csv, .json or a plot (.png, .svg, .pdf). Repeatable.", typed=list[str]
)
_SELECTION = Flag(
    "RULE",
    "One rule to choose all methods' settings: groups, worst-group, shift, in-domain, or oracle, "
    "which sees the test rows (default: each method's own).",
)


@command(
    most_used=("label", "attribute", "methods", "seeds", "leave_one_out", "output"),
    without=_OF_ONE_FIT,
    helps={"holdout": "With no test rows, the share to set aside (default 0.2)."},
)
@remembering_features()
def compare(
    data: Data,
    *,
    methods: Annotated[str | Sequence[str] | None, _METHODS] = None,
    output: Annotated[PathLike | Sequence[PathLike] | None, _OUTPUT] = None,
    leave_one_out: Annotated[
        str | None, Flag("COL", "Test on each value of this attribute, unseen in training.")
    ] = None,
    seeds: Annotated[int, Flag("N", "How many seeds to run (default 1).", int)] = 1,
    selection: Annotated[str | None, _SELECTION] = None,
    recipe: Recipe,
) -> Result:
    """Fit several methods under one protocol, and score them on rows that none has seen.

    The keywords are the flags of `unshortcut compare`, and `data` is as for `fit`. `methods` is by
    default every one that can run. Each `output` ends in .md, .csv, .json, .png, .svg or .pdf.

    Returns
    -------
    dict
        Under `methods`, the best first: each one's `method`, `told`, figures with their spread
        over seeds, `seconds` and `runs`; or its `error`. Print it for the table.

    Examples
    --------
    >>> from unshortcut.datasets import make_synthetic
    >>> data = make_synthetic(n_samples=500, n_features=30, n_spurious=10)
    >>> result = compare({"X": data.X, "y": data.y}, pairs=data.pairs, methods="erm,grit")
    >>> sorted((row["method"], row["told"]) for row in result.methods)
    [('erm', 'nothing'), ('grit', 'pairs')]
    """
    outputs, names = _listed(output), _method_names(methods)
    roles, pairing, holdout, seed = (
        recipe.roles,
        recipe.pairing,
        recipe.testing.holdout,
        recipe.seed,
    )
    for path in outputs:
        check_format(path)
    protect_inputs(outputs, data, recipe)
    _check_protocol(seeds, selection, leave_one_out, holdout)
    if roles.task == "multilabel":
        raise UnshortcutError(
            "compare takes one label at a time. Give one yes/no column as --label, and leave out "
            "--task multilabel."
        )
    if leave_one_out is not None:
        leave_one_out = str(leave_one_out)
        if leave_one_out.casefold() not in map(str.casefold, roles.attribute):
            recipe = with_flags(recipe, attribute=(*roles.attribute, leave_one_out))
    dataset = without_leaks(read_training_data(data, recipe))
    dataset = add_attributes(dataset, resources_of(recipe))
    protect_inputs(outputs, dataset)
    say(*describe(dataset))
    check_two_classes(dataset)
    has_attribute = bool(dataset.attributes) and not recipe.no_attribute
    if not dataset.inputs.is_tabular:
        with silently():  # whatever can be refused is, before the encoding
            divide(dataset, range(1), leave_one_out, holdout)
            _runnable(names, dataset, bool(plan_pairs(dataset, pairing, roles)), has_attribute)
    encoder = open_network(dataset, recipe)
    encode = encoder.encode if encoder else None
    dataset = without_subject(choose_folds(dataset, encode))
    divisions, tested_on = divide(
        dataset, range(seed, seed + seeds), leave_one_out, holdout, encode
    )
    notes = [
        str(folds_of(dataset).rule),
        *dict.fromkeys(n for d in divisions for n in d.rows.notes),
    ]
    plans = [plan_pairs(division.dataset, pairing, roles) for division in divisions]
    say(*plans[0].notes)
    if plans[0] and leave_one_out is None and not dataset.within(TEST).any():
        warn(
            "The test rows are drawn from the training data, so they lack the shift that the pairs "
            "show, and favour methods that ignore it. Mark rows from after the shift as test rows "
            "in a --split column."
        )
    names = _runnable(names, dataset, bool(plans[0]), has_attribute)

    told: dict[str, Any] = {
        "oracle": selection == "oracle",
        "knowledge": {each for name in names for each in METHODS[name].compared_with},
    }
    encoded = [
        encode_split(division, plan, recipe, encoder, **told)
        for division, plan in zip(divisions, plans, strict=True)
    ]
    say(f"Features: {encoded[0][1]}")
    splits, scale = [split for split, _ in encoded], head_scale(dataset, recipe)
    outcomes = trial_outcomes(
        splits, names, selection=selection, scale=scale, ray=recipe.hardware.ray
    )
    protocol = {"task": roles.task, "tested_on": tested_on, "seeds": seeds, "selection": selection}
    ranked = rank_methods(outcomes, divisions)
    result = Result(
        protocol | {"budget": BUDGET, "notes": notes, "methods": ranked}, render_comparison
    )
    for path in outputs:
        write_comparison(result, path)
    return result


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _method_names(methods: str | Sequence[str] | None) -> list[str]:
    names = [name.strip() for item in _listed(methods) for name in item.split(",") if name.strip()]
    for name in names:
        check_choice("method", name, FROZEN)
    return list(dict.fromkeys(names))


def _check_protocol(
    seeds: int, selection: str | None, leave_one_out: str | None, holdout: float | None
) -> None:
    Settings(selection=selection)
    if seeds < 1:
        raise UnshortcutError(f"--seeds is how many to run, so at least 1, not {seeds}.")
    if leave_one_out is not None and holdout is not None:
        raise UnshortcutError("--leave-one-out and --holdout both choose the test rows. Give one.")


def _runnable(
    names: list[str], dataset: Dataset, has_pairs: bool, has_attribute: bool
) -> list[str]:
    """The named methods, all of which must be able to run; with none named, those that can."""
    able, schema, task = [], dataset.schema, dataset.schema.task.name
    may_be_spectra = type(dataset.inputs) is ArrayInputs or bool(wavelengths(schema.numeric))
    for name in names or [name for name in FROZEN if may_be_spectra or name != "pds"]:
        try:
            find_method(name, task, has_pairs=has_pairs, has_attribute=has_attribute)
            able.append(name)
        except UnshortcutError:
            if names:
                raise
    return able
