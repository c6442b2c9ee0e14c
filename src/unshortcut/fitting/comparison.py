"""The train/test splits on which methods are compared, their features, and the ranking."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unshortcut.core.dataset import TEST, TRAIN, VAL, Dataset
from unshortcut.core.duplicates import folds_of
from unshortcut.core.recipe import Recipe
from unshortcut.core.tasks.base import Task
from unshortcut.core.tasks.scoring import Answers, Figures
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.spectra import spectrum_features
from unshortcut.fitting.holdout import hold_out
from unshortcut.fitting.rows import as_told, encode_rows
from unshortcut.fitting.spectra import choose_steps
from unshortcut.fitting.trials import EncodedSplit, Outcome
from unshortcut.hints.plan import PairPlan, add_pairs
from unshortcut.leakage.seen_rows import Encode
from unshortcut.leakage.test_rows import TestRows, clean_test_rows
from unshortcut.reports.evaluation import Evaluator, as_given
from unshortcut.utils.errors import UnshortcutError, suggestion, warn

_USUAL_HOLDOUT = 0.2


@dataclass(frozen=True)
class TrainTestSplit:
    dataset: Dataset  # with test rows
    seed: int
    rows: TestRows
    left_out: str | None = None  # the attribute's value that the test rows have

    def test_rows(self) -> Dataset:
        return self.dataset.take(self.rows.given)


def divide(
    dataset: Dataset,
    seeds: range,
    leave_one_out: str | None,
    holdout: float | None,
    encode: Encode | None = None,
) -> tuple[list[TrainTestSplit], str]:
    """The divisions, and in words what their test rows are."""
    if leave_one_out is not None:
        parts = _leave_each_out(dataset, leave_one_out)
        fair = {value: clean_test_rows(part, encode) for value, part in parts.items()}
        divisions = [TrainTestSplit(parts[v], seed, fair[v], v) for seed in seeds for v in parts]
        return divisions, f"each value of {leave_one_out} in turn, left out of training"
    tested = int((dataset.labelled & dataset.within(TEST)).sum())
    if tested and holdout is None:
        rows = clean_test_rows(dataset, encode)
        return [
            TrainTestSplit(dataset, seed, rows) for seed in seeds
        ], f"the {rows.clean.sum():,} test rows"
    if not tested:
        dataset = dataset.take(~dataset.within(TEST))
    share = _USUAL_HOLDOUT if holdout is None else holdout
    divisions = []
    for seed in seeds:
        part = hold_out(dataset, share, seed)
        divisions.append(
            TrainTestSplit(part, seed, TestRows.all(part.labelled & part.within(TEST)))
        )
    if folds_of(dataset).order is not None:
        return divisions, f"the last {share:.0%} of the training rows"
    return divisions, f"{share:.0%} of the training rows, set aside anew for each seed"


def _leave_each_out(dataset: Dataset, attribute: str) -> dict[str, Dataset]:
    alike = (name for name in dataset.attributes if name.casefold() == attribute.casefold())
    attribute = attribute if attribute in dataset.attributes else next(alike, attribute)
    if attribute not in dataset.attributes:
        raise UnshortcutError(
            f"--leave-one-out {attribute} is not an attribute. "
            f"{suggestion(attribute, dataset.attributes)}"
        )
    assert dataset.split is not None
    values = dataset.attributes[attribute]
    names = sorted(set(values[dataset.labelled]) - {None})
    if len(names) < 2:
        raise UnshortcutError(
            f"{attribute} has fewer than two values, so none can be left out. Name another."
        )
    parts = {}
    for name in names:
        inside = values == name
        part = replace(dataset, split=np.where(inside, TEST, dataset.split))
        parts[name] = part.take(inside | ~dataset.within(TEST))
        if not (part.labelled & part.within(TRAIN)).any():
            raise UnshortcutError(
                f"Without {attribute}={name} no training rows are left. Leave out --split."
            )
    return parts


def encode_split(
    division: TrainTestSplit,
    plan: PairPlan,
    recipe: Recipe,
    encoder: Encoder | None,
    *,
    oracle: bool,
    knowledge: Collection[str],
) -> tuple[EncodedSplit, str]:
    """The division's features, and a description of them."""
    dataset, test_among_validation = as_told(division.dataset, recipe), None
    recipe = choose_steps(dataset, plan, replace(recipe, seed=division.seed))
    if oracle:
        assert dataset.split is not None
        is_test = dataset.within(TEST)
        test_among_validation = is_test[dataset.labelled]
        dataset = replace(dataset, split=np.where(is_test, VAL, dataset.split))
    encoded = encode_rows(dataset, recipe, encoder)
    encoded = encoded.with_weak_views(recipe.hardware, knowledge)
    problem, encoder = add_pairs(encoded, plan, recipe.hardware)[0].problem, encoded.encoder
    test_features = encoder.encode(division.test_rows().inputs)
    split = EncodedSplit(problem, test_features, test_among_validation, spectrum_features(encoder))
    return split, encoder.describe()


def rank_methods(
    outcomes: Mapping[str, Sequence[Outcome]], divisions: Sequence[TrainTestSplit]
) -> list[Figures]:
    """`outcomes` has, for each method, one for each division."""
    evaluators = [Evaluator(each.dataset.take(each.rows.clean)) for each in divisions]
    if any(evaluator.rows.all_small for evaluator in evaluators):
        warn("Every group has only a few test rows, so the worst group says little.")
    task, every = evaluators[0].task, [one for own in outcomes.values() for one in own]
    # If any method balances classes, score all at balanced thresholds, so that they compare.
    run = partial(_run, any(one.answers is not None and one.even_answers is None for one in every))
    summaries = [
        _summarise(method, list(map(run, own, divisions, evaluators)), task)
        for method, own in outcomes.items()
    ]
    if all("error" in summary for summary in summaries):
        raise UnshortcutError(f"Every method failed. The first: {summaries[0]['error']}")
    headline, sign = task.summary_keys[0], -1 if task.higher_is_better else 1
    return sorted(summaries, key=lambda s: np.inf if "error" in s else sign * s[headline])


def _run(evenly: bool, outcome: Outcome, division: TrainTestSplit, evaluator: Evaluator) -> Figures:
    run = {"seed": division.seed, "left_out": division.left_out, **outcome.as_json()}
    if outcome.answers is None:
        return run
    is_moved = evenly and outcome.even_answers is not None
    answers = Answers(np.asarray(outcome.even_answers if is_moved else outcome.answers))
    run |= {"moved_threshold": is_moved} | as_given(division.dataset, division.rows, None, answers)
    figures = evaluator.score(division.rows.of_clean(answers))
    kept = (*evaluator.task.summary_keys, "groups", "only_answer")
    return run | {name: figures.get(name) for name in kept}


def _summarise(method: str, runs: list[Figures], task: Task) -> Figures:
    """Means over the runs. A method that failed anywhere gets none, as they would not compare."""
    summary = {"method": method, "told": runs[0]["told"]}
    error = next((run["error"] for run in runs if "error" in run), None)
    if error is not None:
        warn(f"{method} failed: {error}")
        return summary | {"error": error, "runs": runs}
    seeds = sorted({run["seed"] for run in runs})
    for figure in task.summary_keys:
        by_seed = [np.mean([run[figure] for run in runs if run["seed"] == seed]) for seed in seeds]
        summary[figure] = np.mean(by_seed)
        summary[f"{figure}_spread"] = np.std(by_seed, ddof=1) if len(seeds) > 1 else None
    return summary | {"seconds": np.mean([run["seconds"] for run in runs]), "runs": runs}
