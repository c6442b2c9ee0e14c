"""Whether the model rests on what the user named, or on what a column that is no input records."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from unshortcut.auditing.audited import Audited
from unshortcut.auditing.cells import possible_attributes, shuffled_cells
from unshortcut.auditing.cues import Cue
from unshortcut.auditing.evidence import Evidence
from unshortcut.auditing.findings import Lead, Reliance
from unshortcut.core.duplicates import unit_of_rows
from unshortcut.core.inputs import object_array
from unshortcut.core.recipe import Recipe
from unshortcut.core.tasks.scoring import Answers, Figures
from unshortcut.reports.evaluation import Evaluator
from unshortcut.utils.messages import quoted

_UNNAMED = 3  # the most that are listed


def attribute_reliance(audited: Audited) -> list[Reliance]:
    rows = audited.rows
    columns = possible_attributes(rows)
    found = [_reliance(audited, name, values, len(columns)) for name, values in columns.items()]
    named = found[: len(rows.attributes)]
    others = [row for row in found[len(named) :] if row.lead]
    return named + sorted(others, key=lambda row: -(row.alone or 0))[:_UNNAMED]


def _reliance(audited: Audited, name: str, values: np.ndarray, comparisons: int) -> Reliance:
    rows, is_named = audited.rows, name in audited.rows.attributes
    cue = Cue.of(values, rows, None if is_named else name)
    what = name if is_named else f"what goes with the column {name}"
    evidence = Evidence(audited, cue)
    lead: Lead | None = evidence.lead("attribute", what, name, is_plain=is_named)
    if lead and not cue.goes_with_label(unit_of_rows(rows), comparisons):
        lead = _if_it_sways(lead, audited, cue, name, comparisons)
    without, share = evidence.without, 0.0
    if name in rows.schema.table_columns:  # the model also reads the column itself
        shuffled = shuffled_cells(rows.inputs, {name: rows.inputs.columns[name].to_numpy()})
        loss = audited.loss(audited.row_scores_without(shuffled)).value
        without = min(audited.score.value - loss, np.inf if without is None else without)
        share = audited.metric.skill(loss)
    if lead:
        remedies = [Recipe.of(attribute=name)]
        lead = replace(lead, strength=max(lead.strength, share), columns=[name], remedies=remedies)
    return Reliance(name, audited.metric.alone({name: values}), without, [name], lead)


def _if_it_sways(
    lead: Lead, audited: Audited, cue: Cue, name: str, comparisons: int
) -> Lead | None:
    """A model may have learnt a shortcut elsewhere that these labels do not hold."""
    rows, classes = audited.rows, audited.rows.schema.classes
    answers = audited.answers if classes else 1 * (audited.answers[:, 0] > rows.y[:, 0])
    given, names = np.unique(answers), classes or ("too low", "too high")
    swayed = cue.with_classes(answers, [f"the answers “{names[at]}”" for at in given])
    if not swayed.goes_with_label(unit_of_rows(rows), comparisons):
        return None
    return replace(
        lead,
        evidence="It was not shown to go with the label, but it sways the model. "
        + swayed.sentence(name),
        strength=float(swayed.separation.mean()),
        inseparable=False,
        unproven=False,
        plot=swayed.plot(name),
        against=given[swayed.shares.argmax(axis=0)[cue.codes]] != rows.y if classes else None,
        to_settle="",
    )


def attribute_groups(audited: Audited, names: Collection[str]) -> list[Figures]:
    """For each of these, the figures of every group, as `evaluate` reports them."""
    columns, found = possible_attributes(audited.rows), []
    for name in filter(columns.__contains__, dict.fromkeys(names)):
        values, is_named = columns[name], name in audited.rows.attributes
        if not is_named:
            values = object_array(value and quoted(value) for value in values)
        scored = Evaluator(replace(audited.rows, attributes={name: values})).score(
            Answers(audited.answers)
        )
        kept = {key: scored[key] for key in scored if "group" in key}
        found.append({"attribute": name, "named": is_named, **kept})
    return found
