"""How often the answer changes when something that should not matter is changed."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError
from unshortcut._text import percent, table
from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.finding import (
    IF_MEASURED,
    NOT_IN_JSON,
    THUMBNAIL,
    Finding,
    Lead,
    Rate,
    as_json,
    excerpt,
)
from unshortcut.data import open_image
from unshortcut.pairs.edits.background import Background, MaskedBackground
from unshortcut.pairs.source import Materials, PairBatch, PairSource
from unshortcut.units import UNKNOWN, find_keys

DEFAULT_IMAGE_EDITS = ("background", "color", "style")
_EXAMPLES = 4
_MOST_UNCACHED_PAIRS = 200
_FAILED_CUT_OUTS = 0.3


@dataclass(frozen=True)
class PairExample:
    before: Any  # the answer on the first side
    after: Any
    shown: list[Any] = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class EditTest:
    source: PairSource = field(metadata=NOT_IN_JSON)
    edit: str
    flips: Rate
    examples: list[PairExample]
    accuracy_before: float | None = field(default=None, metadata=IF_MEASURED)
    accuracy_after: float | None = field(default=None, metadata=IF_MEASURED)
    cut_out_fails: bool | None = field(default=None, metadata=IF_MEASURED)
    # Answers that switch to a donor's other class, and that change on a donor of their own.
    follows_background: Rate | None = field(default=None, metadata=IF_MEASURED)
    flips_on_own_background: Rate | None = field(default=None, metadata=IF_MEASURED)
    plain_flips: Rate | None = field(default=None, metadata=IF_MEASURED)  # beside the user's model


@dataclass(frozen=True)
class EditTests(Finding):
    tests: list[EditTest]  # the one that flips the most answers comes first

    title, template = "Edit tests", "edit_tests.html"
    failed_cut_out = (
        "Cutting out the object does not work on these images, so the background test says little."
    )

    def json(self) -> Any:
        return as_json(self.tests)

    def paragraph(self) -> list[str]:
        rows = [[test.edit, test.flips.n, test.flips] for test in self.tests]
        lines = [table(["edit", "pairs", "answer flips"], rows)] if rows else []
        return lines + [self.failed_cut_out] * any(test.cut_out_fails for test in self.tests)


class EditCheck(Check[EditTests]):
    key = "edit_tests"

    def run(self, context: Context) -> EditTests:
        tests = [_test(context, batch) for batch in _batches(context)]
        tests.sort(key=lambda test: -test.flips.rate)
        return EditTests(tests, leads=[lead for test in tests if (lead := _lead(context, test))])


def _batches(context: Context) -> list[PairBatch]:
    """For the plain model these are the pairs that `fit` makes, which then finds them cached."""
    request, subject = context.request, context.subject
    n_pairs = request.plan.materials.n_pairs
    materials = Materials(
        context.rows.inputs.take(np.flatnonzero(context.trains)),
        n_pairs=n_pairs if context.is_plain else min(n_pairs, _MOST_UNCACHED_PAIRS),
        seed=request.seed,
        hardware=request.hardware,
        encoder=context.plain.encoder,
        image_size=subject.image_size,
    )
    batches = []
    for source in request.plan.sources:
        try:
            batches.append(source.make(materials))
        except UnshortcutError:
            # On other rows, which may be few, there may just be nothing to edit.
            if context.is_plain:
                raise
    return batches


def _test(context: Context, batch: PairBatch) -> EditTest:
    if batch.rows is None:
        before, after = _answers(context, batch, _origins_of_given_pairs(context, batch))
        return _count_flips(context, batch, before, after, batch.first.hashes)
    edited = np.flatnonzero(context.trains)
    rows = edited[batch.rows]
    before, after = _answers(context, batch, context.origins[rows])
    y, units = context.y[rows], context.units[rows]
    test = _count_flips(context, batch, before, after, units)
    test = replace(test, accuracy_before=np.mean(before == y), accuracy_after=np.mean(after == y))
    if not isinstance(batch.source, Background | MaskedBackground) or batch.donors is None:
        return test
    # A crude cut-out flips answers anyhow. A shortcut flips them to the background's class.
    donor_y = context.y[edited[batch.donors]]
    other_class, own_class = (y != donor_y) & (before != donor_y), y == donor_y
    if not (other_class.any() and own_class.any()):
        return test
    control = Rate.of((after != before)[own_class], units[own_class])
    return replace(
        test,
        cut_out_fails=control.rate > _FAILED_CUT_OUTS,
        follows_background=Rate.of((after == donor_y)[other_class], units[other_class]),
        flips_on_own_background=control,
    )


def _answers(context: Context, batch: PairBatch, origins: np.ndarray) -> list[np.ndarray]:
    return [side.answers for side in context.subject.predict_pairs(batch, origins)]


def _origins_of_given_pairs(context: Context, batch: PairBatch) -> np.ndarray:
    """No fold trained on a pair from outside the data, so that of the first row serves."""
    a, b = (find_keys(hashes, context.plain.rows.inputs.hashes) for hashes in batch.origins)
    return np.where(a != UNKNOWN, a, b).clip(0)


def _count_flips(
    context: Context, batch: PairBatch, before: np.ndarray, after: np.ndarray, units: np.ndarray
) -> EditTest:
    flipped, classes = before != after, context.classes
    examples = [
        PairExample(classes[before[index]], classes[after[index]], _shown(batch, index))
        for index in np.argsort(~flipped, kind="stable")[:_EXAMPLES]
    ]
    return EditTest(batch.source, batch.source.name, Rate.of(flipped, units), examples)


def _shown(batch: PairBatch, index: int) -> list[Any]:
    if batch.first.kind == "image":
        return [open_image(side, THUMBNAIL) for side in batch.pair(index)]
    if batch.first.kind != "text":
        return []
    sides = batch.pair(index)
    differs = next((at for at, (a, b) in enumerate(zip(*sides, strict=False)) if a != b), 0)
    return [excerpt(side, differs) for side in sides]


def _lead(context: Context, test: EditTest) -> Lead | None:
    source, follows, control = test.source, test.follows_background, test.flips_on_own_background
    evidence = f"Changing it flips {test.flips} of answers."
    lead = Lead("shortcut", source.name, source.noun, evidence, source.flags)
    if follows and control:
        evidence += (
            f" On a background from another class, {follows} switch to that class; on one from "
            f"their own, {percent(control.rate)} change."
        )
        return replace(lead, evidence=evidence) if follows.low > max(0.05, control.high) else None
    # An unsure model changes its answer under any edit, so the bar rises with its error rate.
    error_rate = 1 - context.right.mean()
    if source.name not in context.request.default_edits:  # the user said that it must not matter
        return lead if test.flips.low > 0.03 + error_rate / 3 else None
    if test.flips.low <= 0.1 + error_rate:
        return None
    caveat = f"If {source.noun} should not matter for this task, that is a shortcut."
    return replace(lead, level="suspect", caveat=caveat)
