"""Attribute rules by name, and adding their values to a data set."""

from dataclasses import replace
from typing import Any

import numpy as np

from unshortcut.core.dataset import Dataset
from unshortcut.core.recipe import Roles
from unshortcut.data.reading import read_dataset, read_outcomes
from unshortcut.hints.attributes.cells import Bins, ColumnRule, Function, Length, Mentions, Missing
from unshortcut.hints.attributes.files import DicomTag, FileProperty
from unshortcut.hints.attributes.rule import Resources, Rule, SourceMissingError
from unshortcut.hints.attributes.shows import Shows
from unshortcut.utils.errors import UnshortcutError, listing, suggestion, warn

RULES: dict[str, type[Rule]] = {
    "shows": Shows,
    "file": FileProperty,
    "dicom": DicomTag,
    "missing": Missing,
    "bins": Bins,
    "length": Length,
    "mentions": Mentions,
    "function": Function,
}


def make_rule(name: str, resources: Resources | None = None) -> Rule:
    written = name.partition(":")[0]
    kind = written.strip().lower()
    if kind not in RULES:
        usages = listing(rule.usage for rule in RULES.values() if rule is not Function)
        fix = suggestion(f"{written}:", [f"{rule}:" for rule in RULES], f"The rules are: {usages}.")
        raise UnshortcutError(f"--attribute {name!r} is neither a column nor a rule. {fix}")
    rule = RULES[kind](name, resources or Resources())
    if not rule.argument:
        raise rule.error("has nothing after its colon.", f"Write it as {rule.usage}.")
    return rule


def rule_values(name: str, dataset: Dataset, resources: Resources | None = None) -> np.ndarray:
    """The values that `--attribute NAME` would give these rows."""
    return make_rule(name, resources).fit(dataset)[1]


def read_labelled_outcomes(source: Any, roles: Roles) -> Dataset:
    """Rows on which to score answers that are given. Inputs are read only if a rule needs them."""
    dataset = read_outcomes(source, roles)
    names = [name for name in dataset.schema.roles.attribute if name not in dataset.attributes]
    if not all(isinstance(make_rule(name), ColumnRule) for name in names):
        dataset = read_dataset(source, roles)
    return add_attributes(dataset, Resources(encoding=roles.encoding))


def add_attributes(
    dataset: Dataset, resources: Resources | None = None, *, costly: bool = True
) -> Dataset:
    """Compute the attributes that are rules: as the schema remembers them, or else fitted here.

    Without `costly`, those that are slow for each row wait for a later call, on a sample.
    """
    names = dataset.schema.roles.attribute
    rules = [make_rule(name, resources) for name in names if name not in dataset.attributes]
    rules = [rule for rule in rules if costly or not rule.is_costly]
    if not rules:
        return dataset
    states, found = dict(dataset.schema.rules), dict(dataset.attributes)
    for rule in rules:
        name = str(rule.name)
        if name not in states:
            states[name], found[name] = rule.fit(dataset)
            if len(set(found[name])) < 2:
                warn(f"--attribute {name!r} is the same for every row, so it tells no rows apart.")
            continue
        try:
            found[name] = rule.values(dataset, states[name])
        except SourceMissingError as error:
            warn(f"Rows are not grouped as they were in the fit: {error}")
    attributes = {str(name): found[name] for name in names if name in found}
    return replace(dataset, schema=replace(dataset.schema, rules=states), attributes=attributes)
