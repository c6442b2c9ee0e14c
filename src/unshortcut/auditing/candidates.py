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

from unshortcut._text import percent
from unshortcut.auditing.association import Association, Followed
from unshortcut.auditing.check import Context
from unshortcut.auditing.finding import Example, Flags, Lead, Level, example
from unshortcut.auditing.judged import Judged

# An audit screens at most five families of candidates, so its false alarms stay under 5%.
FALSE_ALARMS = 0.01
_PROMISING = 0.1  # a p-value that more rows could bring under the bar
_LEAST_SEPARATION = 0.15
_LEAST_PULL = 0.2
_NEARLY_ALL = 0.9
_FEWEST_AGAINST = 10
_CLEAR_GAP = 0.1
_HARDLY_EVER = 0.05  # on rows that are merely hard, a model is right more often than this
_FIRM = 0.8
TELLING = 0.5  # a separation at which a candidate alone gets three rows in four right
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
    remedies: Sequence[Flags]  # the likeliest first
    level: Level = "suspect"
    caveat: str = ""
    # The scores of the same rows, had the model not seen it. Asked for only if all else is met.
    # By default its effect within each class is subtracted from the scores.
    without: Callable[[], np.ndarray] | None = None
    expense: float = _CLEAR_GAP  # the accuracy that a suspect must cost on the disagreeing rows


@dataclass(frozen=True)
class Evidence:
    candidate: Candidate
    judged: Judged
    association: Association
    outcome: Outcome = "unrelated"
    pull: float = 0.0  # 0 if disagreeing rows rank like their class, 1 if below all the rest
    p_value: float = 1.0
    bar: float = FALSE_ALARMS  # which the p-value had to pass

    @property
    def is_lead(self) -> bool:
        return self.outcome in ("leans", "inseparable")

    @property
    def is_tied(self) -> bool:
        """Whether it goes with the label."""
        return self.outcome != "unrelated"

    @property
    def is_telling(self) -> bool:
        """Whether it gives most labels away, so that a model could lean on it if this does not."""
        return self.is_tied and self.separation >= TELLING

    @property
    def undecided(self) -> bool:
        """Whether a larger sample could change the outcome."""
        return self.outcome == "inseparable" or self.bar < self.p_value < _PROMISING

    @property
    def separation(self) -> float:
        """How well it tells some class from the others, from 0 to 1."""
        return float(self.association.separation.max())

    @property
    def strength(self) -> float:
        return self.separation * (1.0 if self.outcome == "inseparable" else max(self.pull, 0.0))

    @property
    def marked_class(self) -> int:
        """The class that it says most about."""
        view = self.association
        if len(view.names) == 2 and "yes" in view.names:
            return int(view.shares[:, view.names.index("yes")].argmax())
        # Of two classes, that whose values are the more alike: 16:9 is a mark, and "other" is not.
        return int(np.argmax(view.separation + 0.1 * view.shares.max(axis=1)))

    def is_explained_by(self, other: "Evidence") -> bool:
        """Whether it has no pull among rows that are alike in the other, on the same rows."""
        strata = 2 * self.judged.y + other.association.against
        pull, p_value = _pull(self.association, self.judged, strata)
        return pull < max(_LEAST_PULL, other.pull / 2) or p_value > self.bar

    def sentences(self, subject: str = "It", unit: str = "") -> str:
        value, inside, elsewhere = self.association.typical(self.marked_class)
        unit = unit if value[-1:].isdigit() else ""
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
            rows = {0: "No row disagrees", 1: "Only 1 row disagrees"}.get(
                n, f"Only {n} rows disagree"
            )
            return f"{rows}, so these data cannot show the model to be free of it."
        if self.outcome in ("unrelated", "unused"):
            return f"The model was not shown to do worse on the {n:,} rows where the two disagree."
        if self.judged.target is not None:
            return (
                f"Where the two disagree ({n:,} rows), its answer is drawn further the wrong way "
                f"than on {percent((1 + self.pull) / 2)} of like rows where they agree."
            )
        if right[~against].mean() - right[against].mean() < _CLEAR_GAP:
            return (
                f"Where the two disagree ({n:,} rows), the model is less sure of the right answer "
                f"than on {percent((1 + self.pull) / 2)} of like rows where they agree."
            )
        return (
            f"The model gets {percent(right[~against].mean())} right where the two agree, and "
            f"{percent(right[against].mean())} of the {n:,} rows where they disagree."
        )

    def lead(self) -> Lead:
        candidate = self.candidate
        first, *others = candidate.remedies or [()]
        return Lead(
            candidate.level if self.is_lead else "suspect",
            candidate.kind,
            candidate.what,
            self.sentences(),
            first,
            candidate.caveat if self.is_lead else _UNPROVEN,
            strength=self.strength,
            alternatives=others,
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
) -> list[Evidence]:
    """Test a check's candidates together. Leads come first, and then the strongest.

    `rows` are the context's rows that the values belong to (default: all). If the candidates were
    picked from many by looking at the labels or answers, `searched` says from how many.
    """
    views = Judged.of(context, rows)
    bar = FALSE_ALARMS / max(len(candidates), searched, 1) / len(views)

    def order(evidence: Evidence) -> tuple[bool, float]:
        return not evidence.is_lead, -evidence.strength

    def test(candidate: Candidate, judged: Judged) -> Evidence:
        association = Association.of(np.asarray(candidate.values), judged.y)
        evidence = _test(Evidence(candidate, judged, association, bar=bar))
        learnt_elsewhere = context.subject is not context.plain and not evidence.is_tied
        return _test_by_answers(evidence) if learnt_elsewhere else evidence

    found = [min((test(each, view) for view in views), key=order) for each in candidates]
    return sorted(found, key=order)


