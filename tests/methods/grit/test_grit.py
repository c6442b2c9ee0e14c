import warnings

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

import unshortcut
from tests.problems import shortcut_arrays, shortcut_pairs
from unshortcut import (
    GRITClassifier,
    GRITProjection,
    GRITRegressor,
    UnshortcutError,
    UnshortcutWarning,
)
from unshortcut.datasets import make_synthetic

X, Y, SITE = shortcut_arrays(600)
A, B = shortcut_pairs(X)
SCALE = np.sqrt(X.var(axis=0).sum())


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("sign", [1, -1])
def test_only_validation_under_shift_drops_the_shortcut_whichever_way_pairs_point(n_classes, sign):
    rows, y, _ = shortcut_arrays(600, n_classes=n_classes)
    pairs = shortcut_pairs(rows, n_classes)[::sign]
    rules = (GRITClassifier(rank=[0, n_classes], selection=rule) for rule in ("in-domain", "shift"))
    assert [model.fit(rows, y, pairs=pairs).rank_ for model in rules] == [0, n_classes]


def test_grit_equals_scikit_learn_on_projected_rows():
    model = GRITClassifier(rank=2, alpha=0.01, balance=False).fit(X, Y, pairs=(A, B))
    kept = np.delete(X, [2, 3], axis=1) / SCALE
    expected = LogisticRegression(C=1 / (0.01 * len(X)), tol=1e-10).fit(kept, Y)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(kept), atol=1e-5)


def test_the_soft_penalty_is_the_sum_over_pairs():
    def objective(c):
        loss = np.logaddexp(0, (1 - 2 * Y) * (X / SCALE @ c[:-1] + c[-1])).mean()
        return loss + 0.01 * c[:-1] @ c[:-1] / 2 + 0.002 * np.square((A - B) / SCALE @ c[:-1]).sum()

    model = GRITClassifier(pair_penalty=0.002, alpha=0.01, balance=False).fit(X, Y, pairs=(A, B))
    np.testing.assert_allclose(
        model.coef_[0] * SCALE, minimize(objective, np.zeros(8), tol=1e-12).x[:-1], atol=1e-4
    )


def test_a_shift_that_all_pairs_share_is_removed():
    projection = GRITProjection(rank=1).fit(X, pairs=(A, A + np.arange(7)))
    np.testing.assert_allclose(
        projection.transform(X + np.arange(7)), projection.transform(X), atol=1e-9
    )


def test_good_pairs_raise_no_warning_and_are_reported():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = GRITClassifier(rank=2).fit(X, Y, pairs=(A, B))
    assert model.diagnostics_["pair_energy_removed"] == pytest.approx(1)
    assert model.diagnostics_["held_out_pairs_flipped"] == 0


def test_rank_zero_is_announced_when_the_pairs_change_nothing_that_matters():
    model = GRITClassifier().fit(X, Y, pairs=(A, A + 1e-3 * np.eye(7)[0]))
    assert model.rank_ == 0 and "removes nothing" in model.summary_


@pytest.mark.parametrize(
    ("rank", "pairs", "message", "fitted_rank"),
    [
        ("auto", None, "no pairs", 0),
        ("auto", (A, A), "same features", 0),
        (5, (A, B), "capped at 2", 2),
        (1, (A[:1], B[:1]), "one pair", 1),
    ],
)
def test_awkward_pairs_warn_and_give_no_nan(rank, pairs, message, fitted_rank):
    with pytest.warns(UnshortcutWarning, match=message):
        model = GRITClassifier(rank=rank).fit(X, Y, pairs=pairs)
    assert model.rank_ == fitted_rank and np.isfinite(model.predict_proba(X)).all()


def test_pairs_of_another_width_name_both_widths():
    with pytest.raises(UnshortcutError, match=r"5 features.* 7"):
        GRITClassifier().fit(X, Y, pairs=(A[:, :5], B[:, :5]))


def test_pairs_that_change_the_label_are_warned_of():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 10))
    with pytest.warns(UnshortcutWarning, match=r"remove the signal.*\d+%"):
        GRITClassifier().fit(
            rows, rows[:, 0] > 0, pairs=(rows[:50], rows[:50] * np.r_[-1, np.ones(9)])
        )


@pytest.mark.parametrize(("n_pairs", "too_few"), [(8, True), (80, False)])
def test_pairs_too_few_for_the_shift_are_warned_of(n_pairs, too_few):
    data = make_synthetic(n_samples=500, n_features=50, n_pairs=n_pairs)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        GRITClassifier().fit(data.X, data.y, pairs=data.pairs)
    assert any("too few" in str(warning.message) for warning in caught) == too_few


