"""`fit`: from the user's data, and what they know of its shortcut, to a model."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from unshortcut._errors import UnshortcutError, check_choice, warn
from unshortcut._files import PathLike, check_writable
from unshortcut._result import say
from unshortcut.data.dataset import TRAIN, VAL
from unshortcut.data.summary import describe
from unshortcut.encoders.base import Encoder
from unshortcut.evaluation.scoring import Scorer
from unshortcut.evaluation.thresholds import parse_goal, positive_index, set_threshold
from unshortcut.methods.options import Options
from unshortcut.model.model import Model, ModelContents, Predictor
from unshortcut.pairs.plan import Edits, Swaps, plan_pairs
from unshortcut.problem import Fit
from unshortcut.specs import SCALES, Hardware
from unshortcut.splitting import hold_out
from unshortcut.units import unit_keys
from unshortcut.workflows.card import make_card
from unshortcut.workflows.evaluate import choose_rows, evaluation
from unshortcut.workflows.prepare import (
    Names,
    check_two_classes,
    head_scale,
    make_roles,
    read_training_data,
)
from unshortcut.workflows.training import Fitted, fit_head, learnable_rows, with_all_classes

_NO_HINT = (
    "With no pairs, nothing to ignore and no attribute, this is the plain model. To see what it "
    "leans on, run `unshortcut audit` on the same data."
)


def fit(
    data: Any,
    *,
    output: PathLike | None = None,
    label: Names = None,
    attribute: Names = None,
    no_attribute: bool = False,
    split: str | None = None,
    unit: str | None = None,
    input: str | None = None,
    drop: Names = None,
    task: str = "classification",
    no_header: bool = False,
    skip_bad: bool = False,
    pairs: Any = None,
    pair_id: str | None = None,
    ignore: Edits = None,
    swap: Swaps = None,
    like: Any = None,
    n_pairs: int = 400,
    contact_sheet: PathLike | None = None,
    method: str = "auto",
    rank: int | None = None,
    alpha: float | None = None,
    pair_penalty: float | None = None,
    kernel: str = "rbf",
    n_models: int | None = None,
    scale: str = "auto",
    holdout: float | None = None,
    train_on_val: bool = False,
    positive: Any = None,
    threshold: str | float | None = None,
    encoder: str | Callable | None = None,
    image_size: int | None = None,
    finetune: bool = False,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    device: str = "auto",
    ray: str | None = None,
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
    for path in (output, contact_sheet):
        if path is not None:
            check_writable(
                path, inputs=(data, swap, *(pairs if isinstance(pairs, tuple | list) else [pairs]))
            )
    check_choice("scale", scale, SCALES)
    options = Options(alpha, rank, pair_penalty, kernel=kernel, n_models=n_models, ray=ray)
    is_kernel = method == "kernel-grit"
    _only_with(
        finetune, "--finetune", epochs=epochs, batch_size=batch_size, learning_rate=learning_rate
    )
    _only_with(
        not (finetune or is_kernel), "a linear head on frozen features", rank=rank, alpha=alpha
    )
    _only_with(
        pair_penalty is None and method != "grit-soft", "a projection, not a penalty", rank=rank
    )
    _only_with(is_kernel, "--method kernel-grit", kernel=None if kernel == "rbf" else kernel)
    _only_with(method == "fsr-paper", "--method fsr-paper", n_models=n_models)
    _only_with(
        bool(ignore or swap) and not finetune,
        "--ignore or --swap, on frozen features",
        contact_sheet=contact_sheet,
    )
    roles = make_roles(
        label=label, attribute=attribute, split=split, unit=unit, input=input, drop=drop,
        pair_id=pair_id if pairs is None else None, task=task, no_header=no_header,
        skip_bad=skip_bad,
    )  # fmt: skip
    dataset = read_training_data(data, roles, no_attribute=no_attribute, pair_id=pair_id)
    if holdout is not None:
        dataset = hold_out(dataset, holdout, seed)
    say(*describe(dataset))
    assert dataset.split is not None
    validation_rows = int((dataset.labelled & dataset.within(VAL)).sum())
    if train_on_val:
        dataset = replace(dataset, split=np.where(dataset.within(VAL), TRAIN, dataset.split))
    check_two_classes(dataset)
    classes = dataset.schema.classes
    goal, positive_class = parse_goal(threshold, classes), positive_index(positive, classes)
    plan = plan_pairs(
        dataset, pairs=pairs, pair_id=pair_id, ignore=ignore, swap=swap, like=like, n_pairs=n_pairs
    )
    say(*plan.notes)
    _only_with(
        bool(plan) or "grit" in method or finetune, "pairs", rank=rank, pair_penalty=pair_penalty
    )

    learnable, learnt = learnable_rows(dataset)
    hardware = Hardware(device, ray)
    if finetune and goal and goal.measure != "probability" and not dataset.within(VAL).any():
        raise UnshortcutError(
            "With --finetune, --threshold is set on validation rows. Mark some in a --split column."
        )
    if finetune:
        from unshortcut.deep.finetune import finetune as train_network

        tuned = train_network(
            learnable, plan, method=method, encoder=encoder, image_size=image_size, epochs=epochs,
            batch_size=batch_size, learning_rate=learning_rate, pair_penalty=pair_penalty,
            seed=seed, hardware=hardware,
        )  # fmt: skip
        fitted = Fitted(tuned.encoder, tuned.fit, tuned.plain_encoder, tuned.plain_fit)
    else:
        options = replace(options, scale=head_scale(dataset, scale))
        encoding = {"encoder": encoder, "image_size": image_size, "scale": scale, "seed": seed}
        fitted = fit_head(learnable, plan, method, options, hardware, encoding, contact_sheet)

    def predictor(features: Encoder, fit: Fit) -> Predictor:
        y, index = learnable.y[learnable.labelled], 1 if positive_class is None else positive_class
        return Predictor(
            features,
            with_all_classes(fit, learnt),
            set_threshold(goal, fit, y, index) if goal else None,
        )

    trained = dataset.labelled & dataset.within(TRAIN)
    if fitted.fit.settings.get("trains_on_validation"):
        trained |= dataset.labelled & dataset.within(VAL)
    card = make_card(dataset, fitted.fit, trained, validation_rows, goal, positive_class, seed)
    if method == "auto" and card["method"] == "plain":
        card["notes"].append(_NO_HINT)
    parts = ModelContents(
        dataset.schema,
        predictor(fitted.encoder, fitted.fit),
        predictor(fitted.plain_encoder, fitted.plain_fit),
        np.unique(dataset.inputs.hashes[trained]),
        np.unique(unit_keys(np.empty(0) if dataset.unit is None else dataset.unit[trained])),
        card,
    )
    for message in fitted.fit.warnings:
        warn(message)
    if holdout is not None:
        test, notes = choose_rows(dataset, parts, "test", keep_seen=False)
        card["holdout"] = evaluation(Scorer(test, positive_class), parts, None, notes)
    model = Model(parts)
    if output is not None and is_main_process():
        model.save(output)
    return model


def is_main_process() -> bool:
    """Under a distributed launcher every process runs `fit`, and only the first may write."""
    return os.environ.get("RANK", "0") == "0"


def _only_with(allowed: bool, needs: str, **flags: Any) -> None:
    for name, value in flags.items():
        if value is not None and not allowed:
            flag = f"--{name.replace('_', '-')}"
            raise UnshortcutError(f"{flag} only applies with {needs}. Leave it out here.")
