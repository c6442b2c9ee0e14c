"""`compare`: many methods on the same splits, with the same tuning budget, in one table."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, check_choice, warn
from unshortcut._files import PathLike, check_writable
from unshortcut._result import Result, say
from unshortcut.comparison.protocol import Division, divide, encode_split
from unshortcut.comparison.table import check_format, render_comparison, write_comparison
from unshortcut.comparison.trials import BUDGET, WANT_A_VIEW, Split, Trial, run_trials
from unshortcut.data import Dataset
from unshortcut.data.summary import describe
from unshortcut.evaluation.scoring import Answers, Scorer
from unshortcut.methods.options import Options
from unshortcut.methods.registry import METHODS, find_fitter
from unshortcut.pairs.plan import Edits, Swaps, plan_pairs
from unshortcut.specs import SCALES, Hardware
from unshortcut.workflows.prepare import (
    Names,
    check_two_classes,
    head_scale,
    make_roles,
    read_training_data,
)

Run = dict[str, Any]
_FIGURES = {
    "classification": ("worst_group_accuracy", "mean_group_accuracy", "accuracy"),
    "regression": ("worst_group_rmse", "rmse"),
}


def compare(
    data: Any,
    *,
    methods: str | Sequence[str] | None = None,
    output: PathLike | Sequence[PathLike] | None = None,
    leave_one_out: str | None = None,
    holdout: float | None = None,
    seeds: int = 1,
    selection: str | None = None,
    label: Names = None,
    attribute: Names = None,
    no_attribute: bool = False,
    split: str | None = None,
    unit: str | None = None,
    input: str | None = None,
    drop: Names = None,
    task: str = "classification",
    no_header: bool = False,
    skip_bad: bool = False,
    pairs: Any = None,
    pair_id: str | None = None,
    ignore: Edits = None,
    swap: Swaps = None,
    like: Any = None,
    n_pairs: int = 400,
    scale: str = "auto",
    encoder: str | Callable | None = None,
    image_size: int | None = None,
    device: str = "auto",
    ray: str | None = None,
    seed: int = 0,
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
    outputs = _listed(output)
    for path in outputs:
        check_format(path)
        check_writable(path, inputs=(data, swap, *_listed(pairs)))
    names = _method_names(methods)
    _check_protocol(seeds, scale, leave_one_out, holdout)
    Options(selection=selection)
    attributes = [str(name) for name in _listed(attribute)]
    if leave_one_out is not None:
        leave_one_out = str(leave_one_out)
        if leave_one_out.casefold() not in map(str.casefold, attributes):
            attributes.append(leave_one_out)
    roles = make_roles(
        label=label, attribute=attributes, split=split, unit=unit, input=input, drop=drop,
        pair_id=pair_id if pairs is None else None, task=task, no_header=no_header,
        skip_bad=skip_bad,
    )  # fmt: skip
    dataset = read_training_data(data, roles, pair_id=pair_id)
    say(*describe(dataset))
    check_two_classes(dataset)
    divisions, tested_on = divide(dataset, range(seed, seed + seeds), leave_one_out, holdout)
    pairing = {"pairs": pairs, "pair_id": pair_id, "ignore": ignore, "swap": swap, "like": like}
    plans = [plan_pairs(division.dataset, n_pairs=n_pairs, **pairing) for division in divisions]
    say(*plans[0].notes)
    names = _runnable(names, dataset, bool(plans[0]), bool(dataset.attributes) and not no_attribute)

    splits, features = zip(
        *(
            encode_split(
                division,
                plan,
                Hardware(device, ray),
                {"encoder": encoder, "image_size": image_size, "scale": scale},
                hide_attributes=no_attribute,
                oracle=selection == "oracle",
                view=any(name in WANT_A_VIEW for name in names),
            )
            for division, plan in zip(divisions, plans, strict=True)
        ),
        strict=True,
    )
    say(f"Features: {features[0]}")
    options = Options(selection=selection, scale=head_scale(dataset, scale))
    runs = _score_trials(names, divisions, splits, options, ray)
    content = {
        "task": task,
        "tested_on": tested_on,
        "seeds": seeds,
        "selection": selection,
        "budget": BUDGET,
        "methods": _ranked([_summarise(name, runs[name], task) for name in names], task),
    }
    result = Result(content, render_comparison)
    for path in outputs:
        write_comparison(result, path)
    return result


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _method_names(methods: str | Sequence[str] | None) -> list[str]:
    names = [name.strip() for item in _listed(methods) for name in item.split(",") if name.strip()]
    for name in names:
        check_choice("method", name, list(METHODS))
    return list(dict.fromkeys(names))


def _check_protocol(
    seeds: int, scale: str, leave_one_out: str | None, holdout: float | None
) -> None:
    check_choice("scale", scale, SCALES)
    if seeds < 1:
        raise UnshortcutError(f"--seeds is how many to run, so at least 1, not {seeds}.")
    if leave_one_out is not None and holdout is not None:
        raise UnshortcutError("--leave-one-out and --holdout both choose the test rows. Give one.")


def _runnable(names: list[str], dataset: Dataset, pairs: bool, attribute: bool) -> list[str]:
    """The named methods, all of which must be able to run; with none named, those that can."""
    able = []
    for name in names or METHODS:
        try:
            find_fitter(
                name,
                regression=not dataset.schema.classes,
                has_pairs=pairs,
                has_attribute=attribute,
            )
            able.append(name)
        except UnshortcutError:
            if names:
                raise
    return able


def _score_trials(
    names: list[str],
    divisions: list[Division],
    splits: Sequence[Split],
    options: Options,
    ray: str | None,
) -> dict[str, list[Run]]:
    scorers = [Scorer(division.test_rows()) for division in divisions]
    if any(scorer.all_small for scorer in scorers):
        warn("Every group has only a few test rows, so the worst group says little.")
    trials = [Trial(name, index, options) for index in range(len(splits)) for name in names]
    runs: dict[tuple[str, int], Run] = {}
    for trial, outcome in run_trials(splits, trials, ray):
        division = divisions[trial.split]
        if "answers" in outcome:
            scores = scorers[trial.split].score(Answers(np.array(outcome.pop("answers"))))
            kept = (*_FIGURES[division.dataset.schema.roles.task], "groups", "only_answer")
            outcome |= {name: scores.get(name) for name in kept}
        place = {"seed": division.seed, "left_out": division.left_out}
        runs[trial.method, trial.split] = place | outcome
    return {name: [runs[name, index] for index in range(len(splits))] for name in names}


def _summarise(method: str, runs: list[Run], task: str) -> Run:
    """Means over the runs. A method that failed anywhere gets none, as they would not compare."""
    summary = {"method": method, "told": runs[0]["told"]}
    error = next((run["error"] for run in runs if "error" in run), None)
    if error is not None:
        warn(f"{method} failed: {error}")
        return summary | {"error": error, "runs": runs}
    seeds = sorted({run["seed"] for run in runs})
    for figure in _FIGURES[task]:
        by_seed = [np.mean([run[figure] for run in runs if run["seed"] == seed]) for seed in seeds]
        summary[figure] = np.mean(by_seed)
        summary[f"{figure}_spread"] = np.std(by_seed, ddof=1) if len(seeds) > 1 else None
    return summary | {"seconds": np.mean([run["seconds"] for run in runs]), "runs": runs}


def _ranked(summaries: list[Run], task: str) -> list[Run]:
    if all("error" in summary for summary in summaries):
        raise UnshortcutError(f"Every method failed. The first: {summaries[0]['error']}")
    headline, sign = _FIGURES[task][0], 1 if task == "regression" else -1
    return sorted(summaries, key=lambda s: np.inf if "error" in s else sign * s[headline])
