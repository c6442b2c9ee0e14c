"""The one test that every check puts its candidate attributes to.

A candidate is a lead if it goes with the label, and the model does worse where the two disagree.
A real signal passes that too. So a candidate that may well be one is raised only if the model
follows it at the expense of other evidence.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.stats import norm

from unshortcut.auditing.association import Association, Followed
from unshortcut.auditing.check import Context
from unshortcut.auditing.finding import Example, Lead, Level, example
from unshortcut.auditing.judged import ClassScores
from unshortcut.auditing.survey import AssociationTest
from unshortcut.core.recipe import Recipe
from unshortcut.data.images import ImageInputs
from unshortcut.utils.formatting import percent
from unshortcut.utils.messages import quoted

# The significance level of one family of candidates. An audit tests at most five: 5% in all.
FALSE_ALARMS = 0.01
_PROMISING = 0.1  # a p-value below this could become significant with more rows
DOUBT = norm.isf(_PROMISING)  # the z of a one-sided 90% confidence bound
_LEAST_SEPARATION = 0.15
_LEAST_EFFECT = 0.2
_NEARLY_ALL = 0.9
_FEWEST_AGAINST = 10
_CLEAR_GAP = 0.1
_HARDLY_EVER = 0.05  # on rows that are merely hard, a model is right more often than this
_FIRM = 0.8
TELLING = 0.5  # the Youden's J at which a candidate alone has 75% balanced accuracy
_UNPROVEN = "It goes so closely with the label that another model could well lean on it."

Outcome = Literal[
    "unrelated",  # it does not go with the label
    "unused",  # it does, but the model does as well where they disagree
    "fair",  # the model uses it, as it would use a real signal
    "leans",
    "inseparable",  # too few rows disagree to tell
]


@dataclass(frozen=True)
class Candidate:
    """A property of each row that the model might lean on."""

    kind: str
    what: str  # completes "The model leans on ..."
    values: np.ndarray  # floats are binned; anything else is a category
    remedies: Sequence[Recipe]  # the likeliest first
    level: Level = "suspect"
    caveat: str = ""
    # The scores of the same rows, had the model not seen it. Computed only if the other tests pass.
    # By default its effect within each class is subtracted from the scores.
    without: Callable[[], np.ndarray] | None = None
    expense: float = _CLEAR_GAP  # the accuracy that a suspect must cost on the disagreeing rows
    surveyed_tests: Sequence[
        AssociationTest
    ] = ()  # from a survey of the whole data, if the values are a sample's


@dataclass(frozen=True)
class Evidence:
    candidate: Candidate
    judged: ClassScores
    association: Association
    outcome: Outcome = "unrelated"
    effect_size: float = 0.0  # 0 if disagreeing rows rank like their class, 1 if below all the rest
    p_value: float = 1.0
    bar: float = FALSE_ALARMS  # the significance level, after correction for multiple tests
    undecided: bool = False  # whether a larger sample could well change the outcome
    surveyed: AssociationTest | None = None

    @property
    def on_all_rows(self) -> AssociationTest:
        """Its association with the label: on the whole data if measured, else on the sample."""
        return self.surveyed or AssociationTest(self.association, self.judged.units)

    @property
    def is_lead(self) -> bool:
        return self.outcome in ("leans", "inseparable")

    @property
    def is_associated(self) -> bool:
        """Whether it goes with the label."""
        return self.outcome != "unrelated"

    @property
    def is_telling(self) -> bool:
        """Whether it predicts the label well enough to be a shortcut for some model."""
        return self.is_associated and self.separation >= TELLING

    @property
    def separation(self) -> float:
        """Its largest Youden's J over the classes, from 0 to 1."""
        return float(self.on_all_rows.association.separation.max())

    @property
    def strength(self) -> float:
        return self.separation * (
            1.0 if self.outcome == "inseparable" else max(self.effect_size, 0.0)
        )

    @property
    def marked_class(self) -> int:
        """The class that it says most about."""
        view = self.on_all_rows.association
        if len(view.names) == 2 and "yes" in view.names:
            return int(view.shares[:, view.names.index("yes")].argmax())
        # Break ties by the class with one dominant value: 16:9 marks a class, "other" does not.
        return int(np.argmax(view.separation + 0.1 * view.shares.max(axis=1)))

    def is_explained_by(self, other: "Evidence") -> bool:
        """Whether its effect vanishes once stratified by `other`. Both must cover the same rows."""
        strata = 2 * self.judged.y + other.association.against
        effect_size, p_value = _effect_size(self.association, self.judged, strata)
        return effect_size < max(_LEAST_EFFECT, other.effect_size / 2) or p_value > self.bar

    def sentences(self, subject: str = "It", unit: str = "") -> str:
        value, inside, elsewhere = self.on_all_rows.association.typical(self.marked_class)
        unit = unit if value[-1:].isdigit() else ""
        if self.candidate.kind in ("column", "dicom"):
            value = quoted(value)
        holds = "holds for" if value == "yes" else f"is {value}{unit} in"
        rows = self.judged.labels[self.marked_class]
        if isinstance(self.association, Followed):
            rows = f"the rows that the model takes for {rows}"
        return (
            f"{subject} {holds} {percent(inside)} of {rows} and "
            f"{percent(elsewhere)} of the rest. {self._harm()}"
        )

    def _harm(self) -> str:
        against, right = self.association.against, self.judged.right
        n = int(against.sum())
        if self.outcome == "inseparable":
            n = n if self.undecided else int(self.on_all_rows.association.against.sum())
            rows = {0: "No row disagrees", 1: "Only 1 row disagrees"}.get(
                n, f"Only {n} rows disagree"
            )
            return f"{rows}, so these data cannot show the model to be free of it."
        if self.outcome in ("unrelated", "unused"):
            return f"The model was not shown to do worse on the {n:,} rows where the two disagree."
        if self.judged.target is not None:
            return (
                f"Where the two disagree ({n:,} rows), its answer is drawn further the wrong way "
                f"than on {percent((1 + self.effect_size) / 2)} of like rows where they agree."
            )
        agreeing, disagreeing = (self.judged.share(right, side) for side in (~against, against))
        if agreeing - disagreeing < _CLEAR_GAP:
            return (
                f"Where the two disagree ({n:,} rows), the model is less sure of the right answer "
                f"than on {percent((1 + self.effect_size) / 2)} of like rows where they agree."
            )
        return (
            f"The model gets {percent(agreeing)} right where the two agree, and "
            f"{percent(disagreeing)} of the {n:,} rows where they disagree."
        )

    def lead(self) -> Lead:
        candidate = self.candidate
        return Lead(
            candidate.level if self.is_lead else "suspect",
            candidate.kind,
            candidate.what,
            self.sentences(),
            candidate.remedies,
            candidate.caveat if self.is_lead else _UNPROVEN,
            strength=self.strength,
            inseparable=self.outcome == "inseparable",
            unproven=not self.is_lead,
            rows=self.judged.rows,
            against=self.association.against,
            values=self.association.codes,
        )


