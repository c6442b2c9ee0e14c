"""A plan's pairs as features."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from unshortcut.data import Inputs
from unshortcut.encoders.base import Encoder
from unshortcut.pairs.edits import edit_sources
from unshortcut.pairs.guards import refuse_changed_labels
from unshortcut.pairs.plan import PairPlan
from unshortcut.pairs.source import MadePairs, Materials, PairBatch
from unshortcut.prepared import Prepared
from unshortcut.problem import PairSet, Problem
from unshortcut.specs import Hardware, PairSpec
from unshortcut.units import UNKNOWN, find_keys, join_units


def add_pairs(
    problem: Problem, prepared: Prepared, plan: PairPlan, hardware: Hardware = Hardware()
) -> tuple[Problem, MadePairs | None]:
    """The problem with the plan's pairs, and those pairs if any of them were made by edits."""
    if not plan:
        return problem, None
    batches = plan.make(prepared.encoder, problem.seed, hardware)
    a_keys, b_keys = map(np.concatenate, zip(*(batch.origins for batch in batches), strict=True))
    refuse_changed_labels(prepared.rows, a_keys, b_keys)
    made = _encoded(batches, prepared.encoder)
    a_rows, b_rows = (find_keys(keys, prepared.rows.inputs.hashes) for keys in (a_keys, b_keys))
    both = (a_rows != UNKNOWN) & (b_rows != UNKNOWN)
    pairs = PairSet(made.a, made.b, np.where(a_rows != UNKNOWN, a_rows, b_rows), a_keys)
    units = join_units(problem.units, a_rows[both], b_rows[both])
    return replace(problem, pairs=pairs, units=units), made if made.edited else None


def make_pairs(
    inputs: Inputs,
    encoder: Encoder,
    edits: Sequence[str | Callable],
    *,
    swaps: Sequence[Sequence[str]] = (),
    like: Inputs | None = None,
    n_pairs: int = PairSpec.n_pairs,
    seed: int = 0,
    hardware: Hardware = Hardware(),
) -> MadePairs:
    """Up to `n_pairs` pairs for each edit, from bare inputs: no labels and no split."""
    sources = edit_sources(inputs.kind, edits, swaps, like)
    plan = PairPlan(tuple(sources), Materials(inputs, like, n_pairs))
    return _encoded(plan.make(encoder, seed, hardware), encoder)


def _encoded(batches: list[PairBatch], encoder: Encoder) -> MadePairs:
    a, b = zip(*(batch.source.encode(batch, encoder) for batch in batches), strict=True)
    return MadePairs(tuple(batches), np.concatenate(a), np.concatenate(b))
