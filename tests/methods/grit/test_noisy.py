"""The default with noisy pairs, where no row breaks the shortcut."""

import numpy as np
import pandas as pd
import pytest

import unshortcut
from unshortcut import RobustClassifier

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
WIDTH = 60


def rows(n, seed, *, flipped=False):
    """Column 0 is the signal, which gives 84% at best. Column 1 is the cue."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    X = rng.normal(size=(n, WIDTH))
    X[:, 0] += 2 * y
    X[:, 1] = 4 * (y ^ flipped) + X[:, 1] / 4
    return X, y


def edited(X, seed):
    """Copies with a part of the cue, in noise that is louder than that."""
    copies = X + np.linspace(0.2, 1.5, WIDTH) * np.random.default_rng(seed).normal(size=X.shape)
    copies[:, 1] = X[:, 1] + 1
    return copies


def test_a_faint_shift_that_all_pairs_share_is_removed_where_the_projection_misses_it():
    scores = {"auto": [], "grit": []}
    for seed in range(3):
        X, y = rows(400, seed)
        pairs = X[y == 0], edited(X[y == 0], seed + 10)
        for method, found in scores.items():
            model = RobustClassifier(method=method).fit(X, y, pairs=pairs)
            found.append(model.score(*rows(2000, 9, flipped=True)))
    assert min(scores["auto"]) > 0.65 > 0.3 > max(scores["grit"])


def test_rows_and_pairs_may_differ_in_precision():
    X, y = rows(400, 0)
    same, mixed = (
        RobustClassifier().fit(X.astype(dtype), y, pairs=(X[y == 0], edited(X[y == 0], 1)))
        for dtype in ("f8", "f4")
    )
    np.testing.assert_allclose(same.predict_proba(X), mixed.predict_proba(X), atol=1e-3)


def test_pairs_of_two_training_rows_do_not_train_twice():
    X, y = rows(400, 0)
    model = RobustClassifier().fit(X, y, pairs=(X[:200], X[200:]))
    assert "train too" not in model.summary_ and "penalises" not in model.summary_


def test_edited_rows_leave_the_held_out_score_and_the_row_weights_honest():
    rng = np.random.default_rng(0)
    X, coin = rng.normal(size=(300, 200)), rng.random(300) < 0.3
    model = RobustClassifier().fit(
        X, coin, pairs=(X[:200], X[:200] + rng.normal(size=(200, 200)) / 10)
    )
    assert "200 edited copies of training rows train too" in model.summary_
    assert model.diagnostics_["held_out_accuracy"] < 0.62
    np.testing.assert_allclose(model.sample_weight_, 150 / np.bincount(coin)[1 * coin], rtol=1e-6)


def test_exact_pairs_are_still_projected_out_exactly():
    X, y = rows(400, 0)
    other = X.copy()
    other[:, 1:3] = np.random.default_rng(0).permutation(X[:, 1:3])
    other[:, 2] = 0
    model = RobustClassifier().fit(X, y, pairs=(X, other))
    assert np.abs(model.coef_[0, 1]) < 1e-6 * np.abs(model.coef_[0, 0])


def test_many_loud_pairs_do_not_drown_a_few_of_another_kind():
    def table(X):
        return pd.DataFrame({"text": [" ".join(f"{cell:.3f}" for cell in row) for row in X]})

    def encoder(texts):
        return np.array([text.split() for text in texts], float)

    X, y = rows(600, 0)
    few = set(table(X[y == 0][:12]).text)

    def loud(text):
        (row,) = encoder([text])
        row[30:] += 5 * np.random.default_rng(list(text.encode())).normal(size=30)
        return table(edited(row[None], list(text.encode())) - np.eye(WIDTH)[1]).text[0]

    def rare(text):
        return table(encoder([text]) + 2 * np.eye(WIDTH)[1]).text[0] if text in few else text

    model = unshortcut.fit(
        table(X).assign(label=y), input="text", encoder=encoder, ignore=[loud, rare]
    )
    new, truth = rows(1000, 9, flipped=True)
    assert np.mean(model.predict(list(table(new).text)) == truth) > 0.7
