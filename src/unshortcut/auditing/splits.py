"""Would the score hold on new cases? The same fit under harder and harder splits."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unshortcut.auditing.audited import PlainModel
from unshortcut.auditing.cells import input_columns, names_site, possible_attributes
from unshortcut.auditing.cues import classes_of
from unshortcut.auditing.findings import EXAMPLES, Example, Lead, Plot, Split, example
from unshortcut.auditing.leaks import Leak
from unshortcut.auditing.metric import Metric
from unshortcut.core.dataset import Dataset
from unshortcut.core.duplicates import folds_of, separate_keys
from unshortcut.core.estimate import Estimate
from unshortcut.core.folds import Folds, occurrences, repeated, unit_keys
from unshortcut.core.recipe import Recipe
from unshortcut.encoders.rows import EncodedRows
from unshortcut.leakage.order import Order, likely_times
from unshortcut.leakage.split_tester import FEWEST_ROWS, NEGLIGIBLE, columns_of
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.hashing import mix

RANDOM_ROWS = "random rows"
_FEW_COPIES = 0.01  # of the rows: they cannot move a score
_STRETCHES = 15
# The share of the skill at which a random split leaks. Less, in order, is ordinary drift.
_GRAVE = {"subject": 0.1, "copies": 0.1, "order": 0.5}


@dataclass(frozen=True)
class _Harder:
    kind: str
    what: str
    cases: str  # completes "Expect about 71% on ..."
    cause: str  # completes "Random rows flatter, because ..."
    row_scores: np.ndarray
    clusters: np.ndarray
    is_settled: bool = False  # the user asked for it, or `fit` has shown that it is harder
    is_named: bool = False
    flags: Recipe = Recipe()  # that make `fit` split so
    columns: tuple[str, ...] = ()


def at_random(model: PlainModel) -> PlainModel:
    """The model that `fit` would make, and report, if it took the rows as independent."""
    rows, folds = model.rows, folds_of(model.rows)
    if folds.order is None and repeated(folds.units).mean() < _FEW_COPIES:
        return model
    return model.under(
        independent_folds(rows), chooses=bool(folds.rule.unit or folds.order is not None)
    )


def independent_folds(rows: Dataset) -> Folds:
    return Folds(separate_keys(rows.inputs.hashes, np.zeros(len(rows), bool), rows.y))


def ladder(
    model: PlainModel, random: PlainModel, leak: Leak | None, leaky: EncodedRows | None
) -> tuple[list[Split], Recipe]:
    """The rungs, and the flags that make `fit` split as the one that sets `expected` does.

    `model` has the folds that `fit` would use. Neither it nor `random` has the leak.
    """
    metric = random.metric
    reference = random.row_scores
    cases = f"new {_noun(model.rows)}"
    rungs = [rung(RANDOM_ROWS, metric.mean(reference), metric, sets_expected=True, cases=cases)]
    if leak and leaky:
        leaky = replace(leaky, rows=replace(leaky.rows, folds=random.rows.folds))
        reported = metric.mean(
            PlainModel.of(leaky, like=random).under(folds_of(random.rows)).quick_scores()
        )
        rungs = [
            rung(RANDOM_ROWS, reported, metric, cases=cases),
            replace(rungs[0], what=f"without {leak.what}"),
        ]
    flags = Recipe()
    harder = list(_harder_splits(model, random))
    for each in harder:
        score, loss = (
            metric.mean(v, each.clusters) for v in (each.row_scores, reference - each.row_scores)
        )
        is_lower = loss.value > NEGLIGIBLE and (
            each.is_settled or loss.is_clearly_above(0, len(harder))
        )
        lead = _lead(each, model, reference, loss) if is_lower else None
        sets = is_lower or each.is_named
        rungs.append(
            rung(each.what, score, metric, sets_expected=sets, cases=each.cases, lead=lead)
        )
        if sets:
            reference, flags = (
                np.where(np.isnan(each.row_scores), reference, each.row_scores),
                flags | each.flags,
            )
    return rungs, flags


def rung(what: str, score: Estimate, metric: Metric, **fields: Any) -> Split:
    low, high = np.clip(score.interval(), 0 if metric.is_accuracy else -np.inf, 1)
    return Split(what, score.value, (low, high), **fields)


def _harder_splits(model: PlainModel, random: PlainModel) -> Iterator[_Harder]:
    rows, folds = model.rows, folds_of(model.rows)
    rule, roles = folds.rule, rows.schema.roles
    if repeated(folds.units).mean() >= _FEW_COPIES:
        together = model if folds.order is None else random.under(Folds(folds.units))
        copies = "near copies" if rule.near_copies else "copies"
        if rule.unit:
            words = (
                f"each {rule.unit} kept together",
                f"a new {rule.unit}",
                f"one {rule.unit} has rows on both sides",
            )
        else:
            words = f"{copies} kept together", f"new {_noun(rows)}", f"{copies} lie on both sides"
        yield _Harder(
            *("subject" if rule.unit else "copies", *words, together.row_scores, folds.units),
            is_named=bool(rule.unit) and not rows.unit_is_inferred,
            flags=Recipe.of(unit=rule.unit),
        )
    if folds.order is not None:
        yield replace(
            _in_order(model, rule.time), is_settled=True, is_named=bool(roles.time), flags=Recipe()
        )
    elif not roles.random_split and len(rows) >= FEWEST_ROWS:
        # Stretches of each class are too hard where the classes' rates drift, and stretches across
        # classes where the file is sorted by class. So the milder counts.
        tried = []
        for order in _likeliest_orders(rows):
            tried.append(_in_order(model.under(_in_stretches(model, order)), order.time))
            if model.loss(tried[-1].row_scores).value <= NEGLIGIBLE:
                break
        yield from sorted(tried, key=lambda each: model.loss(each.row_scores).value)[:1]
    if not roles.random_split:
        yield from _other_site(model)


def _noun(rows: Dataset) -> str:
    return "rows" if rows.inputs.is_tabular else rows.inputs.noun


def _in_order(model: PlainModel, time: str | None) -> _Harder:
    scores = model.tested_scores, model.metric.clusters
    if time is None:
        words = (
            "stretches of the file, in order",
            "other stretches of the file",
            "neighbours in the file are alike",
        )
        return _Harder("order", *words, *scores)
    what = f"later rows by {time}" if model.forward_only else f"other periods of {time}"
    cause = f"rows of one time, by {time}, are alike"
    return _Harder("order", what, what, cause, *scores, flags=Recipe.of(time=time))


def _in_stretches(model: PlainModel, order: Order) -> Folds:
    """Each fold gets several, so that a mere trend is interpolated."""
    ranks, n_folds = pd.Series(order.of(model.rows)).rank(pct=True).to_numpy(), model.metric.n_folds
    return Folds(model.problem.units, np.ceil(ranks * _STRETCHES) % n_folds + ranks / 2)


def _likeliest_orders(rows: Dataset) -> list[Order]:
    """A date, or else the file's own order, unless that is the order of an input."""
    orders = [Order(time) for time in likely_times(rows, columns_of(rows))]
    orders = [order for order in orders if len(np.unique(order.of(rows))) >= _STRETCHES]
    if orders != [Order(None)]:
        return orders[:1]
    strata = rows.schema.task.strata(rows.y)
    order = np.argsort(strata, kind="stable")
    within = np.diff(strata[order]) == 0
    targets = () if rows.schema.classes else rows.y.T
    for values in (*input_columns(rows).values(), *targets):
        steps = np.diff(pd.factorize(values[order], sort=True)[0])[within]
        if steps.any() and ((steps >= 0).all() or (steps <= 0).all()):
            return []
    return [Order(None, by_class=True), *[Order(None)] * bool(rows.schema.classes)]