def screen(
    context: Context,
    candidates: Sequence[Candidate],
    rows: np.ndarray | None = None,
    *,
    searched: int = 0,
    share: float = 1.0,
) -> list[Evidence]:
    """Test a check's candidates together. Leads come first, and then the strongest.

    `rows` are the context's rows that the values belong to (default: all). If the candidates were
    picked from many by looking at the labels or answers, `searched` says from how many. A check
    that tests in several stages gives each its `share` of the significance level.
    """
    views = ClassScores.of(context, rows)
    single_bar = FALSE_ALARMS / (max(len(candidates), searched, 1) * len(views))
    bar = single_bar * share * context.drawn.stage.share

    def order(evidence: Evidence) -> tuple[bool, float]:
        return not evidence.is_lead, -evidence.strength

    def test(candidate: Candidate, view: int) -> Evidence:
        judged, surveyed = (
            views[view],
            candidate.surveyed_tests[view] if candidate.surveyed_tests else None,
        )
        association = Association.of(np.asarray(candidate.values), judged.y, judged.weights)
        evidence = Evidence(candidate, judged, association, bar=bar, surveyed=surveyed)
        evidence = _test(evidence, single_bar if surveyed else bar)  # the whole data is tested once
        learnt_elsewhere = not context.audits_plain and not evidence.is_associated
        return _test_by_answers(evidence) if learnt_elsewhere else evidence

    found = [min((test(each, at) for at in range(len(views))), key=order) for each in candidates]
    return sorted(found, key=order)


