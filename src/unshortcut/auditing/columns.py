"""Which columns of a table or an array the model rests on."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from unshortcut.auditing.audited import Audited
from unshortcut.auditing.cells import input_columns, shuffled_cells
from unshortcut.auditing.cues import NOTICEABLE, TELLING, Cue, with_proxies
from unshortcut.auditing.evidence import Evidence
from unshortcut.auditing.findings import Lead, Reliance
from unshortcut.core.recipe import Recipe
from unshortcut.utils.errors import listing

_SHUFFLED_ROWS = 2000
_LISTED, _ASKED = 4, 3
_FIRM = 0.8  # how sure a marker is where it misleads, beside where it does not


def column_reliance(audited: Audited, passed_over: Collection[str]) -> list[Reliance]:
    """Ranked by the loss when a column and its proxies are shuffled together.

    Many weak columns can hide a strong one from a shuffle, so half of its skill alone counts too.
    """
    rows, metric = audited.rows, audited.metric
    columns = {n: values for n, values in input_columns(rows).items() if n not in passed_over}
    cues = {name: Cue.of(values, rows, name) for name, values in columns.items()}
    some = metric.shuffled[:_SHUFFLED_ROWS]
    inputs = rows.inputs.take(some)

    def strength(names: list[str]) -> float:
        shuffled = shuffled_cells(inputs, {name: columns[name][some] for name in names})
        loss = audited.loss(audited.row_scores_on(shuffled, some)).value
        return max(loss / (1 - metric.chance), cues[names[0]].separation.mean() / 2)

    ranked = sorted(((strength(names), names) for names in with_proxies(cues)), reverse=True)
    found = []
    for place, (share, names) in enumerate(ranked[:_LISTED]):
        own = {name: columns[name] for name in names}
        without = audited.row_scores_without(shuffled_cells(rows.inputs, own))
        row = Reliance(
            ", ".join(names),
            metric.alone(own),
            audited.score.value - audited.loss(without).value,
            names,
        )
        is_missed = audited.loss(without).is_clearly_above(0, _LISTED)
        if place < _ASKED and audited.beats_guessing and (not place or is_missed):
            evidence = Evidence(audited, cues[names[0]])
            row = replace(row, lead=_lead(evidence, row, min(share, 1), without))
        found.append(row)
    return found


def _lead(evidence: Evidence, row: Reliance, strength: float, without: np.ndarray) -> Lead:
    (first, *proxies), audited = row.columns, evidence.audited
    schema, show = audited.rows.schema, audited.metric.show
    remedies = [Recipe.of(drop=row.columns)] * (len(row.columns) < len(schema.table_columns))
    if not schema.table_columns:  # an array's columns have no names to drop them by
        remedies = [Recipe.of(method="fsr")] * bool(schema.classes)
    what = "the column " * bool(schema.table_columns) + first
    what += f" (and with it {listing(proxies)})" * bool(proxies)
    lead = evidence.lead("column", what, first)
    pattern = lead.evidence
    if evidence.cue.separation.max() < NOTICEABLE:
        pattern = "It predicts the label only together with other columns."
    return replace(
        lead,
        evidence=f"Alone it scores {show(row.alone)}, and the model without it "
        f"{show(row.without)}. {pattern}",
        columns=row.columns,
        remedies=remedies,
        strength=strength,
        caveat="Will you know it when you predict, and will it mean the same then?",
        unproven=False,
        looks_real=not _is_marker(evidence, without),
    )


def _is_marker(evidence: Evidence, without: np.ndarray) -> bool:
    """Whether it is the label with some rows marked wrongly at random, as a form's type may be.

    A measurement misleads only near its boundary. And the rows in which a cause or a symptom
    misleads are easier or harder than the rest, for a model that lacks it too.
    """
    cue = evidence.cue
    if cue.separation.max() < TELLING or evidence.is_inseparable:
        return False
    sureness = np.abs(cue.posterior[cue.y, cue.codes] - 1 / len(cue.counts))
    wrong, right = (
        np.average(sureness[s], weights=cue.weights[s]) for s in (cue.against, ~cue.against)
    )
    before, after = evidence.gap(evidence.audited.row_scores), evidence.gap(without)
    low, high = after.interval(_LISTED)
    is_even = low <= 0 <= high and abs(after.value) < before.value / 2
    return is_even and (cue.edges is None or wrong >= _FIRM * right)
