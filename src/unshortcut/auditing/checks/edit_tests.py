"""How often the answer changes when something that should not matter is changed."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.stats import norm

from unshortcut.auditing.candidates import DOUBT
from unshortcut.auditing.check import Check, Context
from unshortcut.auditing.checks import edit_evidence
from unshortcut.auditing.checks.edit_evidence import LEAST_SHARE, Edited, Effect
from unshortcut.auditing.finding import IF_MEASURED, NOT_IN_JSON, Finding, Lead, Rate, as_json
from unshortcut.auditing.judged import ClassScores
from unshortcut.auditing.request import Request
from unshortcut.auditing.sampling import stages
from unshortcut.core.folds import UNKNOWN, find_keys
from unshortcut.core.inputs import TextInputs, excerpt
from unshortcut.data.images import THUMBNAIL, ImageInputs, open_image
from unshortcut.hints.cut_outs import cut_out_objection
from unshortcut.hints.edits.background import Background, MaskedBackground
from unshortcut.hints.pairs import Materials, PairBatch, PairSource
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.formatting import percent, table

DEFAULT_IMAGE_EDITS = ("background", "color", "style", "text")
_NEVER_THE_SIGNAL = ("background", "text")
_EXAMPLES = 4
_MOST_UNCACHED_PAIRS = 200
_GLANCE, _GROWING = 50, (100, 200)  # pairs of an edit that the user did not ask for
_FALSE_ALARMS = 0.0047  # 2.6 standard errors, in a test of one stage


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
    note: str | None = field(default=None, metadata=IF_MEASURED)  # why the flips are no lead
    cut_out_fails: bool | None = field(default=None, metadata=IF_MEASURED)
    # Answers that switch to a donor's other class, and that change on a donor of their own.
    follows_background: Rate | None = field(default=None, metadata=IF_MEASURED)
    flips_on_own_background: Rate | None = field(default=None, metadata=IF_MEASURED)
    plain_flips: Rate | None = field(default=None, metadata=IF_MEASURED)  # beside the user's model


@dataclass(frozen=True)
class EditTests(Finding):
    tests: list[EditTest]  # the one that flips the most answers comes first
    is_regression: bool = False

    title, template = "Edit tests", "edit_tests.html"

    def json(self) -> Any:
        return as_json(self.tests)

    def paragraph(self) -> list[str]:
        rows = [[test.edit, test.flips.n, test.flips] for test in self.tests]
        lines = [table(["edit", "pairs", "answer flips"], rows)] if rows else []
        return lines + [f"{test.edit}: {test.note}" for test in self.tests if test.note]


class EditCheck(Check[EditTests]):
    key, tasks = "edit_tests", ("classification", "regression")

    def run(self, context: Context) -> EditTests:
        results = [
            each for source in context.request.plan.sources if (each := _run(context, source))
        ]
        results.sort(key=lambda result: -result[0].flips.rate)
        tests, leads = [test for test, _ in results], [lead for _, lead in results if lead]
        return EditTests(tests, not context.classes, leads=leads)


def usual_pairs(request: Request, source: PairSource) -> int:
    """About how many images a test of this edit encodes."""
    most = request.plan.materials.n_pairs
    if source.name not in request.default_edits or isinstance(source, Background):
        return most
    return min(most, _GROWING[0])


def _run(context: Context, source: PairSource) -> tuple[EditTest, Lead | None] | None:
    is_asked = source.name not in context.request.default_edits
    objection = _objection(context) if isinstance(source, Background) else None
    if objection:
        context.skip(source.noun, f"{objection} Mark what may matter with --mask to test it.")
        if not is_asked:
            return None
    try:
        if objection:
            test = _test(_edit(context, source.make(_materials(context))))
            return replace(test, cut_out_fails=True, note=objection), None
        test, effect = _until_decided(context, source, is_asked)
    except UnshortcutError as error:
        if context.is_plain:
            raise
        context.skip(source.noun, str(error))  # on other rows there may be nothing to edit
        return None
    context.tested.append(source.noun)
    return test, _lead(test, effect, is_asked) if effect else None


def _until_decided(
    context: Context, source: PairSource, is_asked: bool
) -> tuple[EditTest, Effect | None]:
    """An edit that the user did not ask for gets more pairs only while they could make a lead."""
    materials = _materials(context)
    # A background's effect shows on few pairs: those whose donor is of another class.
    needs_flips = not (is_asked or isinstance(source, Background))

    def edit(n_pairs: int) -> Edited:
        return _edit(context, source.make(replace(materials, n_pairs=n_pairs)))

    if needs_flips and materials.n_pairs > 2 * _GLANCE:
        test = _test(edit(_GLANCE))
        if _most_flips(test) < LEAST_SHARE:
            return test, None
    for stage in stages(() if is_asked else _GROWING, materials.n_pairs):
        edited = edit(stage.size)
        test = _test(edited)
        effect, note = _judge(edited, test, is_asked, norm.isf(_FALSE_ALARMS * stage.share))
        if effect or stage.is_last or (needs_flips and test.flips.rate < LEAST_SHARE):
            break
        if not _judge(edited, test, is_asked, -DOUBT)[0]:
            break
    return replace(test, note=note), effect


def _most_flips(test: EditTest) -> float:
    """The largest share of answers that may well flip."""
    rate = test.flips.rate
    return rate + DOUBT * (rate * (1 - rate) / test.flips.n) ** 0.5


def _materials(context: Context) -> Materials:
    """For the plain model these give the pairs that `fit` makes, which then finds them cached."""
    request, n_pairs = context.request, context.request.plan.materials.n_pairs
    return Materials(
        context.rows.inputs.take(np.flatnonzero(context.trains)),
        n_pairs=n_pairs if context.is_plain else min(n_pairs, _MOST_UNCACHED_PAIRS),
        seed=request.seed,
        hardware=request.hardware,
        encoder=context.plain.encoder,
        image_size=context.image_size,
    )


def _objection(context: Context) -> str | None:
    """The one that `fit` would raise on the training rows, whichever model is audited."""
    request, plain = context.request, context.plain
    materials = replace(
        request.plan.materials, seed=request.seed, hardware=request.hardware, encoder=plain.encoder
    )
    return cut_out_objection(materials, plain.encoded)


def _edit(context: Context, batch: PairBatch) -> Edited:
    editable = np.flatnonzero(context.trains)
    if batch.rows is None:
        origins = _origins_of_given_pairs(context, batch)
    else:
        origins = context.origins[editable[batch.rows]]
    sides = context.predict_pairs(batch, origins)
    if context.classes:
        y, labels = context.y, [f"class {name}" for name in context.classes]
        return Edited(context, batch, editable, y, labels, *(side.answers for side in sides))
    targets = [
        Edited(
            *(context, batch, editable, target.y, target.labels),
            *(target.as_scores(side.scores).argmax(axis=1) for side in sides),
        )
        for target in ClassScores.of(context)
    ]
    return max(targets, key=lambda edited: np.mean(edited.before != edited.after))


def _origins_of_given_pairs(context: Context, batch: PairBatch) -> np.ndarray:
    """No fold trained on a pair from outside the data, so that of the first row serves."""
    a, b = (find_keys(hashes, context.plain.rows.inputs.hashes) for hashes in batch.origins)
    return np.where(a != UNKNOWN, a, b).clip(0)


def _test(edited: Edited) -> EditTest:
    batch, before, after = edited.batch, edited.before, edited.after
    flipped, names = before != after, edited.context.classes or ("low", "high")
    examples = [
        PairExample(names[before[index]], names[after[index]], _shown(batch, index))
        for index in np.argsort(~flipped, kind="stable")[:_EXAMPLES]
    ]
    if batch.rows is None:
        return EditTest(
            batch.source, batch.source.name, Rate.of(flipped, batch.first.hashes), examples
        )
    accuracies = np.mean(before == edited.y), np.mean(after == edited.y)
    flips = Rate.of(flipped, edited.units)
    test = EditTest(batch.source, batch.source.name, flips, examples, *accuracies)
    if isinstance(batch.source, Background | MaskedBackground) and (rates := edited.donor_rates()):
        follows, control = rates
        return replace(
            test, cut_out_fails=False, follows_background=follows, flips_on_own_background=control
        )
    return test


def _shown(batch: PairBatch, index: int) -> list[Any]:
    if isinstance(batch.first, ImageInputs):
        return [open_image(side, THUMBNAIL) for side in batch.pair(index)]
    if not isinstance(batch.first, TextInputs):
        return []
    sides = batch.pair(index)
    differs = next((at for at, (a, b) in enumerate(zip(*sides, strict=False)) if a != b), 0)
    return [excerpt(side, differs) for side in sides]


def _judge(
    edited: Edited, test: EditTest, is_asked: bool, sure: float
) -> tuple[Effect | None, str | None]:
    """The effect that makes the edit a lead, or else why its flips, if they are many, do not.

    With a negative `sure`, it is the effect that more pairs could make a lead.
    """
    source, batch = test.source, edited.batch
    # An unsure model changes its answer under any edit, so the bar rises with its error rate.
    error_rate = _error_rate(edited)
    flips = test.flips.low if sure > 0 else _most_flips(test)
    flips_many = flips > (0.03 + error_rate / 3 if is_asked else 0.1 + error_rate)
    if batch.donors is not None:
        effect = edit_evidence.follows_donor(edited)
        is_clear = effect.is_clear(sure)
        if is_clear and sure > 0 and (carried := edit_evidence.carried_property(edited, effect)):
            return (
                None,
                f"Answers follow the other image's {carried}, which the edit carries along.",
            )
        found = effect if is_clear else None
        if found and sure > 0:
            found = replace(found, sentence=_donor_sentence(edited))
    elif source.adds_cue:
        found = edit_evidence.moves_to_its_class(edited, sure)
    elif not flips_many:
        found = None
    elif batch.rows is not None and isinstance(batch.first, ImageInputs):
        found = edit_evidence.overlooks_what_is_left(edited, sure)
    else:  # the user vouches that both sides are sound inputs, so nothing is damaged
        found = Effect(test.flips.rate, 0.0)
    damage = "The flips look like damage to the images, and not like a cue that goes with a class."
    return found, damage if flips_many and not found else None


def _error_rate(edited: Edited) -> float:
    context = edited.context
    if context.classes:
        return 1 - context.rate(context.right).rate
    return max(1 - view.right.mean() for view in ClassScores.of(context))


def _donor_sentence(edited: Edited) -> str:
    rates = edited.donor_rates()
    assert rates is not None
    return (
        f"Taken from an image of another class, it switches {rates[0]} to that class; taken from "
        f"their own class, it changes {percent(rates[1].rate)}."
    )


def _lead(test: EditTest, effect: Effect, is_asked: bool) -> Lead:
    source = test.source
    evidence = f"Changing it flips {test.flips} of answers. {effect.sentence}".strip()
    lead = Lead(
        "shortcut", source.name, source.noun, evidence, [source.remedy], strength=effect.size
    )
    if is_asked or source.name in _NEVER_THE_SIGNAL:
        return lead
    caveat = f"If {source.noun} should not matter for this task, that is a shortcut."
    return replace(lead, level="suspect", caveat=caveat)
