"""Fitting the plain model on an audit's samples, to give the `Context` that checks run in."""

from collections.abc import Iterator
from dataclasses import replace

from unshortcut.auditing.check import Context
from unshortcut.auditing.growing import first_that_decides
from unshortcut.auditing.plain import PlainFit
from unshortcut.auditing.request import Request
from unshortcut.auditing.sampling import Sample, Stage
from unshortcut.core.dataset import TEST, Dataset
from unshortcut.encoders.rows import EncodedRows
from unshortcut.fitting.rows import encode_rows
from unshortcut.leakage.choice import choose_folds
from unshortcut.utils.messages import say


def audited_rows(dataset: Dataset) -> Dataset:
    return dataset.take(dataset.labelled & ~dataset.within(TEST))


def plain_context(request: Request) -> Context:
    """The plain model's context, on the first sample that leaves no check undecided."""
    return first_that_decides(_context(request, sample) for sample in _samples(request))


def encode_sample(request: Request, rows: Dataset) -> EncodedRows:
    if rows.folds is None:
        rows = choose_folds(rows, request.encoder.encode if request.encoder else None)
    encoded = encode_rows(rows, request.recipe, request.encoder)
    if request.encoder is None:  # a network was named before the wait
        say(f"Features: {encoded.encoder.describe()}")
    classifies = rows.schema.classes or rows.schema.label_names
    return encoded.with_weak_view(request.hardware) if classifies else encoded


def _samples(request: Request) -> Iterator[Sample]:
    for sample in request.samples(audited_rows(request.dataset)):
        # Beside the user's model, the plain one is only for comparison, and gets one sample.
        yield sample if request.model is None else replace(sample, stage=Stage(sample.stage.size))


def _context(request: Request, sample: Sample) -> Context:
    plain = PlainFit(encode_sample(request, sample.rows))
    return Context.of_plain_model(request, plain, sample)
