"""A data set's rows as the arrays that methods work on."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unshortcut.core.dataset import VAL, Dataset
from unshortcut.core.duplicates import folds_of
from unshortcut.core.problem import Problem, attribute_codes
from unshortcut.core.recipe import Hardware
from unshortcut.core.tasks.multilabel import ONE_LABEL
from unshortcut.data.images import ImageInputs
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.images import encode_surroundings, weak_view
from unshortcut.encoders.table import TableEncoder


@dataclass(frozen=True)
class EncodedRows:
    rows: Dataset  # the labelled training and validation rows, in the problem's order
    encoder: Encoder
    problem: Problem
    scale: str = "auto"  # how a head scales the features

    @classmethod
    def of(cls, rows: Dataset, encoder: Encoder, seed: int = 0, scale: str = "auto") -> Self:
        spans, problem = encoder.column_spans, as_problem(rows, seed=seed)  # its errors come first
        problem = replace(
            problem,
            X=encoder.encode(rows.inputs),
            is_table=isinstance(encoder, TableEncoder) and encoder.standardised,
            categories=[spans[name] for name in sorted(rows.schema.categorical) if name in spans],
        )
        return cls(rows, encoder, problem, scale)

    def with_weak_views(self, hardware: Hardware, wanted: Collection[str]) -> Self:
        """For images, add the poorer features in which FSR looks for the strongest feature."""
        images, problem = self.rows.inputs, self.problem
        if not isinstance(images, ImageInputs) or self.encoder.is_function:
            return self
        if "weak view" in wanted:
            problem = replace(problem, view=weak_view(hardware).encode(images))
        if "surroundings" in wanted:
            problem = replace(problem, surroundings=encode_surroundings(images, hardware))
        return replace(self, problem=problem)


def as_problem(rows: Dataset, *, seed: int = 0) -> Problem:
    """Labelled rows, none of them test rows, with one blank column in place of features."""
    fields: dict[str, Any] = {"attributes": np.empty((len(rows), 0), int)}
    folds = folds_of(rows)
    return Problem(
        X=np.zeros((len(rows), 1)),
        y=rows.y,
        task=rows.schema.task,
        weight=np.ones(len(rows)) if rows.weight is None else rows.weight,
        trains=~rows.within(VAL),
        units=folds.units,
        order=folds.order,
        seed=seed,
        **fields | attribute_codes(rows.attributes),
    )


def label_rows(encoded: EncodedRows, index: int) -> EncodedRows:
    """The rows for which this label is known, as two classes, with the same features and pairs."""
    rows = encoded.rows.one_label(index)
    problem = replace(encoded.problem, y=rows.y, task=ONE_LABEL)
    if not rows.labelled.all():
        problem = problem.take(np.flatnonzero(rows.labelled))
    return replace(encoded, rows=rows.take(rows.labelled), problem=problem)
