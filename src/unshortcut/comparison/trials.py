"""One protocol for every method: what it is told, how much it may tune, and a kept result."""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from unshortcut import __version__
from unshortcut._errors import UnshortcutError, warn
from unshortcut._files import atomic_write, cache_folder
from unshortcut._json import to_json
from unshortcut._progress import progress
from unshortcut.methods.baselines.trainer import LINEAR_ALPHAS
from unshortcut.methods.options import Options
from unshortcut.methods.registry import METHODS, fit_method
from unshortcut.parallel import run_blocks
from unshortcut.problem import Problem
from unshortcut.units import UNKNOWN

BUDGET = 24  # candidate settings: six penalties by four values of a method's own setting
_RIDGE_ALPHAS = tuple(np.logspace(-2, -9, 6).tolist())
_RANKS = {"grit": (2, 8, 32, 128), "grit-random": (1, 3, 8, 32), "grit-nearest": (1, 3, 8, 32)}
_SOFT_PENALTIES = (1.0, 5.0, 25.0, 125.0)  # per pair
_TAKE_ANY_ATTRIBUTE = ("auto", "balanced")
WANT_A_VIEW = ("fsr", "fsr-paper")


@dataclass(frozen=True)
class Split:
    """All that is known of one division of the rows, with one seed."""

    problem: Problem
    test_features: np.ndarray
    # Only under the oracle rule: the test rows, which then stand among the validation rows.
    peeked: np.ndarray | None = None

    @cached_property
    def fingerprint(self) -> str:
        problem, digest = self.problem, hashlib.blake2b(digest_size=16)
        pairs = {} if problem.pairs is None else vars(problem.pairs)
        for part in ({**vars(problem), "pairs": None} | pairs).values(), vars(self).values():
            for value in part:
                if isinstance(value, np.ndarray):
                    digest.update(f"{value.dtype}{value.shape}".encode())
                    digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
                elif value is not problem:
                    digest.update(repr(value).encode())
        return digest.hexdigest()


@dataclass(frozen=True)
class Trial:
    method: str
    split: int
    options: Options


def tell(method: str, split: Split, selection: str | None) -> tuple[Problem, str]:
    """The problem with everything taken out that the method may not know, and what is left."""
    problem, needs = split.problem, METHODS[method].needs
    labelled = ~problem.trains & (problem.attributes != UNKNOWN).any(axis=1)
    if split.peeked is not None:
        labelled &= ~split.peeked
    on_validation = (
        needs == "validation attribute" and np.isin(problem.y, problem.y[labelled]).all()
    )
    if split.peeked is not None:
        trains = labelled if on_validation else problem.trains
        problem = replace(problem, trains=trains, cv="validation")
        problem = problem.take(np.flatnonzero(trains | split.peeked))
    if needs != "pairs" and method != "auto":
        problem = replace(problem, pairs=None)
    if method not in WANT_A_VIEW:
        problem = replace(problem, view=None)

    everywhere = ("attribute" in needs and not on_validation) or method in _TAKE_ANY_ATTRIBUTE
    shown = np.full(len(problem), everywhere or (on_validation and split.peeked is not None))
    if on_validation or selection in ("groups", "oracle"):
        shown |= ~problem.trains
    attributes = np.where(shown[:, None], problem.attributes, UNKNOWN)
    known = (attributes != UNKNOWN).any()
    told = {
        "pairs": problem.pairs is not None,
        "attribute": known and everywhere,
        "validation attribute": known
        and not everywhere
        and (on_validation or selection != "oracle"),
        "weak view": problem.view is not None,
        "TEST ROWS": split.peeked is not None,
    }
    problem = replace(problem, attributes=attributes) if known else problem.without_attributes()
    return problem, ", ".join(name for name, given in told.items() if given) or "nothing"


def within_budget(method: str, problem: Problem, options: Options) -> Options:
    """Narrow the searches that are wider than the budget. `auto` stays as `fit` runs it."""
    alphas = LINEAR_ALPHAS if problem.n_classes else _RIDGE_ALPHAS
    if method in _RANKS:
        return replace(options, alpha=alphas, rank=_RANKS[method])
    if method == "grit-soft" and problem.pairs is not None:
        penalties = [penalty / len(problem.pairs) for penalty in _SOFT_PENALTIES]
        return replace(options, alpha=alphas, pair_penalty=penalties)
    return options


def run_trial(splits: Sequence[Split], trial: Trial) -> dict[str, Any]:
    """A method's answers on the test rows, as JSON; or why it failed."""
    split, start = splits[trial.split], time.perf_counter()
    problem, told = tell(trial.method, split, trial.options.selection)
    try:
        fit = fit_method(trial.method, problem, within_budget(trial.method, problem, trial.options))
        seconds, scores = time.perf_counter() - start, fit.head.scores(split.test_features)
        if not np.isfinite(scores).all():
            raise UnshortcutError("Its answers are not finite numbers.")
    except Exception as error:  # whatever it was, the other methods go on
        cause = "" if isinstance(error, UnshortcutError) else f"{type(error).__name__}: "
        return {"told": told, "error": f"{cause}{error}"}
    return {
        "told": told,
        "answers": (scores.argmax(axis=1) if problem.n_classes else scores).tolist(),
        "seconds": seconds,
        "settings": to_json({"method": fit.method, **fit.settings}),
        "warnings": list(fit.warnings),
    }


def run_trials(
    splits: Sequence[Split], trials: Sequence[Trial], ray: str | None
) -> Iterator[tuple[Trial, dict[str, Any]]]:
    """Each trial's outcome: from the cache, or else computed and kept as soon as it is there."""
    waiting = []
    for trial in trials:
        try:
            yield trial, _read(_entry(splits, trial))
        except (OSError, ValueError):
            waiting.append(trial)
    with progress("Fitting", len(waiting)) as advance:
        for position, outcome in run_blocks(run_trial, splits, waiting, ray=ray):
            if "error" not in outcome:
                _keep(_entry(splits, waiting[position]), outcome)
            advance(1)
            yield waiting[position], outcome


def _entry(splits: Sequence[Split], trial: Trial) -> Path:
    key = [_source_hash(), splits[trial.split].fingerprint, trial.method, asdict(trial.options)]
    return cache_folder("compare") / f"{_checksum(json.dumps(key))}.json"


@cache
def _source_hash() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return _checksum(__version__ + "".join(file.read_text("utf-8") for file in files))


def _checksum(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def _read(path: Path) -> dict[str, Any]:
    checksum, content = path.read_text("utf-8").split("\n")
    if checksum != _checksum(content):
        raise ValueError("damaged")
    return json.loads(content)


def _keep(path: Path, outcome: dict[str, Any]) -> None:
    content = json.dumps(outcome)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as partial:
            partial.write_text(f"{_checksum(content)}\n{content}", "utf-8")
    except (OSError, UnshortcutError):
        warn(f"Results cannot be kept in {path.parent}, so a rerun will not resume from them.")
