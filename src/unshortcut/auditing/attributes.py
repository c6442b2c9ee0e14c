"""Whether the model rests on what the user named, or on what a column that is no input records."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from unshortcut.auditing.audited import Audited
from unshortcut.auditing.cells import possible_attributes, shuffled_cells
from unshortcut.auditing.cues import Cue
from unshortcut.auditing.evidence import Evidence
from unshortcut.auditing.findings import Lead, Level, Reliance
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
    cue, units = Cue.of(values, rows, None if is_named else name), unit_of_rows(rows)
    level: Level = "shortcut" if is_named else "suspect"
    what = name if is_named else f"what goes with the column {name}"
    remedies, evidence, lead = [Recipe.of(attribute=name)], Evidence(audited, cue), None
    # A model may have learnt a shortcut elsewhere that these labels do not hold.
    sway = audited.answers if rows.schema.classes else audited.answers[:, 0] > rows.y[:, 0]
    if cue.goes_with_label(units, comparisons):
        lead = evidence.lead(level, "attribute", what, name, remedies=remedies, columns=[name])
    elif (swayed := cue.with_classes(sway)).goes_with_label(units, comparisons):
        names = rows.schema.classes or ("too low", "too high")
        labels = [
            f"the answers {'' if rows.schema.classes else 'that are '}{names[int(at)]}"
            for at in np.unique(sway)
        ]
        swayed = replace(swayed, labels=labels)
        pointed = np.unique(sway)[swayed.shares.argmax(axis=0)[cue.codes]]
        lead = Lead(
            *(level, "attribute", what),
            f"It was not shown to go with the label, but it sways the model. {swayed.sentence(name)}",
            float(swayed.separation.mean()),
            "Should that decide the answer?" * (not is_named),
            plot=swayed.plot(name),
            columns=[name],
            remedies=remedies,
            against=pointed != rows.y if rows.schema.classes else None,
        )
    without = evidence.without
    if name in rows.schema.table_columns:  # the model also reads the column itself
        shuffled = shuffled_cells(rows.inputs, {name: rows.inputs.columns[name].to_numpy()})
        loss = audited.loss(audited.row_scores_without(shuffled)).value
        without = min(audited.score.value - loss, np.inf if without is None else without)
        lead = lead and replace(lead, strength=max(lead.strength, audited.metric.skill(loss)))
    return Reliance(name, audited.metric.alone({name: values}), without, [name], lead)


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
