"""How a model does where a cue disagrees with the label, and the lead that says so."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unshortcut.auditing.audited import Audited
from unshortcut.auditing.cues import FEWEST_AGAINST, Cue
from unshortcut.auditing.findings import Lead
from unshortcut.core.duplicates import unit_of_rows
from unshortcut.core.estimate import Estimate
from unshortcut.core.groups import equalise
from unshortcut.leakage.split_tester import NEGLIGIBLE


@dataclass(frozen=True)
class Evidence:
    audited: Audited
    cue: Cue

    @cached_property
    def is_inseparable(self) -> bool:
        return len(np.unique(unit_of_rows(self.audited.rows)[self.cue.against])) < FEWEST_AGAINST

    def sides(self, row_scores: np.ndarray) -> tuple[Estimate, Estimate]:
        """The scores where it agrees and where it does not, over the classes that have both."""
        against, metric = self.cue.against, self.audited.metric
        has_both = np.isin(self.cue.y, self.cue.y[against])
        agreeing, disagreeing = (
            metric.mean(np.where(side & has_both, row_scores, np.nan))
            for side in (~against, against)
        )
        return agreeing, disagreeing

    def gap(self, row_scores: np.ndarray) -> Estimate:
        agreeing, disagreeing = self.sides(row_scores)
        return agreeing - disagreeing

    @cached_property
    def without(self) -> float | None:
        """The score on rows in which it disagrees with the label as often as it agrees."""
        if self.is_inseparable:
            return None
        shares = equalise(self.cue.y, 1 * self.cue.against, self.cue.weights)
        return float(shares @ self.audited.row_scores)

    def sentence(self) -> str:
        n, show = int(self.cue.against.sum()), self.audited.metric.show
        if self.is_inseparable:
            rows = {0: "No row breaks", 1: "Only 1 row breaks"}.get(n, f"Only {n} rows break")
            return f"{rows} that pattern, so these data cannot show the model to be free of it."
        agreeing, disagreeing = (show(side.value) for side in self.sides(self.audited.row_scores))
        return (
            f"The model scores {agreeing} on rows that follow this pattern, and {disagreeing} on "
            f"the {n:,} that break it."
        )

    def lead(
        self, kind: str, what: str, subject: str, *, is_plain: bool = False, unit: str = ""
    ) -> Lead:
        """`is_plain` if it plainly must not matter. `subject` starts a sentence about the cue."""
        cue, rows = self.cue, self.audited.rows
        leans = self.gap(self.audited.row_scores).is_clearly_above(NEGLIGIBLE)
        noun = "rows" if rows.inputs.is_tabular else rows.inputs.noun
        return Lead(
            "shortcut" if is_plain else "suspect",
            kind,
            what,
            f"{cue.sentence(subject, unit)} {self.sentence()}",
            float(cue.separation.max() if is_plain else cue.separation.mean()),
            "" if is_plain else "Should that decide the answer?",
            inseparable=self.is_inseparable,
            unproven=self.is_inseparable or not leans,
            plot=cue.plot(subject),
            examples=() if rows.inputs.is_tabular else cue.examples(rows),
            against=cue.against,
            to_settle=f"Add {noun} that break the pattern: some of {cue.labels[cue.marked]} that "
            "look like the rest in this respect, and the reverse.",
        )
