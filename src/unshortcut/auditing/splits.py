"""Would the score hold on new cases? The same fit under harder and harder splits."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unshortcut.auditing.audited import PlainModel
from unshortcut.auditing.cells import input_columns, names_site, possible_attributes
from unshortcut.auditing.findings import CATEGORY, EXAMPLES, Example, Lead, Plot, Split, example
from unshortcut.auditing.leaks import Leak
from unshortcut.core.dataset import Dataset
from unshortcut.core.duplicates import folds_of, separate_keys
from unshortcut.core.estimate import Estimate
from unshortcut.core.folds import Folds, SplitRule, occurrences, repeated, unit_keys
from unshortcut.core.groups import classes_of
from unshortcut.core.recipe import Recipe
from unshortcut.core.skill import Metric
from unshortcut.encoders.rows import EncodedRows
from unshortcut.leakage.order import Order, likely_times
from unshortcut.leakage.split_tester import FEWEST_ROWS, NEGLIGIBLE, SplitTester, columns_of
from unshortcut.leakage.subjects import find_subject
from unshortcut.utils.hashing import mix

RANDOM_ROWS = "random rows"
_FEW_COPIES = 0.01  # of the rows: they cannot move a score
_STRETCHES = 15
# The share of the skill at which a random split leaks. Less, in order, is ordinary drift.
_GRAVE = {"subject": 0.1, "copies": 0.1, "order": 0.5}
_MORE_CASES = (
    "Trust the lower figure. More rows of the same cases will not raise it; new cases may."
)


@dataclass(frozen=True)
class _Harder:
    kind: str
    model: PlainModel
    what: str
    cases: str  # completes "Expect about 71% on ..."
    cause: str  # completes "Random test rows flatter, because ..."
    is_settled: bool = False  # `fit` has shown that it is harder
    is_named: bool = False  # by the user
    flags: Recipe = Recipe()  # that make `fit` split so
    columns: tuple[str, ...] = ()


def ladder(model: PlainModel, leaky: tuple[Leak, EncodedRows] | None) -> tuple[list[Split], Recipe]:
    """The rungs, and the flags that make `fit` split as the one that sets `expected` does.

    `model` has the folds that `fit` would use, and lacks the leak.
    """
    random, flags = _at_random(model), Recipe()
    metric, reference, cases = random.metric, random.row_scores, _new_cases(model.rows)
    rungs = [rung(RANDOM_ROWS, random.score, metric, sets_expected=True, cases=cases)]
    if leaky:
        with_leak = PlainModel.of(leaky[1], like=random).under(folds_of(random.rows))
        reported = rung(
            RANDOM_ROWS, metric.mean(with_leak.chosen_again().quick_scores()), metric, cases=cases
        )
        rungs = [reported, replace(rungs[0], what=f"without {leaky[0].what}")]
    harder = list(_harder_splits(model, random))
    for each in harder:
        # A few sites would make any loss unclear, so their rows count as they always do.
        clusters = (model if each.kind == "site" else each.model).metric.clusters
        scores = each.model.tested_scores
        loss = metric.mean(reference - scores, clusters)
        is_clear = each.is_settled or loss.is_clearly_above(0, len(harder))
        lead = _lead(each, reference, loss) if is_clear and loss.value > NEGLIGIBLE else None
        sets = (bool(lead) and each.kind != CATEGORY) or each.is_named
        score = metric.mean(scores, clusters)
        rungs.append(
            rung(each.what, score, metric, sets_expected=sets, cases=each.cases, lead=lead)
        )
        if sets:
            reference, flags = np.where(np.isnan(scores), reference, scores), flags | each.flags
    return rungs, flags


def rung(what: str, score: Estimate, metric: Metric, **fields: Any) -> Split:
    low, high = np.clip(score.interval(), 0 if metric.is_accuracy else -np.inf, 1)
    return Split(what, score.value, (low, high), **fields)


def _at_random(model: PlainModel) -> PlainModel:
    """The model that `fit` would make, and report, if it took the rows as independent."""
    rows, folds = model.rows, folds_of(model.rows)
    if folds.order is None and repeated(folds.units).mean() < _FEW_COPIES:
        return model
    apart = Folds(separate_keys(rows.inputs.hashes, np.zeros(len(rows), bool), rows.y))
    return model.under(apart, chooses=bool(folds.rule.unit) or folds.order is not None)


def _new_cases(rows: Dataset) -> str:
    return f"new {'rows' if rows.inputs.is_tabular else rows.inputs.noun}"


def _harder_splits(model: PlainModel, random: PlainModel) -> Iterator[_Harder]:
    rows, folds, roles = model.rows, folds_of(model.rows), model.rows.schema.roles
    if repeated(folds.units).mean() >= _FEW_COPIES:
        together = model if folds.order is None else random.under(Folds(folds.units))
        yield _by_unit(together, folds.rule)
    if folds.order is not None:
        yield replace(_in_order(model, folds.rule.time), is_settled=True, is_named=bool(roles.time))
    elif not roles.random_split and len(rows) >= FEWEST_ROWS:
        yield from _mildest_order(model)
    if not roles.random_split:
        yield from list(_other_site(model)) or _other_category(model)


def _by_unit(model: PlainModel, rule: SplitRule) -> _Harder:
    if unit := rule.unit:
        words = f"each {unit} kept together", f"a new {unit}", f"one {unit} has rows on both sides"
        is_named = not model.rows.unit_is_inferred
        return _Harder("subject", model, *words, is_named=is_named, flags=Recipe.of(unit=unit))
    copies = "near copies" if rule.near_copies else "copies"
    words = f"{copies} kept together", _new_cases(model.rows), f"{copies} lie on both sides"
    return _Harder("copies", model, *words)


def _in_order(model: PlainModel, time: str | None) -> _Harder:
    if time is None:
        what, cases = "stretches of the file, in order", "other stretches of the file"
        return _Harder("order", model, what, cases, "neighbours in the file are alike")
    what = f"later rows by {time}" if model.forward_only else f"other periods of {time}"
    flags = Recipe() if model.forward_only else Recipe.of(time=time)
    return _Harder("order", model, what, what, f"rows close in {time} are alike", flags=flags)


def _mildest_order(model: PlainModel) -> list[_Harder]:
    """Stretches of each class are too hard where the classes' rates drift, and stretches across
    classes where the file is sorted by class.
    """
    tried = []
    for order in _likeliest_orders(model.rows):
        ranks = pd.Series(order.of(model.rows)).rank(pct=True).to_numpy()
        # Each fold gets several stretches, so that a mere trend is interpolated.
        dealt = np.ceil(ranks * _STRETCHES) % model.metric.n_folds + ranks / 2
        tried.append(_in_order(model.under(Folds(model.problem.units, dealt)), order.time))
        if model.loss(tried[-1].model.row_scores).value <= NEGLIGIBLE:
            break
    return sorted(tried, key=lambda each: -each.model.score.value)[:1]


def _likeliest_orders(rows: Dataset) -> list[Order]:
    """A date, or else the file's own order, unless that is the order of an input."""
    orders = [Order(time) for time in likely_times(rows, columns_of(rows))]
    orders = [order for order in orders if len(np.unique(order.of(rows))) >= _STRETCHES]
    if orders != [Order(None)]:
        return orders[:1]
    strata = rows.schema.task.strata(rows.y)
    order = np.argsort(strata, kind="stable")
    within = np.diff(strata[order]) == 0
    for values in (*input_columns(rows).values(), *(() if rows.schema.classes else rows.y.T)):
        steps = np.diff(pd.factorize(values[order], sort=True)[0])[within]
        if steps.any() and ((steps >= 0).all() or (steps <= 0).all()):
            return []
    return [Order(None, by_class=True), *[Order(None)] * bool(rows.schema.classes)]


