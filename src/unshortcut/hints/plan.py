"""From what the user asked for to the sources of pairs, all checked before any encoding."""

import os
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from unshortcut.core.dataset import TRAIN, Dataset
from unshortcut.core.folds import UNKNOWN
from unshortcut.core.groups import classes_of
from unshortcut.core.inputs import Inputs
from unshortcut.core.recipe import Hardware, PairSpec, Roles
from unshortcut.data.pair_files import read_swaps
from unshortcut.data.reading import read_dataset
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.rows import EncodedRows
from unshortcut.hints.cut_outs import refuse_bad_cut_outs
from unshortcut.hints.edits.background import Background
from unshortcut.hints.edits.registry import edit_sources
from unshortcut.hints.given import given_sources, refuse_changed_labels
from unshortcut.hints.masks import read_masks
from unshortcut.hints.pairs import MadePairs, Materials, PairBatch, PairSource
from unshortcut.utils.errors import UnshortcutError


@dataclass(frozen=True)
class PairPlan:
    """The sources that the user asked for. It is false when there are none."""

    sources: tuple[PairSource, ...]
    materials: Materials  # the training rows, labelled or not

    def __bool__(self) -> bool:
        return bool(self.sources)

    @property
    def notes(self) -> list[str]:
        return [note for source in self.sources for note in source.notes]

    def make(
        self, encoder: Encoder, seed: int, hardware: Hardware, encoded: EncodedRows | None = None
    ) -> list[PairBatch]:
        """Each source's pairs, with images edited at the size that this encoder takes.

        With `encoded`, cut-outs must keep the label too.
        """
        size = encoder.image_size
        materials = replace(
            self.materials, seed=seed, hardware=hardware, encoder=encoder, image_size=size
        )
        if any(isinstance(source, Background) for source in self.sources):
            refuse_bad_cut_outs(materials, encoded)
        return [source.make(materials) for source in self.sources]


def plan_pairs(dataset: Dataset, spec: PairSpec, roles: Roles = Roles()) -> PairPlan:
    """Read the given pairs, and check that the edits suit the data.

    `roles` are the user's own, which say how text files are to be read.
    """
    skip_bad = dataset.schema.roles.skip_bad
    reading = replace(roles.for_other_files(), skip_bad=skip_bad)
    given, swaps = given_sources(dataset, spec, reading), spec.swap
    if isinstance(swaps, str | os.PathLike):
        swaps = read_swaps(swaps, encoding=roles.encoding, separator=roles.separator)
    like = _read_like(dataset, spec, reading)
    editable = dataset.take(dataset.within(TRAIN)).inputs
    masks = None if spec.mask is None else read_masks(dataset, spec.mask)
    edits = edit_sources(editable, spec.edits, swaps or (), like, masks)
    labels = _labels(dataset) if edits else {}
    return PairPlan((*given, *edits), Materials(editable, like, spec.n_pairs, labels))


def _labels(dataset: Dataset) -> dict[int, int]:
    """A fit only looks up its training rows. An audit of a user's model edits the others."""
    labels: dict[int, int] = {}
    for part in (~dataset.within(TRAIN), dataset.within(TRAIN)):
        labels.update(dict.fromkeys(dataset.inputs.hashes[part].tolist(), UNKNOWN))
        if len(rows := dataset.take(dataset.labelled & part)):
            is_target = not (rows.schema.classes or rows.schema.label_names)
            y = classes_of(rows)[0] if is_target else rows.schema.task.strata(rows.y)
            labels.update(sorted(zip(rows.inputs.hashes.tolist(), y.tolist(), strict=True)))
    return labels


def _read_like(dataset: Dataset, spec: PairSpec, reading: Roles) -> Inputs | None:
    if spec.like is None:
        return None
    if not (spec.ignore or spec.mask):
        raise UnshortcutError(
            "--like only serves --ignore. Add, for example, --ignore style,fourier."
        )
    return read_dataset(spec.like, reading, like=dataset.schema, need_labels=False).inputs


class PairInputs(NamedTuple):
    first: list[Any]  # images, paths or texts
    second: list[Any]
    origins: np.ndarray  # (2, pairs), as in `PairBatch`
    notes: list[str]


def pair_inputs(
    plan: PairPlan, rows: Dataset, encoder: Encoder, seed: int, hardware: Hardware
) -> PairInputs:
    """The pairs themselves, for a network to train on.

    `rows` are the labelled rows, of which no pair may join two with different labels.
    """
    batches = plan.make(encoder, seed, hardware)
    for batch in batches:
        refuse_changed_labels(rows, *batch.origins)
    pairs = [pair for batch in batches for pair in batch.source.pictures(batch)]
    n_edited = sum(len(batch) for batch in batches if batch.rows is not None)
    notes = [f"Made {n_edited:,} pairs by editing training {rows.inputs.noun}."] * bool(n_edited)
    notes += sorted(source.training_note for source in plan.sources if source.training_note)
    origins = np.hstack([batch.origins for batch in batches])
    return PairInputs([a for a, _ in pairs], [b for _, b in pairs], origins, notes)


def add_pairs(
    encoded: EncodedRows, plan: PairPlan, hardware: Hardware, *, has_true_labels: bool = True
) -> tuple[EncodedRows, MadePairs | None]:
    """The rows with the plan's pairs, and those pairs if any of them were made by edits."""
    if not plan:
        return encoded, None
    problem, hashes = encoded.problem, encoded.rows.inputs.hashes
    batches = plan.make(encoded.encoder, problem.seed, hardware, encoded)
    a_keys, b_keys = map(np.concatenate, zip(*(batch.origins for batch in batches), strict=True))
    if has_true_labels:
        refuse_changed_labels(encoded.rows, a_keys, b_keys)
    a, b = zip(*(batch.source.encode(batch, encoded.encoder) for batch in batches), strict=True)
    made = MadePairs(tuple(batches), np.concatenate(a), np.concatenate(b))
    kinds = np.repeat(np.arange(len(batches)), [*map(len, batches)])
    problem = problem.with_pairs(made.a, made.b, a_keys, b_keys, hashes, kinds)
    return replace(encoded, problem=problem), made if made.edited else None
