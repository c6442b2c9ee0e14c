"""What a repair learns from: rows in the model's own features, their targets, and pairs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, warn
from unshortcut._files import PathLike
from unshortcut._hashing import mix
from unshortcut.data import Dataset, Pairs, Roles, read_dataset
from unshortcut.data.dataset import TEST, TRAIN
from unshortcut.data.table_inputs import table_inputs
from unshortcut.external.bound import BoundModel
from unshortcut.external.encoder import ExternalEncoder
from unshortcut.fitting.prepare import check_two_classes, prepare, read_training_data
from unshortcut.fitting.steps import show_pairs, with_learnt_classes
from unshortcut.methods.registry import ConfiguredMethod
from unshortcut.pairs import PairPlan, add_pairs
from unshortcut.pairs.given import GivenPairs
from unshortcut.prepared import take
from unshortcut.problem import Problem
from unshortcut.specs import EncoderSpec, Hardware, PairSpec


@dataclass(frozen=True)
class Material:
    problem: Problem  # of the classes that train
    rows: np.ndarray  # a mask: where its rows are in the data
    learnt: np.ndarray  # a mask of those classes, among all
    warnings: list[str]


def read_rows(data: Any, roles: Roles, pairing: PairSpec) -> Dataset:
    """The data as `fit` reads it. Beside pairs, it may lack labels."""
    try:
        return read_training_data(data, roles, pairing)
    except UnshortcutError:
        sources = pairing.pairs, pairing.pair_id, pairing.ignore, pairing.swap, pairing.mask
        if roles.label or roles.attribute or all(each is None for each in sources):
            raise
        joining = replace(roles, pair_id=pairing.pair_id if pairing.pairs is None else None)
        dataset = read_dataset(data, joining, need_labels=False, mask=pairing.mask)
        if dataset.labelled.any():
            raise
    return replace(dataset, split=np.full(len(dataset), TRAIN))


def with_own_answers(dataset: Dataset, bound: BoundModel) -> Dataset:
    y = bound.scores(dataset.inputs).argmax(axis=1)
    if len(np.unique(y)) < 2:
        raise UnshortcutError(
            "The data has no labels, and your model gives every row the same answer, so there is "
            "nothing to keep. Name the labels with --label, or give rows of several classes."
        )
    warn("The data has no labels, so your model's own answers are the targets (or give --label).")
    return replace(dataset, y=y)


def with_column_pairs(plan: PairPlan, dataset: Dataset, seed: int) -> PairPlan:
    """Add pairs that differ in the columns which must not matter, but which the model reads."""
    schema, inputs = dataset.schema, plan.materials.inputs
    unwanted = (*dataset.attributes, *schema.roles.drop)
    names = [name for name in unwanted if schema.kind == "table" and name in schema.input_columns]
    if not names:
        return plan
    first = inputs.take(np.argsort(mix(inputs.hashes, seed))[: plan.materials.n_pairs])
    moved = {name: np.roll(first.values[name].to_numpy(), at) for at, name in enumerate(names, 1)}
    frame = first.values.assign(**moved).astype(first.values.dtypes)
    note = f"They differ in {', '.join(names)}, which your model reads and will still take."
    source = GivenPairs(Pairs(first, table_inputs(frame, schema)))
    source.notes = (f"Made {len(first):,} pairs of rows. {note}",)
    return replace(plan, sources=(*plan.sources, source))


def gather(
    dataset: Dataset,
    bound: BoundModel,
    plan: PairPlan,
    method: ConfiguredMethod,
    hardware: Hardware,
    seed: int,
    sheet: PathLike | None,
) -> Material:
    """`dataset` has every class of the model. Its test rows are left out."""
    check_two_classes(dataset)
    known, learnt = with_learnt_classes(dataset)
    rows = known.labelled & ~known.within(TEST)
    prepared = prepare(
        take(known, rows),
        EncoderSpec(),
        hardware,
        seed=seed,
        weak_view=method.method.uses("weak view") and not plan,
        encoder=ExternalEncoder(bound.scorer.asker),
    )
    # Only real labels can show that a pair is wrong: the model's own answers differ within many.
    checked = prepared
    if not bound.dataset.labelled.any():
        checked = replace(prepared, rows=replace(prepared.rows, schema=bound.dataset.schema))
    problem, made = add_pairs(prepared.problem, checked, plan, hardware)
    return Material(problem, rows, learnt, show_pairs(made, prepared, sheet))
