"""Each method's runs, scored on the test rows and summed up, the best method first."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from unshortcut._errors import UnshortcutError, warn
from unshortcut.comparison.protocol import Division
from unshortcut.comparison.trials import Outcome
from unshortcut.evaluation.scoring import Evaluator, as_given
from unshortcut.prepared import take
from unshortcut.tasks import Task
from unshortcut.tasks.scoring import Answers, Figures


def rank_methods(
    outcomes: Mapping[str, Sequence[Outcome]], divisions: Sequence[Division]
) -> list[Figures]:
    """`outcomes` has, for each method, one for each division."""
    evaluators = [Evaluator(take(each.dataset, each.rows.clean)) for each in divisions]
    if any(evaluator.rows.all_small for evaluator in evaluators):
        warn("Every group has only a few test rows, so the worst group says little.")
    task, every = evaluators[0].task, [one for own in outcomes.values() for one in own]
    # Beside a method that balances classes, all answer as if they did: a threshold earns nothing.
    run = partial(_run, any(one.answers is not None and one.even_answers is None for one in every))
    summaries = [
        _summarise(method, list(map(run, own, divisions, evaluators)), task)
        for method, own in outcomes.items()
    ]
    if all("error" in summary for summary in summaries):
        raise UnshortcutError(f"Every method failed. The first: {summaries[0]['error']}")
    headline, sign = task.summary_keys[0], -1 if task.higher_is_better else 1
    return sorted(summaries, key=lambda s: np.inf if "error" in s else sign * s[headline])


def _run(evenly: bool, outcome: Outcome, division: Division, evaluator: Evaluator) -> Figures:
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