def pictures(context: Context, evidence: Evidence) -> list[Example]:
    """Images that disagree with the candidate, after some that agree, of its class and others."""
    if not isinstance(context.inputs, ImageInputs):
        return []
    against, marked = evidence.association.against, evidence.judged.y == evidence.marked_class
    sides = (
        (marked & ~against, 2),
        (~marked & ~against, 2),
        (marked & against, 1),
        (~marked & against, 1),
    )
    rows = np.concatenate([evidence.judged.rows[mask][:most] for mask, most in sides])
    return [example(context.rows, row) for row in rows]


def alike(found: Sequence[Evidence]) -> list[list[Evidence]]:
    """Gather candidates that disagree with the label on the same rows, and so are one finding."""
    sets: list[list[Evidence]] = []
    for evidence in found:
        home = next((s for s in sets if s[0].association.is_like(evidence.association)), None)
        if home is None:
            sets.append([evidence])
        else:
            home.append(evidence)
    return sets


def _test_by_answers(untied: Evidence) -> Evidence:
    """Of a candidate that does not go with the label here, ask whether the answers go with it."""
    view, answers = untied.association, untied.judged.fair_answers(untied.judged.scores)
    if len(np.unique(answers)) < len(view.counts):
        return untied
    followed = Followed(
        view.y,
        view.codes,
        view.names,
        view.edges,
        view.sampling_weights,
        answers=replace(view, y=answers),
    )
    evidence = _test(replace(untied, association=followed, surveyed=None), untied.bar)
    if evidence.outcome == "leans":
        return evidence
    return replace(untied, undecided=untied.undecided or evidence.undecided)


def _test(evidence: Evidence, association_bar: float) -> Evidence:
    candidate, judged, association = evidence.candidate, evidence.judged, evidence.association
    bar, on_all_rows, is_estimated = evidence.bar, evidence.on_all_rows, evidence.surveyed is None
    margin = DOUBT * _separation_error(association) * is_estimated
    if len(association.counts) < 2 or evidence.separation + margin < _LEAST_SEPARATION:
        return evidence
    association_p = on_all_rows.p_value
    effect_size, effect_p = _effect_size(association, judged, judged.y)
    if evidence.separation < _LEAST_SEPARATION:
        return replace(evidence, undecided=max(association_p, effect_p) <= bar)
    evidence = replace(evidence, effect_size=effect_size, p_value=max(association_p, effect_p))
    if association_p > association_bar:
        return replace(evidence, undecided=is_estimated and evidence.p_value < _PROMISING)
    # A real signal often sets one class apart, but rarely all of them.
    separation = on_all_rows.association.separation
    apart = separation.max() if candidate.level == "shortcut" else separation.min()
    if (
        apart >= _NEARLY_ALL
        and AssociationTest(association, judged.units).n_against < _FEWEST_AGAINST
    ):
        are_more = is_estimated or on_all_rows.n_against >= _FEWEST_AGAINST
        return replace(evidence, outcome="inseparable", undecided=are_more)
    if effect_p > bar or effect_size < _LEAST_EFFECT:
        may_have_effect = effect_p > bar and _may_have_effect(
            association, judged, effect_size, effect_p
        )
        return replace(evidence, outcome="unused", undecided=may_have_effect)
    if candidate.level == "shortcut":
        return replace(evidence, outcome="leans")
    is_shown, may_be = _overrules(evidence)
    outcome: Outcome = "leans" if is_shown else "fair"
    return replace(evidence, outcome=outcome, undecided=may_be and not is_shown)


