"""Any baseline, trained on features from which GRIT has projected what differs within pairs."""

from collections.abc import Sequence
from dataclasses import make_dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from unshortcut.core.problem import Problem
from unshortcut.heads.base import Head, LinearHead
from unshortcut.heads.learner import Projection, Restriction
from unshortcut.heads.nonlinear import MLPHead
from unshortcut.heads.scaling import Scaler
from unshortcut.methods.base import PAIR_GAP, FitResult, Fitter, Method
from unshortcut.methods.grit.method import GRIT
from unshortcut.methods.grit.subspace import GritSettings
from unshortcut.methods.settings import Settings, number
from unshortcut.utils.arrays import row_blocks


def with_projection(method: Method) -> Method:
    """The method, also taking pairs and a `rank`. One that has its own use for pairs keeps it."""
    if method.uses("pairs"):
        return method
    fitters = {task: partial(_fit, method, fit) for task, fit in method.fitters.items()}
    may_use = (*method.may_use, "pairs")
    return replace(method, fitters=fitters, settings=_with_rank(method.settings), may_use=may_use)  # type: ignore[arg-type]


@cache
def _with_rank(kind: type[Settings]) -> Any:
    rank: Any = ("rank", int | Sequence[int] | None, number(whole=True, zero=True))
    return make_dataclass(kind.__name__, [rank], bases=(kind,), frozen=True, kw_only=True)


def _fit(method: Method, fit: Fitter, problem: Problem, settings: Any) -> FitResult:
    """GRIT chooses the rank as it would for itself, and the baseline then chooses the rest."""
    if problem.pairs is None:
        return fit(problem, settings)
    told = problem if method.needs == "attribute" else problem.without_attributes()
    scale = getattr(settings, "scale", "auto")
    grit = GRIT.fitters[problem.task.name](told, GritSettings(scale=scale, rank=settings.rank))
    assert grit.removed is not None
    scaler = Scaler.fit(problem.X, problem.weight * problem.trains, scale)
    removal = Restriction(np.linalg.qr((grit.removed / scaler.scale).T)[0].T)
    Z = scaler.transform(problem.X, np.promote_types(problem.X.dtype, np.float32))
    projection = Projection.of(removal, Z)
    for rows in row_blocks(*Z.shape):
        Z[rows] = projection(Z[rows])
    if "scale" in settings.names():
        settings = replace(settings, scale="global")  # which leaves Z in proportion
    result = fit(replace(problem, X=Z, pairs=None), settings)
    return replace(
        result,
        head=_on_raw_features(result.head, scaler, removal),
        settings={**result.settings, "rank": len(grit.removed)},
        diagnostics={key: grit.diagnostics[key] for key in grit.diagnostics.keys() & {PAIR_GAP}}
        | result.diagnostics,
        notes=(grit.notes[0], *result.notes),
        warnings=tuple(dict.fromkeys((*grit.warnings, *result.warnings))),
        removed=grit.removed,
    )


def _on_raw_features(head: Head, scaler: Scaler, removal: Restriction) -> Head:
    """The head with the scaling and the projection folded into its first layer."""

    def folded(weights: np.ndarray, bias: np.ndarray) -> LinearHead:
        return scaler.head(np.c_[removal.project(weights.T), bias], n_classes=0)

    if isinstance(head, MLPHead):
        first = folded(head.hidden_weights, head.hidden_bias)
        return replace(head, hidden_weights=first.weights, hidden_bias=first.bias)
    assert isinstance(head, LinearHead)
    return folded(head.weights, head.bias)
