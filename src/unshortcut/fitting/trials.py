"""`compare`'s protocol: the hints each method gets, its tuning budget, and cached results."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import joblib
import numpy as np

from unshortcut.core.folds import UNKNOWN
from unshortcut.core.problem import Problem
from unshortcut.core.tasks.scoring import Decision
from unshortcut.methods.base import FitResult, Method
from unshortcut.methods.calibration import answering_evenly
from unshortcut.methods.registry import METHODS, configure_for
from unshortcut.utils.cache import Store, source_hash
from unshortcut.utils.cluster import run_blocks
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.formatting import to_json
from unshortcut.utils.hashing import hash_bytes
from unshortcut.utils.messages import progress

BUDGET = 24  # candidate settings: six penalties by four values of a method's own setting
_ANSWERS = ("answers", "even_answers")


@dataclass(frozen=True)
class EncodedSplit:
    """The features of one division into training, validation and test rows, with one seed."""

    problem: Problem
    test_features: np.ndarray
    # Only under the oracle rule, where the test rows stand among the problem's validation rows.
    is_test: np.ndarray | None = None
    spectrum: list[int] | None = None  # a table's features that are one, by wavelength

    def fingerprint(self) -> str:
        return str(joblib.hash(self, coerce_mmap=True))


@dataclass(frozen=True)
class Outcome:
    """One method on one split: its answers on the test rows, or why it failed."""

    told: str
    error: str | None = None
    answers: np.ndarray | None = None
    seconds: float = 0.0
    settings: dict[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    # For a classifier that kept the real class rates: its answers with classes counted equally.
    even_answers: np.ndarray | None = None

    def as_json(self) -> dict[str, Any]:
        """What a comparison reports of it."""
        names = ("error",) if self.answers is None else ("seconds", "settings", "warnings")
        return dict(to_json({name: getattr(self, name) for name in ("told", *names)}))

    def pack(self) -> bytes:
        answers = {name: to_json(getattr(self, name)) for name in _ANSWERS}
        return json.dumps(self.as_json() | answers).encode()

    @classmethod
    def unpack(cls, content: bytes) -> Self:
        values = json.loads(content)
        return cls(**values | {name: values[name] and np.array(values[name]) for name in _ANSWERS})


def permitted_problem(
    method: Method, split: EncodedSplit, selection: str | None
) -> tuple[Problem, str]:
    """The problem without what the method may not know, and in words what it is told."""
    problem, oracle = split.problem, split.is_test is not None
    allowed = {method.needs, *method.compared_with}
    labelled = ~problem.trains & (problem.attributes != UNKNOWN).any(axis=1)
    if split.is_test is not None:
        labelled &= ~split.is_test
    on_validation = (
        "validation attribute" in allowed and np.isin(problem.y, problem.y[labelled]).all()
    )
    if split.is_test is not None:
        trains = labelled if on_validation else problem.trains
        problem = replace(problem, trains=trains, cv="validation")
        problem = problem.take(np.flatnonzero(trains | split.is_test))
    if "pairs" not in allowed:
        problem = replace(problem, pairs=None)
    if "weak view" not in allowed:
        problem = replace(problem, view=None)
    if "surroundings" not in allowed:
        problem = replace(problem, surroundings=None)

    everywhere = "attribute" in allowed or ("validation attribute" in allowed and not on_validation)
    shown = np.full(len(problem), everywhere or (on_validation and oracle))
    if on_validation or selection in ("groups", "worst-group", "oracle"):
        shown |= ~problem.trains
    problem = replace(problem, attributes=np.where(shown[:, None], problem.attributes, UNKNOWN))
    known, true_validation = problem.has_attribute, on_validation or selection != "oracle"
    told = {
        "pairs": problem.pairs is not None,
        "attribute": known and everywhere,
        "validation attribute": known and not everywhere and true_validation,
        "weak view": problem.view is not None or problem.surroundings is not None,
        "TEST ROWS": oracle,
    }
    words = ", ".join(name for name, given in told.items() if given) or "nothing"
    return problem if known else problem.without_attributes(), words


def fit_within_budget(method: Method, problem: Problem, **settings: Any) -> FitResult:
    """Fit with the method's narrowed search, and those of `settings` that it has."""
    return configure_for(method.name, problem, {}, **{**method.budget(problem), **settings}).fit(
        problem
    )


def trial_outcomes(
    splits: Sequence[EncodedSplit],
    names: Sequence[str],
    *,
    selection: str | None,
    scale: str,
    ray: str | None,
) -> dict[str, list[Outcome]]:
    """Each method's outcome on each split. Every fit is kept as it ends, so a rerun resumes."""
    settings = {"selection": selection, "scale": scale}
    stores = [Store("compare", source_hash(), split.fingerprint(), settings) for split in splits]
    keys = {name: hash_bytes(name.encode()) for name in names}
    outcomes: dict[tuple[str, int], Outcome] = {}
    for index, store in enumerate(stores):
        kept = dict(store.read(keys.values()))
        outcomes |= {(n, index): Outcome.unpack(kept[k]) for n, k in keys.items() if k in kept}
    waiting = [(n, i) for i in range(len(splits)) for n in names if (n, i) not in outcomes]
    with progress("Fitting", len(waiting)) as advance:
        for position, outcome in run_blocks(_run_trial, (splits, settings), waiting, ray=ray):
            name, index = waiting[position]
            outcomes[name, index] = outcome
            if outcome.error is None:
                stores[index].write({keys[name]: outcome.pack()})
            advance(1)
    return {name: [outcomes[name, index] for index in range(len(splits))] for name in names}


def _run_trial(
    shared: tuple[Sequence[EncodedSplit], dict[str, Any]], trial: tuple[str, int]
) -> Outcome:
    (splits, settings), (name, index) = shared, trial
    split, method, start = splits[index], METHODS[name], time.perf_counter()
    problem, told = permitted_problem(method, split, settings["selection"])
    try:
        fit = fit_within_budget(method, problem, spectrum=split.spectrum, **settings)
        seconds, scores = time.perf_counter() - start, fit.head.scores(split.test_features)
        if not np.isfinite(scores).all():
            raise UnshortcutError("Its answers are not finite numbers.")
    except Exception as error:  # whatever it was, the other methods go on
        cause = "" if isinstance(error, UnshortcutError) else f"{type(error).__name__}: "
        return Outcome(told, error=f"{cause}{error}")
    chosen = {"method": fit.method, **fit.settings}
    decide, even = problem.task.decide, None
    if problem.task.classes and not fit.balanced:
        even = decide(scores, Decision(answering_evenly(problem, fit).offsets))
    return Outcome(told, None, decide(scores), seconds, chosen, fit.warnings, even)