def _separation_error(association: Association) -> float:
    """An upper bound on the standard error of `separation`, a difference of two proportions."""
    sizes = association.counts.sum(axis=1)
    return float(np.sqrt(1 / sizes.min() + 1 / max(sizes.sum() - sizes.min(), 1)) / 2)


def _effect_size(
    association: Association, judged: ClassScores, strata: np.ndarray
) -> tuple[float, float]:
    """A stratified rank-biserial effect size, and its one-sided p-value.

    It is positive if the model does worse on the rows where the value and the label disagree.
    """
    sizes = np.maximum(np.bincount(strata), 1)

    def centred(values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(strata, values) / sizes)[strata]

    ranks, support = centred(judged.ranks), centred(association.support)
    agrees, terms = centred(1.0 - association.against), ranks * support
    shuffled = np.sum(np.bincount(strata, ranks**2) * np.bincount(strata, support**2) / sizes)
    if shuffled < 1e-12 or not agrees.any():
        return 0.0, 1.0
    clustering = np.sum(np.bincount(judged.units, terms) ** 2) / max(terms @ terms, 1e-12)
    z = terms.sum() / np.sqrt(shuffled * max(clustering, 1))
    return float(np.clip(2 * (ranks @ agrees) / (agrees @ agrees), -1, 1)), float(norm.sf(z))


def _may_have_effect(
    association: Association, judged: ClassScores, effect_size: float, p_value: float
) -> bool:
    """Whether the effect size's upper confidence bound reaches `_LEAST_EFFECT`."""
    sides = (judged.units[side] for side in (association.against, ~association.against))
    # An effect size is twice the gap between two mean ranks, and a rank's variance is 1/12.
    error = np.sqrt(sum(1 / max(len(np.unique(units)), 1) for units in sides) / 3)
    seen = effect_size if p_value < _PROMISING else norm.isf(p_value) * error
    return bool(seen + DOUBT * error >= _LEAST_EFFECT)


def _overrules(evidence: Evidence) -> tuple[bool, bool]:
    """Whether the model follows the candidate on rows that it would get right without it.

    Returns whether that is shown, and whether more rows could show it.
    """
    association, judged, without = evidence.association, evidence.judged, evidence.candidate.without
    against, weights = association.against, association.weights
    sureness = np.abs(association.support - association.chance)
    # A graded measurement that errs only near its boundary leaves room for other evidence.
    if association.edges is not None:
        wrong, right = (np.average(sureness[s], weights=weights[s]) for s in (against, ~against))
        if wrong < _FIRM * right or evidence.separation < TELLING:
            return False, False
    blind = judged.as_scores(without()) if without else _subtract_effect(association, judged)
    hits, blind_hits = judged.hits(judged.scores), judged.hits(blind)
    firmly = weights * sureness * against + 1e-12
    with_it, without_it = (np.average(each, weights=firmly) for each in (hits, blind_hits))
    error = np.sqrt(without_it * (1 - without_it) * np.sum(firmly**2)) / firmly.sum()
    overall = np.average(blind_hits, weights=weights)
    luck = np.linalg.norm(weights) / weights.sum()  # at least two standard errors
    are_hard = without_it + 2 * error < overall - _CLEAR_GAP and with_it > _HARDLY_EVER
    if are_hard or overall < association.chance + max(_CLEAR_GAP / 2, luck):  # no other evidence
        return False, False
    cost, least = without_it - with_it, evidence.candidate.expense
    return bool(cost >= max(least, 2 * error)), bool(cost + error >= least)


def _subtract_effect(association: Association, judged: ClassScores) -> np.ndarray:
    """The scores, less what the value adds to them among rows of one class."""
    posterior = association.posterior.T[association.codes]
    within = posterior - pd.DataFrame(posterior).groupby(judged.y).transform("mean").to_numpy()
    slopes = (within * judged.scores).sum(axis=0) / (within**2).sum(axis=0).clip(1e-12)
    return judged.scores - slopes * posterior