def _other_site(model: PlainModel) -> Iterator[_Harder]:
    """For the first site column with every class at two sites or more."""
    for name, values in possible_attributes(model.rows).items():
        sites = unit_keys(values)
        if names_site(name) and pd.Series(sites).groupby(model.metric.strata).nunique().min() > 1:
            with suppress(UnshortcutError):  # the training rows may all be of one site
                scores = model.under(Folds(sites)).row_scores, folds_of(model.rows).units
                yield _Harder(
                    "site",
                    f"another {name}",
                    f"another {name}",
                    f"they share their {name} with the training rows",
                    *scores,
                    columns=(name,),
                )
            return


def _lead(harder: _Harder, model: PlainModel, reference: np.ndarray, loss: Estimate) -> Lead:
    metric, before = model.metric, model.metric.mean(reference).value
    share = min(loss.value / max(before - metric.chance, loss.value), 1)
    is_leak = share >= _GRAVE.get(harder.kind, np.inf) and not harder.is_named
    y, labels = classes_of(model.rows)
    classes = np.sort(np.argsort(-np.bincount(y), kind="stable")[:3])
    by_class = {
        name: [max(metric.mean(np.where(y == c, scores, np.nan)).value, 0) for c in classes]
        for name, scores in (("before", reference), (harder.what, harder.row_scores))
    }
    return Lead(
        "shortcut" if is_leak else "suspect",
        harder.kind,
        harder.what,
        f"Random test rows flatter, because {harder.cause}. On {harder.cases}, the score falls "
        f"from {metric.show(before)} to {metric.show(before - loss.value)}.",
        share,
        "" if is_leak else f"Will the model be used on {harder.cases}?",
        plot=Plot("The score in each class", [labels[c] for c in classes], by_class),
        columns=harder.columns,
        to_settle="Trust the lower figure. To raise it, add new cases: more rows of the same ones will not."
        * is_leak,
        pairs=_relatives(model.rows) if harder.kind in ("copies", "subject") else (),
    )


def _relatives(rows: Dataset) -> list[tuple[Example, Example]]:
    """Two rows of each of a few units."""
    units = folds_of(rows).units
    order = np.argsort(mix(units), kind="stable")
    seconds = np.flatnonzero(occurrences(units[order]) == 1)[: EXAMPLES // 2]
    return [(example(rows, order[at - 1]), example(rows, order[at])) for at in seconds]
