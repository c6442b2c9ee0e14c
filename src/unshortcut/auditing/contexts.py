"""The plain model on each of an audit's samples, and on every row."""

from collections.abc import Iterator
from dataclasses import replace

from unshortcut._result import say
from unshortcut.auditing.check import Context
from unshortcut.auditing.growing import first_that_decides
from unshortcut.auditing.plain import PlainModel, PlainRegressor
from unshortcut.auditing.request import Request
from unshortcut.auditing.sampling import Look, Sample
from unshortcut.data import Dataset
from unshortcut.data.dataset import TEST
from unshortcut.fitting.prepare import prepare
from unshortcut.prepared import Prepared, take
from unshortcut.splitting import choose_folds


def audited_rows(dataset: Dataset) -> Dataset:
    return take(dataset, dataset.labelled & ~dataset.within(TEST))


def plain_context(request: Request) -> Context:
    """On the first sample that decides every finding."""
    return first_that_decides(_context(request, sample) for sample in _samples(request))


def prepare_rows(request: Request, rows: Dataset) -> Prepared:
    classifies = bool(rows.schema.classes or rows.schema.label_names)
    if rows.folds is None:
        rows = choose_folds(rows, request.encoder.encode if request.encoder else None)
    prepared = prepare(
        *(rows, request.features, request.hardware),
        seed=request.seed,
        weak_view=classifies,
        encoder=request.encoder,
    )
    if request.encoder is None:  # a network was named before the wait
        say(f"Features: {prepared.encoder.describe()}")
    return prepared


def fit_plain_model(prepared: Prepared) -> PlainModel:
    return PlainModel(prepared) if prepared.rows.schema.classes else PlainRegressor(prepared)


def _samples(request: Request) -> Iterator[Sample]:
    for sample in request.samples(audited_rows(request.dataset)):
        # Beside the user's model, the plain one is only for comparison, and gets one look.
        yield sample if request.model is None else replace(sample, look=Look(sample.look.size))


def _context(request: Request, sample: Sample) -> Context:
    plain = fit_plain_model(prepare_rows(request, sample.rows))
    return Context.of_plain_model(request, plain, sample)