def _other_site(model: PlainModel) -> Iterator[_Harder]:
    """For the first site column with every class at two sites or more."""
    for name, values in possible_attributes(model.rows).items():
        sites = pd.Series(unit_keys(values))[model.problem.trains]
        strata = model.metric.strata[model.problem.trains]
        if names_site(name) and sites.groupby(strata).nunique().min() > 1:
            yield replace(_by_column("site", model, name, values), columns=(name,))
            return


def _other_category(model: PlainModel) -> Iterator[_Harder]:
    """For a city, say, whose rows are as alike as a subject's. It may well be known in use."""
    rows = model.rows
    if not rows.schema.table_columns or rows.unit is not None or len(rows) < FEWEST_ROWS:
        return
    tester = SplitTester(rows, folds_of(rows).units, None)
    if found := find_subject(tester, is_category=True):
        name = found[0]
        harder = _by_column(CATEGORY, model, name, np.asarray(rows.column(name)))
        yield replace(harder, is_settled=True, flags=Recipe.of(unit=name))


def _by_column(kind: str, model: PlainModel, name: str, values: np.ndarray) -> _Harder:
    what, cause = f"another {name}", f"they share their {name} with the training rows"
    return _Harder(kind, model.under(Folds(unit_keys(values))), what, what, cause)


def _lead(harder: _Harder, reference: np.ndarray, loss: Estimate) -> Lead:
    rows, metric = harder.model.rows, harder.model.metric
    before, after = metric.mean(reference).value, metric.mean(harder.model.tested_scores).value
    share = loss.value / max(before - metric.chance, loss.value)
    is_leak = share >= _GRAVE.get(harder.kind, np.inf) and not harder.is_named
    y, labels = classes_of(rows)
    classes = np.sort(np.argsort(-np.bincount(y), kind="stable")[:3])
    by_class = {
        name: [np.fmax(metric.mean(np.where(y == c, scores, np.nan)).value, 0) for c in classes]
        for name, scores in (("before", reference), (harder.what, harder.model.tested_scores))
    }
    title = "The score in each class" if metric.is_accuracy else "R², as a percentage, by target"
    question = f"Will the model be used on {harder.cases}?"
    if harder.kind == CATEGORY:
        question += f" If so, add --unit {shlex.quote(str(harder.flags.roles.unit))}."
    return Lead(
        "shortcut" if is_leak else "suspect",
        harder.kind,
        harder.what,
        f"Random test rows flatter, because {harder.cause}. On {harder.cases}, the score falls "
        f"from {metric.show(before)} to {metric.show(after)}.",
        share,
        "" if is_leak else question,
        plot=Plot(title, [labels[c] for c in classes], by_class),
        columns=harder.columns,
        pairs=_relatives(rows) if harder.kind in ("copies", "subject") else (),
        to_settle=_MORE_CASES * is_leak,
    )


def _relatives(rows: Dataset) -> list[tuple[Example, Example]]:
    """Two rows of each of a few units."""
    units = folds_of(rows).units
    order = np.argsort(mix(units), kind="stable")
    seconds = np.flatnonzero(occurrences(units[order]) == 1)[: EXAMPLES // 2]
    return [(example(rows, order[at - 1]), example(rows, order[at])) for at in seconds]
