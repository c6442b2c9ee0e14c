"""What fine-tuning learns by each method, and what held-out rows decide."""

import numpy as np
import pytest
import torch

pytest.importorskip("torch")
pytest.importorskip("timm")

from safetensors.numpy import load_file

from tests.deep.runs import (
    SEMI_SUPERVISED,
    fit,
    slow_steps,
    stored_weights,
    striped,
    with_few_labels,
)

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """The tint misleads on an eighth of the training rows, and the stripes on a fifth."""
    return striped(tmp_path_factory.mktemp("mixed"), (320, 200, 64), lambda i: i % 16 < 2, 0.2)


@pytest.fixture(scope="module")
def untinted(tmp_path_factory):
    """The tint says nothing, so the frozen features know next to nothing."""
    return striped(tmp_path_factory.mktemp("untinted"), (160, 100, 64), lambda i: i % 4 < 2)


def accuracy(model, rows):
    return np.mean(model.predict(list(rows.path)) == rows.stripes)


def reversed_rows(rows):
    return rows[rows.split == "test"]


@pytest.mark.parametrize("method", ["erm", "erm-upweighted", "groupdro", "matchdg"])
def test_accuracy_once_the_shortcut_is_reversed(mixed, tiny, method):
    flags = {"epochs": 5, "batch_size": 32, "learning_rate": 0.005, "blend": 1}
    model = fit(mixed, tiny, method=method, attribute="tint", **flags)
    right = accuracy(model, reversed_rows(mixed))
    assert right < 0.2 if method == "erm" else right > 0.7


@pytest.mark.parametrize("method", SEMI_SUPERVISED)
def test_a_semi_supervised_network_learns_from_few_labels(untinted, tiny, method):
    rows = with_few_labels(untinted)
    model = fit(rows, tiny, method=method, epochs=3, learning_rate=0.01, blend=1)
    assert accuracy(model, untinted[rows.stripes.isna()]) > 0.9


def test_validation_rows_teach_the_network_nothing(untinted, tiny, tmp_path):
    other = untinted.stripes.map({"across": "down", "down": "across"})
    flipped = untinted.assign(stripes=untinted.stripes.where(untinted.split != "val", other))
    # One step, with no frozen head whose settings they could choose.
    flags = {"encoder": "resnet9", "image_size": 8, "batch_size": 32}
    for name, rows in (("right", untinted), ("flipped", flipped)):
        fit(rows[128:], tiny, output=tmp_path / f"{name}.model", **flags)
    np.testing.assert_equal(*map(stored_weights, tmp_path.glob("*.model")))


def test_validation_rows_choose_the_epoch(tiny, tmp_path):
    """Training moves from the tint to the stripes, so rows labelled by tint prefer its start."""
    rows = striped(tmp_path, (320, 200, 64), lambda i: i % 16 < 2)
    tint = rows.tint.map({"r": "across", "g": "down"})
    by_tint = rows.assign(stripes=rows.stripes.where(rows.split != "val", tint))
    flags = {"epochs": 4, "blend": 1, "batch_size": 32, "learning_rate": 0.005}
    late, early = (
        fit(each, tiny, **flags).card["settings"]["kept_epoch"] for each in (rows, by_tint)
    )
    assert early < late


def test_training_is_kept_where_the_frozen_features_miss_the_rule(untinted, tiny):
    model = fit(untinted, tiny, epochs=5, learning_rate=0.01)
    assert model.card["settings"]["blend"] > 0 and accuracy(model, reversed_rows(untinted)) > 0.9


def test_a_blend_keeps_that_share_of_each_weights_change(table, tiny, tmp_path):
    def change(blend):
        fit(table, tiny, train_blocks=2, blend=blend, output=tmp_path / "m.model")
        after = stored_weights(tmp_path / "m.model")
        return np.concatenate([(after[name] - before[name]).ravel() for name in after])

    before = load_file(f"{tiny['encoder']}/model.safetensors")
    half, whole = change(0.5), change(1)
    assert np.abs(whole).max() > 1e-3 and np.allclose(2 * half, whole, atol=1e-6)


@pytest.mark.parametrize(
    ("n_validation", "have_tint", "n_training"),
    [(100, True, 160), (20, True, 128), (100, False, 128)],
)
def test_a_fifth_is_held_out_unless_validation_rows_are_many_and_have_the_attribute(
    untinted, tiny, n_validation, have_tint, n_training
):
    rows = untinted[: 160 + n_validation]
    rows = rows.assign(tint=rows.tint.where(have_tint | (rows.split == "train")))
    with slow_steps() as steps:
        fit(rows, tiny, method="erm", attribute="tint")
    assert len(steps) == n_training / tiny["batch_size"]


def test_under_a_pair_penalty_a_rare_class_is_drawn_as_often_as_the_other(
    untinted, tiny, monkeypatch
):
    """Else the penalty is met most cheaply by always answering the commonest class."""
    drawn, loss = [], torch.nn.functional.cross_entropy

    def watched(logits, labels, **options):
        drawn.extend(labels.tolist() * (len(labels) == tiny["batch_size"]))
        return loss(logits, labels, **options)

    monkeypatch.setattr(torch.nn.functional, "cross_entropy", watched)
    rows = untinted[(untinted.stripes == "across") | (untinted.index % 16 < 4)]
    fit(rows, tiny, epochs=4, ignore="color", pair_penalty=3.0)
    plain, with_pairs = sorted(np.reshape(drawn, (2, -1)).mean(axis=1))
    assert (plain, with_pairs) == pytest.approx((0.2, 0.5), abs=0.08)
