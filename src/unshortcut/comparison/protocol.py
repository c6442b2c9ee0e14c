"""The divisions of a data set on which methods are compared, as features."""

from dataclasses import dataclass, replace

import numpy as np

from unshortcut._errors import UnshortcutError, suggestion
from unshortcut.comparison.trials import EncodedSplit
from unshortcut.data import Dataset
from unshortcut.data.dataset import TEST, TRAIN, VAL
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.spectra import spectrum_features
from unshortcut.evaluation.rows import FairRows, clean_test_rows
from unshortcut.fitting.prepare import prepare
from unshortcut.fitting.spectra import choose_steps
from unshortcut.identity import folds_of
from unshortcut.pairs import PairPlan, add_pairs
from unshortcut.prepared import take
from unshortcut.seen_rows import Encode
from unshortcut.specs import EncoderSpec, Hardware
from unshortcut.splitting import hold_out

_USUAL_HOLDOUT = 0.2


@dataclass(frozen=True)
class Division:
    dataset: Dataset  # with test rows
    seed: int
    rows: FairRows
    left_out: str | None = None  # the attribute's value that the test rows have

    def test_rows(self) -> Dataset:
        return take(self.dataset, self.rows.given)


def divide(
    dataset: Dataset,
    seeds: range,
    leave_one_out: str | None,
    holdout: float | None,
    encode: Encode | None = None,
) -> tuple[list[Division], str]:
    """The divisions, and in words what their test rows are."""
    if leave_one_out is not None:
        parts = _leave_each_out(dataset, leave_one_out)
        fair = {value: clean_test_rows(part, encode) for value, part in parts.items()}
        divisions = [Division(parts[v], seed, fair[v], v) for seed in seeds for v in parts]
        return divisions, f"each value of {leave_one_out} in turn, left out of training"
    tested = int((dataset.labelled & dataset.within(TEST)).sum())
    if tested and holdout is None:
        rows = clean_test_rows(dataset, encode)
        return [
            Division(dataset, seed, rows) for seed in seeds
        ], f"the {rows.clean.sum():,} test rows"
    if not tested:
        dataset = take(dataset, ~dataset.within(TEST))
    share = _USUAL_HOLDOUT if holdout is None else holdout
    divisions = []
    for seed in seeds:
        part = hold_out(dataset, share, seed)
        divisions.append(Division(part, seed, FairRows.all(part.labelled & part.within(TEST))))
    if folds_of(dataset).order is not None:
        return divisions, f"the last {share:.0%} of the training rows"
    return divisions, f"{share:.0%} of the training rows, set aside anew for each seed"


def _leave_each_out(dataset: Dataset, attribute: str) -> dict[str, Dataset]:
    alike = (name for name in dataset.attributes if name.casefold() == attribute.casefold())
    attribute = attribute if attribute in dataset.attributes else next(alike, attribute)
    if attribute not in dataset.attributes:
        raise UnshortcutError(
            f"--leave-one-out {attribute} is not an attribute. "
            f"{suggestion(attribute, dataset.attributes)}"
        )
    assert dataset.split is not None
    values = dataset.attributes[attribute]
    names = sorted(set(values[dataset.labelled]) - {None})
    if len(names) < 2:
        raise UnshortcutError(
            f"{attribute} has fewer than two values, so none can be left out. Name another."
        )
    parts = {}
    for name in names:
        inside = values == name
        part = replace(dataset, split=np.where(inside, TEST, dataset.split))
        parts[name] = take(part, inside | ~dataset.within(TEST))
        if not (part.labelled & part.within(TRAIN)).any():
            raise UnshortcutError(
                f"Without {attribute}={name} no training rows are left. Leave out --split."
            )
    return parts


def encode_split(
    division: Division,
    plan: PairPlan,
    features: EncoderSpec,
    hardware: Hardware,
    encoder: Encoder | None,
    *,
    hide_attributes: bool,
    oracle: bool,
    weak_view: bool,
) -> tuple[EncodedSplit, str]:
    """The division's features, and a description of them."""
    dataset, test_among_validation = division.dataset, None
    if hide_attributes:
        dataset = replace(dataset, attributes={})
    features = choose_steps(dataset, plan, features, division.seed)
    if oracle:
        assert dataset.split is not None
        is_test = dataset.within(TEST)
        test_among_validation = is_test[dataset.labelled]
        dataset = replace(dataset, split=np.where(is_test, VAL, dataset.split))
    prepared = prepare(
        dataset, features, hardware, seed=division.seed, weak_view=weak_view, encoder=encoder
    )
    problem, _ = add_pairs(prepared.problem, prepared, plan, hardware)
    test_features = prepared.encoder.encode(division.test_rows().inputs)
    spectrum = spectrum_features(prepared.encoder)
    return EncodedSplit(
        problem, test_features, test_among_validation, spectrum
    ), prepared.encoder.describe()
