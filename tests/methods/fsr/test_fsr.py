import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression

import unshortcut
from tests.problems import shortcut_arrays
from unshortcut import FSRClassifier, RobustClassifier, UnshortcutWarning

X, Y, SITE = shortcut_arrays(1500, signal=1.5)
TEST = shortcut_arrays(1500, agreement=0.5, seed=4, signal=1.5)[:2]


def weights_for(view, y):
    """The features hold the label, and the view holds the strongest feature."""
    rows = np.c_[4 * y + np.random.default_rng(0).normal(size=len(y))]
    jitter = 1e-3 * np.random.default_rng(1).normal(size=len(y))
    return FSRClassifier(alpha=0.01).fit(rows, y, view=np.c_[view + jitter]).sample_weight_


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
def test_both_kinds_of_row_count_the_same_unless_too_few_contradict():
    y = np.repeat([0, 1], 400)
    view = 2.0 * y - 1
    view[:10], view[10:20], view[400:405] = 1, 3, -1
    weight = weights_for(view, y)
    assert weight[:20].sum() == pytest.approx(weight[20:400].sum())
    assert weight[10:20].mean() == pytest.approx(3 * weight[:10].mean(), rel=0.2)
    np.testing.assert_allclose(weight[400:], 1)


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
def test_the_ratio_is_capped():
    y = np.repeat([0, 1], 3000)
    weight = weights_for(y ^ (np.arange(6000) < 10), y)
    assert weight[:10].mean() / weight[10] == pytest.approx(100)


def test_the_default_weights_up_the_rows_that_the_paper_weights_down():
    default, paper = (FSRClassifier(weighting=name).fit(X, Y) for name in ("default", "paper"))
    against = Y != SITE
    assert default.sample_weight_[against].mean() > 10 * default.sample_weight_[~against].mean()
    assert paper.sample_weight_[against].mean() < paper.sample_weight_[~against].mean()
    assert default.score(*TEST) > 0.8 > 0.7 > paper.score(*TEST)


def test_a_weak_view_finds_a_shortcut_that_good_features_hide():
    rows, y, site = shortcut_arrays(1500, signal=9)
    with pytest.warns(UnshortcutWarning, match="Under 10 rows"):
        FSRClassifier().fit(rows, y)
    weight = FSRClassifier().fit(rows, y, view=rows[:, 2:]).sample_weight_
    assert np.mean((weight > 2) == (y != site)) > 0.99


def test_any_weighted_classifier_can_be_the_learner():
    model = FSRClassifier(estimator=LogisticRegression(C=0.01)).fit(X, Y)
    assert model.score(*TEST) > LogisticRegression(C=0.01).fit(X, Y).score(*TEST) + 0.15


@pytest.mark.parametrize("has_shortcut", [True, False])
def test_validation_groups_decide_whether_the_weights_are_used(has_shortcut):
    split = np.where(np.arange(len(Y)) < 800, "train", "val")
    rows = (
        X if has_shortcut else np.c_[X[:, :2], np.random.default_rng(0).normal(size=(len(Y), 30))]
    )
    site = SITE if has_shortcut else np.arange(len(Y)) % 2
    model = unshortcut.fit({"X": rows, "y": Y, "attribute": site, "split": split}, method="fsr")
    assert model.card["method"] == ("fsr" if has_shortcut else "balanced")


def test_fsr_after_grit_weakens_a_second_shortcut():
    def second(y, agreement):
        return 4.0 * (y ^ (np.random.default_rng(7).random(len(y)) > agreement))

    rows, test = np.c_[X, second(Y, 0.95)], (np.c_[TEST[0], second(TEST[1], 0.5)], TEST[1])
    pairs = (
        rows[:40],
        rows[:40] + np.pad(6 * np.random.default_rng(0).normal(size=(40, 2)), ((0, 0), (2, 4))),
    )
    grit, both = (
        RobustClassifier(method=name).fit(rows, Y, pairs=pairs) for name in ("grit", "fsr")
    )
    assert both.score(*test) > grit.score(*test) + 0.1
    np.testing.assert_allclose(*map(both.predict_proba, pairs), atol=1e-8)


@pytest.mark.parametrize("with_pairs", [False, True])
def test_where_only_the_strongest_feature_predicts_it_says_so_and_balances(with_pairs):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1000, 4))
    y = (rows[:, 0] + 1.5 * rng.normal(size=1000) > 0) * 1
    pairs = (rows[:20], rows[:20] + np.eye(4)[3]) if with_pairs else None
    with pytest.warns(UnshortcutWarning, match="strongest feature"):
        model = RobustClassifier(method="fsr").fit(rows, y, pairs=pairs)
    rival = RobustClassifier(method="grit" if with_pairs else "balanced").fit(rows, y, pairs=pairs)
    assert model.method_ == rival.method_ and "not used" in model.summary_
    assert sum(model.diagnostics_["contradicting"].values()) > 200
    np.testing.assert_allclose(model.predict_proba(rows), rival.predict_proba(rows))


def scenes(n, agreement, seed):
    """The middle tells the class a little, and the ground tells the place a lot."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    place = y ^ (rng.random(n) > agreement)
    pixels = rng.normal(100, 10, (n, 32, 32, 3))
    pixels[np.arange(n), :, :, 2 * place] += 90
    pixels[:, 10:22, 10:22] = (100 + 40 * y + rng.normal(0, 15, n))[:, None, None, None]
    images = [Image.fromarray(each.clip(0, 255).astype(np.uint8)) for each in pixels]
    return pd.DataFrame({"image": images, "label": y}), place


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
def test_on_images_the_surroundings_are_balanced_and_the_subject_is_not_weakened():
    pytest.importorskip("timm")
    told = {"input": "image", "encoder": "timm/resnet18.a1_in1k", "image_size": 32}
    new, place = scenes(400, 0.5, 1)

    def against(rows, method):
        model = unshortcut.fit(rows, method=method, **told)
        return np.mean((model.predict(list(new.image)) == new.label)[new.label != place])

    skewed, fair = scenes(400, 0.9, 0)[0], scenes(400, 0.5, 0)[0]
    assert against(skewed, "fsr") > against(skewed, "balanced") + 0.15
    assert against(fair, "fsr") > against(fair, "balanced") - 0.04
    with pytest.warns(unshortcut.UnshortcutWarning, match="Under 10 rows.*only pairs"):
        unbroken = unshortcut.fit(scenes(100, 1, 0)[0], method="fsr", **told)
    assert unbroken.card["method"] == "balanced"
