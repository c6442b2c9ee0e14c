"""How long an audit will take, from the rows that the cache lacks and a timed batch of them."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from unshortcut.auditing.checks.edit_tests import usual_pairs
from unshortcut.auditing.checks.heat_maps import USUAL_COVERS
from unshortcut.auditing.checks.words import FIRST_IMAGES, images_to_describe
from unshortcut.auditing.contexts import audited_rows
from unshortcut.auditing.request import Request
from unshortcut.auditing.sampling import samples
from unshortcut.core.dataset import Dataset
from unshortcut.data.images import ImageInputs
from unshortcut.encoders.batches import foresee
from unshortcut.encoders.words import words_model
from unshortcut.hints.attributes.shows import presence_directions
from unshortcut.hints.edits.base import PixelEdit
from unshortcut.utils.errors import UnshortcutError


def expected_wait(request: Request) -> str:
    """A sentence on the first sample and its wait. The batches that are timed stay in the cache."""
    assert request.encoder is not None
    everyone = audited_rows(request.dataset)
    rows = next(samples(everyone, request.seed, request.first_rows)).rows
    n_new, each = foresee(partial(request.encoder.encode, rows.inputs))
    seconds = n_new * each
    if isinstance(rows.inputs, ImageInputs):
        seconds += _edits(request, each) + _words(request, rows)
    if (model := request.model) is not None:
        judged = next(samples(model.rows_to_judge(request.dataset)[0], request.seed)).rows
        passes = 1 + len(request.plan.sources) / 2  # its edits are about half as many as its rows
        encoders = model.predictor.encoder, request.encoder
        jobs = [foresee(partial(encoder.encode, judged.inputs)) for encoder in encoders]
        seconds += passes * sum(n_new * each for n_new, each in jobs)
    if len(rows) == len(everyone):
        return f"Expect {_in_words(seconds)} for all {len(rows):,} rows."
    return (
        f"Expect {_in_words(seconds)} for a sample of {len(rows):,} of the {len(everyone):,} rows, "
        "and longer if that leaves a finding undecided."
    )


def _edits(request: Request, each: float) -> float:
    """Seconds to encode the edited images. One edit is timed, or else each takes `each`."""
    plan, encoder = request.plan, request.encoder
    assert encoder is not None
    materials = replace(plan.materials, seed=request.seed, image_size=encoder.image_size)
    for source in [source for source in plan.sources if isinstance(source, PixelEdit)][:1]:
        batch = source.make(replace(materials, n_pairs=min(usual_pairs(request, source), 50)))
        each = foresee(partial(encoder.encode_images, "Editing", batch.keys, batch.second))[1]
    return each * (sum(usual_pairs(request, source) for source in plan.sources) + USUAL_COVERS)


def _words(request: Request, rows: Dataset) -> float:
    if not request.no_words:
        with suppress(UnshortcutError):  # the check will say why it is not tested
            model = words_model(request.hardware)
            images = rows.inputs.take(images_to_describe(rows)[:FIRST_IMAGES])
            jobs = partial(model.embed_images, images), partial(presence_directions, model, ())
            # The vocabulary is read in two halves, of which the first is timed.
            return sum(k * n * each for k, (n, each) in enumerate(map(foresee, jobs), 1))
    return 0.0


def _in_words(seconds: float) -> str:
    if seconds < 60:
        return "under a minute"
    minutes = round(seconds / 60)
    if minutes > 100:
        return f"about {minutes / 60:.1f} hours"
    return "about a minute" if minutes == 1 else f"about {minutes} minutes"
