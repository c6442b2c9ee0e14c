"""Label by attribute: the counts, the accuracy in each group, and columns that could be one."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency
from sklearn.metrics import matthews_corrcoef

from unshortcut.auditing.candidates import Candidate, Evidence, alike, pictures, screen
from unshortcut.auditing.cells import possible_attributes
from unshortcut.auditing.check import ALL_TASKS, Check, Context
from unshortcut.auditing.checks.data_faults import DataFaultCheck
from unshortcut.auditing.checks.sites import Traces
from unshortcut.auditing.checks.terms import TermCheck
from unshortcut.auditing.finding import NOT_IN_JSON, Finding, Lead, as_json
from unshortcut.auditing.survey import Survey
from unshortcut.core.dataset import TRAIN, Dataset
from unshortcut.core.inputs import TableInputs
from unshortcut.core.recipe import Recipe
from unshortcut.core.tasks.scoring import Answers, Figures
from unshortcut.reports.evaluation import Evaluator
from unshortcut.utils.errors import listing
from unshortcut.utils.formatting import percent

_MOST_VALUES = 12
_MOST_CANDIDATES = 5
_SAME_ROWS = 1 / 3  # the correlation between two findings' disagreeing rows that makes them one
_FEWEST_TRACES = 2  # one column that says the same is a synonym, not a site

Group = Figures  # as `evaluate` reports it


@dataclass(frozen=True)
class Attribute:
    attribute: str
    named: bool  # by the user; otherwise it is a column that might be an attribute
    association: float
    strength: float
    labels: list[Any]
    values: list[str]
    counts: np.ndarray  # of training rows, (labels, values)
    groups: list[Group]
    worst_group: str
    worst_group_accuracy: float


@dataclass(frozen=True)
class Attributes(Finding):
    attributes: list[Attribute]  # the strongest first
    at_a_site: Collection[str] = field(default=(), metadata=NOT_IN_JSON)  # see `site_columns`

    title, template = "Groups", "attributes.html"

    @property
    def candidates(self) -> list[str]:
        return [each.attribute for each in self.attributes if not each.named]

    def json(self) -> Any:
        return as_json(self.attributes)

    def lines(self) -> list[str]:
        if self.candidates:
            return [f"Columns that might be an attribute: {listing(self.candidates)}."]
        weakest = [min(each.groups, key=lambda g: g["interval"][1]) for each in self.attributes]
        return [
            f"Weakest group: {group['name']}, {percent(group['accuracy'], group['interval'])} of "
            f"{group['n']:,} rows."
            for group in weakest
        ]


class AttributeCheck(Check[Attributes]):
    key, empty, tasks = "attributes", (), ALL_TASKS

    def run(self, context: Context) -> Attributes | None:
        named, others = context.rows.attributes, possible_attributes(context.rows)
        traces = _traces(context, {**named, **others})
        surveyed_tests = Survey(context).surveyed_tests(_columns)
        # What the user named, and a site, need not be shown to crowd out other evidence.
        candidates = [
            Candidate(
                "attribute",
                name,
                values,
                [Recipe.of(attribute=name)],
                surveyed_tests=surveyed_tests.get(name, ()),
            )
            for name, values in {**named, **others}.items()
        ]
        candidates = [
            replace(each, level="shortcut") if each.what in {*named, *traces} else each
            for each in candidates
        ]
        found = screen(context, candidates)
        settled = context.rows.schema.roles.drop
        undecided = (evidence.candidate.what for evidence in found if evidence.undecided)
        context.need_more_rows(name for name in undecided if name not in settled)
        leads = _leads(context, [evidence for evidence in found if evidence.is_lead], traces)
        _record(context, others)
        sites = [name for lead in leads for name in lead.remedies[0].roles.attribute]
        at_a_site = {column for name in sites for column in (name, *traces.get(name, ()))}
        if not context.classes:
            return Attributes([], at_a_site, leads=leads) if leads else None
        tied = sorted(
            (e for e in found if e.is_associated), key=lambda evidence: -evidence.separation
        )
        offered = [evidence.candidate.what for evidence in tied[:_MOST_CANDIDATES]]
        shown = named or {name: others[name] for name in offered}
        attributes = [_measure(context, name, values) for name, values in shown.items()]
        return Attributes(
            sorted(attributes, key=lambda each: -each.strength), at_a_site, leads=leads
        )


def site_columns(context: Context) -> Collection[str]:
    """The columns that a lead of this check accounts for: the attribute, and its traces."""
    found = context.finding(AttributeCheck)
    return found.at_a_site if found else ()


def _columns(rows: Dataset) -> dict[str, np.ndarray]:
    return {**possible_attributes(rows), **rows.attributes}


def _record(context: Context, others: dict[str, np.ndarray]) -> None:
    if context.rows.attributes:
        context.tested.append(f"what you named: {listing(context.rows.attributes)}")
    if others:
        context.tested.append("columns that could be a site or a batch")
    elif not context.rows.attributes:
        why = "No column says where a row came from. Add one, and name it with --attribute."
        context.skip("The site or batch", why)


def _traces(context: Context, columns: dict[str, np.ndarray]) -> dict[str, dict[str, str]]:
    """For each column that looks like a site, the input columns that reveal it."""
    if not isinstance(context.inputs, TableInputs) or not columns:
        return {}
    traces = Traces(context)
    # An input with many numbers is a measurement, and measurements often move together.
    columns = {name: values for name, values in columns.items() if name not in traces.measured}
    found = {name: traces.of(name, values) for name, values in columns.items()}
    return {name: shown for name, shown in found.items() if len(shown) >= _FEWEST_TRACES}


def _leads(
    context: Context, found: list[Evidence], traces: dict[str, dict[str, str]]
) -> list[Lead]:
    named, schema = context.rows.attributes, context.rows.schema
    leads = [
        _named_lead(context, evidence) for evidence in found if evidence.candidate.what in named
    ]
    faults = context.finding(DataFaultCheck)
    if faults and faults.leaking_columns:
        return leads
    # An input column that is no site is the column check's, and one that was dropped is settled.
    passed_over = {*named, *schema.roles.drop} | ({*schema.input_columns} - {*traces})
    unnamed = [evidence for evidence in found if evidence.candidate.what not in passed_over]
    sites = [evidence for evidence in unnamed if evidence.candidate.what in traces]
    sites.sort(key=lambda evidence: -len(traces[evidence.candidate.what]))
    # Of a site's traces, each seems to be revealed by the others. The site reveals the most.
    leads += [_site_lead(context, site, traces[site.candidate.what]) for site in sites[:1]]
    rest = [evidence for evidence in unnamed if evidence.candidate.what not in traces]
    rest = [evidence for evidence in rest if not _annotates_terms(context, evidence)]
    return leads + [_column_lead(context, first) for first, *_ in alike(rest)]


def _annotates_terms(context: Context, evidence: Evidence) -> bool:
    """Whether a column only records which terms a text holds. The model sees the terms alone."""
    terms = context.finding(TermCheck)
    return any(
        lead.rows is not None
        and lead.against is not None
        and matthews_corrcoef(evidence.association.against[lead.rows], lead.against) > _SAME_ROWS
        for lead in (terms.leads if terms else ())
    )


def _named_lead(context: Context, evidence: Evidence) -> Lead:
    lead = replace(evidence.lead(), pictures=pictures(context, evidence))
    if not lead.inseparable:
        return lead
    caveat = "Balancing and FSR cannot help here. Only pairs can: add --pairs, or --ignore."
    return replace(lead, level="suspect", what=f"{lead.what}, or what goes with it", caveat=caveat)


def _column_lead(context: Context, evidence: Evidence) -> Lead:
    name = evidence.candidate.what
    return replace(
        evidence.lead(),
        level="suspect",
        what=f"what goes with the column {name}",
        caveat=f"If {name} should not matter, that is a shortcut.",
        pictures=pictures(context, evidence),
    )


def _site_lead(context: Context, evidence: Evidence, traces: dict[str, str]) -> Lead:
    lead, name = _column_lead(context, evidence), evidence.candidate.what
    sentences = (
        f"{lead.evidence} Whatever the label, it shows in {listing(traces.values())}, as a site or "
        "a batch would, so dropping it is not enough."
    )
    return replace(
        lead,
        what=f"the column {name} (and its traces in {listing(traces)})",
        evidence=sentences,
        remedies=[*lead.remedies, lead.remedies[0] | Recipe.of(drop=list(traces))],
    )


def _measure(context: Context, name: str, values: np.ndarray) -> Attribute:
    counts = _counts(context, name, values)
    evaluator = Evaluator(replace(context.rows, attributes={name: values}))
    scored = evaluator.score(Answers(context.answers))
    return Attribute(
        attribute=name,
        named=name in context.rows.attributes,
        association=_association(counts),
        strength=_strength(context, values[context.trains]),
        labels=[context.classes[label] for label in counts.index],
        values=list(counts.columns),
        counts=counts.to_numpy(),
        groups=scored["groups"],
        worst_group=scored["worst_group"],
        worst_group_accuracy=scored["worst_group_accuracy"],
    )


def _counts(context: Context, name: str, values: np.ndarray) -> pd.DataFrame:
    """Of all the training rows: counted if all have a value, and else estimated."""
    trains, everyone = context.trains, context.drawn.population
    known = {} if context.drawn.is_whole else _columns(everyone)
    if name in known:
        trains = everyone.within(TRAIN) | (not context.is_plain)
        return pd.crosstab(everyone.y[trains], known[name][trains])
    sums = pd.crosstab(context.y[trains], values[trains], context.weights[trains], aggfunc="sum")
    return sums.fillna(0).round().astype(int)


def _association(table: pd.DataFrame) -> float:
    """Cramér's V, or 0 where chance could explain the table."""
    counts = table.to_numpy()
    if min(counts.shape) < 2:
        return 0.0
    test = chi2_contingency(counts, correction=False)
    v = np.sqrt(test.statistic / counts.sum() / (min(counts.shape) - 1))
    return float(v) if test.pvalue < 0.001 else 0.0


def _strength(context: Context, values: np.ndarray) -> float:
    """The datamodels' strength of "has this value", averaged over rows."""
    common = pd.Series(values).value_counts().head(_MOST_VALUES)
    total = sum(n * context.datamodels.strength(values == value) for value, n in common.items())
    return float(total / len(values))