def pictures(context: Context, evidence: Evidence) -> list[Example]:
    """Images that disagree with the candidate, after some that agree, of its class and others."""
    if context.kind != "image":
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
        view.y, view.codes, view.names, view.edges, answers=replace(view, y=answers)
    )
    evidence = _test(replace(untied, association=followed))
    return evidence if evidence.outcome == "leans" else untied


def _test(evidence: Evidence) -> Evidence:
    candidate, judged, association = evidence.candidate, evidence.judged, evidence.association
    bar = evidence.bar
    if len(association.counts) < 2 or evidence.separation < _LEAST_SEPARATION:
        return evidence
    tied = association.p_value(judged.units)
    pull, pulled = _pull(association, judged, judged.y)
    evidence = replace(evidence, pull=pull, p_value=max(tied, pulled))
    if tied > bar:
        return evidence
    # A real signal often sets one class apart, but rarely all of them.
    apart = evidence.separation if candidate.level == "shortcut" else association.separation.min()
    if apart >= _NEARLY_ALL and len(np.unique(judged.units[association.against])) < _FEWEST_AGAINST:
        return replace(evidence, outcome="inseparable")
    if pulled > bar or pull < _LEAST_PULL:
        return replace(evidence, outcome="unused")
    if candidate.level == "shortcut" or _overrules(evidence):
        return replace(evidence, outcome="leans")
    return replace(evidence, outcome="fair")


def _pull(association: Association, judged: Judged, strata: np.ndarray) -> tuple[float, float]:
    """How far below their stratum the disagreeing rows rank, and a one-sided p-value."""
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


def _overrules(evidence: Evidence) -> bool:
    """Whether, where it points the wrong way, the model follows it though the rest knows better."""
    association, judged, without = evidence.association, evidence.judged, evidence.candidate.without
    against, weights = association.against, association.weights
    sureness = np.abs(association.support - association.chance)
    # A graded measurement that errs only near its boundary leaves room for other evidence.
    if association.edges is not None:
        wrong, right = (np.average(sureness[s], weights=weights[s]) for s in (against, ~against))
        if wrong < _FIRM * right or evidence.separation < TELLING:
            return False
    blind = judged.as_scores(without()) if without else _subtract_effect(association, judged)
    hits, blind_hits = judged.hits(judged.scores), judged.hits(blind)
    firmly = weights * sureness * against + 1e-12
    with_it, without_it = (np.average(each, weights=firmly) for each in (hits, blind_hits))
    error = np.sqrt(without_it * (1 - without_it) * np.sum(firmly**2)) / firmly.sum()
    overall = np.average(blind_hits, weights=weights)
    luck = np.linalg.norm(weights) / weights.sum()  # at least two standard errors
    are_hard = without_it + 2 * error < overall - _CLEAR_GAP and with_it > _HARDLY_EVER
    return bool(
        without_it - with_it >= max(evidence.candidate.expense, 2 * error)
        and overall >= association.chance + max(_CLEAR_GAP / 2, luck)  # there is other evidence
        and not are_hard
    )


def _subtract_effect(association: Association, judged: Judged) -> np.ndarray:
    """The scores, less what the value adds to them among rows of one class."""
    pointing = (association.shares / association.shares.sum(axis=0).clip(1e-12)).T[
        association.codes
    ]
    within = pointing - pd.DataFrame(pointing).groupby(judged.y).transform("mean").to_numpy()
    slopes = (within * judged.scores).sum(axis=0) / (within**2).sum(axis=0).clip(1e-12)
    return judged.scores - slopes * pointing