def test_the_projection_chooses_its_rank_with_or_without_labels():
    assert GRITProjection().fit(X, pairs=(A, B)).rank_ == 2
    assert GRITProjection().fit(X, Y, pairs=(A, B)).rank_ in (1, 2)


@pytest.mark.parametrize(("method", "unused"), [("grit-nearest", 1), ("grit-random", 2)])
def test_matches_keep_the_label_and_change_the_attribute(method, unused):
    """Nearest partners differ most in the site's column, and random ones in the wide last one."""
    rng = np.random.default_rng(0)
    y, site = np.arange(4000) % 2, np.arange(4000) // 2 % 2
    rows = np.c_[30 * y, 3 * site + 3 * y, 10 * rng.normal(size=4000) + 3 * y]
    data = {"X": rows + 0.01 * rng.normal(size=rows.shape), "y": y, "attribute": site}
    model = unshortcut.fit(data, method=method, rank=1, alpha=0.01, scale="global")
    odds = np.diff(np.log(model.predict_proba(np.eye(4)[:, 1:]))).ravel()
    slopes = np.abs(odds[1:] - odds[0])
    assert slopes.argmax() == 0 and slopes[unused] < 0.01 * slopes[0] < slopes[3 - unused]


@pytest.mark.parametrize("pair_penalty", [None, "auto"])
def test_regression_ignores_a_drift_on_every_target(pair_penalty):
    rng = np.random.default_rng(0)
    core = rng.normal(size=(200, 3))
    targets = core @ rng.normal(size=(3, 2)) + 0.3 * rng.normal(size=(200, 2))
    rows = np.c_[core, targets + 0.05 * rng.normal(size=(200, 2))]
    moved = rows + np.c_[0 * core, rng.normal(size=(200, 2))]
    model = GRITRegressor(pair_penalty=pair_penalty).fit(
        rows, targets, pairs=(rows[:20], moved[:20])
    )
    with pytest.warns(UnshortcutWarning):
        plain = GRITRegressor().fit(rows, targets)
    rmse, plain_rmse = (
        np.sqrt(np.square(m.predict(moved) - targets).mean(axis=0)) for m in (model, plain)
    )
    assert (rmse < 0.35).all() and (plain_rmse > 0.8).all()


def test_fifteen_pairs_carry_corn_protein_to_another_instrument(shared):
    corn = np.load(shared / "corn.npz")
    train, test = np.split(np.random.default_rng(0).permutation(80), [60])
    protein = corn["targets"][:, 2]
    pairs = corn["m5"][train[:15]], corn["mp5"][train[:15]]
    model = GRITRegressor().fit(corn["m5"][train], protein[train], pairs=pairs)
    assert np.sqrt(np.square(model.predict(corn["mp5"][test]) - protein[test]).mean()) < 0.2


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
@pytest.mark.parametrize("residue", [0.0, 1.0])
def test_rows_are_rebalanced_only_if_some_of_the_shortcut_outlives_the_projection(residue):
    def draw(agreement, seed):
        rows, y, site = shortcut_arrays(3000, agreement=agreement, seed=seed, signal=1)
        rows[:, 4] += 1.5 * residue * site  # the pairs never vary this trace of it
        return rows, y

    (rows, y), test = draw(0.9, 0), draw(0.5, 1)
    pairs = shortcut_pairs(rows)
    default, alone = (GRITClassifier(rank=rank).fit(rows, y, pairs=pairs) for rank in ("auto", 2))
    assert ("did not remove all of the shortcut" in default.summary_) == bool(residue)
    assert (default.score(*test) > alone.score(*test) + 0.03) == bool(residue)


def test_a_fit_survives_the_fast_svd_failing_to_converge(monkeypatch):
    # Which one-hot tables make LAPACK's gesdd fail depends on the build, so the failure is staged.
    def fail(*arguments, **keywords):
        raise np.linalg.LinAlgError("SVD did not converge")

    expected = GRITClassifier(rank=2).fit(X, Y, pairs=(A, B)).coef_
    monkeypatch.setattr(np.linalg, "svd", fail)
    found = GRITClassifier(rank=2).fit(X, Y, pairs=(A, B)).coef_
    np.testing.assert_allclose(found, expected, atol=1e-6)
