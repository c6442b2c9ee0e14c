"""`fit`: from the user's data, and what they know of its shortcut, to a model."""

from typing import Any

from unshortcut._errors import UnshortcutError
from unshortcut._files import PathLike
from unshortcut._launcher import is_main_process
from unshortcut._result import say, silently
from unshortcut.attributes import Resources
from unshortcut.data import Dataset
from unshortcut.data.summary import describe
from unshortcut.encoders.direct import remembering_features
from unshortcut.evaluation.thresholds import positive_and_goal
from unshortcut.fitting.prepare import (
    hide_attributes,
    protect_inputs,
    read_training_data,
    with_attributes,
    without_leaks,
    without_subject,
)
from unshortcut.fitting.procedure import Procedure
from unshortcut.fitting.sampling import Sampler, is_drawn
from unshortcut.fitting.testing import cross_validate, evaluate_holdout
from unshortcut.model.model import Model
from unshortcut.specs import (
    EncoderSpec,
    Hardware,
    MethodSpec,
    PairSpec,
    Roles,
    SplitSpec,
    with_flags,
)
from unshortcut.splitting import Turn, choose_folds, folds_in_turn, hold_out, with_near_copies


@with_flags()
@remembering_features()
def fit(
    data: Any,
    *,
    output: PathLike | None = None,
    roles: Roles,
    no_attribute: bool = False,
    pairing: PairSpec,
    contact_sheet: PathLike | None = None,
    chosen: MethodSpec,
    testing: SplitSpec,
    max_rows: int | None = None,
    positive: Any = None,
    threshold: str | float | None = None,
    features: EncoderSpec,
    hardware: Hardware,
    seed: int = 0,
) -> Model:
    """Fit a model that avoids a shortcut, and the plain model beside it.

    `data` is a folder of images, a table, a data frame, an .npz file or a dict of its arrays. The
    keywords are the flags of `unshortcut fit`. Beyond those, `pairs` may be two arrays, frames or
    lists; `ignore` may hold functions that edit a Pillow image or a text; `swap` may be a list of
    sets of terms; and `encoder` may be a function from a list of images or texts to an array.

    Examples
    --------
    >>> from unshortcut.datasets import make_synthetic
    >>> data = make_synthetic(n_samples=500, n_features=30, n_spurious=10)
    >>> model = fit({"X": data.X, "y": data.y}, pairs=data.pairs)
    >>> bool((model.predict(data.X_test) == data.y_test).mean() > 0.9)
    True
    """
    makes_pairs = pairing.ignore or pairing.swap or pairing.mask
    if contact_sheet is not None and (chosen.finetune or not makes_pairs):
        raise UnshortcutError(
            "--contact-sheet only applies with --ignore, --swap or --mask, on frozen features. "
            "Leave it out here."
        )
    protect_inputs([output, contact_sheet], data, pairing, features)
    sampler = None
    if max_rows is not None:
        sampler = Sampler(max_rows, seed, testing.train_on_val, hide_attributes=no_attribute)
    dataset = without_leaks(read_training_data(data, roles, pairing, features))
    protect_inputs([output, contact_sheet], dataset)
    positive, goal = positive_and_goal(positive, threshold, dataset.schema)
    procedure = Procedure(
        roles, chosen, pairing, features, hardware, seed, positive, goal, testing, no_attribute
    )

    def summary(rows: Dataset) -> list[str]:
        return describe(hide_attributes(rows) if no_attribute else rows)

    said = []
    if dataset.schema.kind in ("image", "text"):  # their split waits for their features
        say(*(said := summary(dataset)))
        _check_testing(dataset, testing)
        procedure = procedure.with_encoder(dataset)
        assert procedure.encoder is not None
        say(f"Features: {procedure.encoder.describe()}")
    dataset, turns = _split(dataset, procedure, sampler)
    protect_inputs([output, contact_sheet], dataset)
    say(*(line for line in summary(dataset) if line not in said))
    contents = procedure.fit(dataset, contact_sheet)
    if testing.holdout is not None:
        contents.card["holdout"] = evaluate_holdout(contents, dataset, positive)
    if turns:
        contents.card["holdout"] = cross_validate(procedure, turns, contents)
    model = Model(contents)
    if output is not None and is_main_process():
        model.save(output)
    return model


def _split(
    dataset: Dataset, procedure: Procedure, sampler: Sampler | None
) -> tuple[Dataset, list[Turn]]:
    """The rows with their folds, attributes and any holdout; and the turns of cross-validation."""
    testing, encoder = procedure.testing, procedure.encoder
    encode = encoder.encode if encoder and encoder.is_pretrained else None
    # Cross-validation tests every row, so each needs its attributes, and each fold its own draw.
    at_once = sampler if testing.cross_validate is None else None
    is_sampled = at_once is not None and at_once.thins(dataset)
    dataset = without_subject(choose_folds(dataset, None if is_sampled else encode))
    if testing.holdout is not None:
        dataset = hold_out(dataset, testing.holdout, procedure.seed)
    resources = Resources(procedure.features, procedure.hardware, procedure.roles.encoding)
    scores_test_rows = testing.holdout is not None
    dataset = with_attributes(dataset, resources, at_once, scores_test_rows=scores_test_rows)
    if is_sampled and encode:
        dataset = with_near_copies(dataset, dataset.labelled & is_drawn(dataset), encode)
    if testing.cross_validate is None:
        return dataset, []
    turns = folds_in_turn(dataset, testing.cross_validate, procedure.seed)
    if sampler is None:
        return dataset, turns
    return sampler(dataset), [Turn(sampler(rows), tested) for rows, tested in turns]


def _check_testing(dataset: Dataset, testing: SplitSpec) -> None:
    """Refuse, before the long work, a holdout or folds that these rows cannot give."""
    with silently():
        if testing.holdout is not None:
            hold_out(choose_folds(dataset), testing.holdout, 0)
        if testing.cross_validate is not None:
            folds_in_turn(choose_folds(dataset), testing.cross_validate, 0)
