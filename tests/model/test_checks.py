"""`predict` knows inputs far from its training data, and how wrong a regression may be."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import unshortcut
from tests.problems import mean_pixels, run
from tests.workflows.test_spectra import REGRESSION, other_instrument, spectra
from unshortcut import UnshortcutError, UnshortcutWarning

FAR = "training data"
pytestmark = pytest.mark.filterwarnings(f"error:{FAR}")


def flags(model, rows):
    with warnings.catch_warnings(action="ignore"):
        return unshortcut.predict(model, rows, check=True)["outside"].tolist()


def patients(n, seed):
    """Mixed units, a heavy tail, a rare mark and a category."""
    rng = np.random.default_rng(seed)
    age, ward = rng.normal(55, 12, n), rng.choice(list("abc"), n, p=[0.8, 0.19, 0.01])
    columns = {"age": age, "cost": rng.lognormal(7, 1, n), "rare": 1.0 * (rng.random(n) < 0.004)}
    return pd.DataFrame({**columns, "ward": ward, "label": age + rng.normal(0, 9, n) > 55})


@pytest.mark.parametrize("steps", [None, "snv", "savgol", "msc"])
def test_an_all_zero_spectrum_is_flagged_alone_or_among_others(steps):
    model = unshortcut.fit(spectra(noise=0.01), **REGRESSION, preprocess=steps)
    new = spectra(n=300, noise=0.01, seed=1)
    model.predict(new)
    new.iloc[7] = 0
    with pytest.warns(UnshortcutWarning, match=rf"{FAR}: 1 of 300 rows \(row 7\)"):
        assert np.isfinite(model.predict(new)).all()
    assert flags(model, new)[7] and sum(flags(model, new)) <= 4
    assert (flags(model, new[7:8]), flags(model, new[8:9])) == ([True], [False])


def test_another_instrument_is_outside_until_it_is_paired():
    rows, new = spectra(noise=0.01), other_instrument(n=200, noise=0.01, seed=1)
    assert all(flags(unshortcut.fit(rows, **REGRESSION), new))
    pairs = rows[:10], other_instrument(noise=0.01)[:10]
    assert sum(flags(unshortcut.fit(rows, **REGRESSION, pairs=pairs), new)) <= 2


def test_a_table_of_ordinary_rows_does_not_warn_but_a_wrong_unit_does(tmp_path):
    unshortcut.fit(patients(1500, 0), head="linear", alpha=1e-3, output=tmp_path / "m")
    new = patients(5000, 1)
    assert unshortcut.predict(tmp_path / "m", new, check=True)["outside"].mean() < 0.01
    new[:20].assign(age=12 * new.age[:20]).to_csv(tmp_path / "months.csv", index=False)
    with warnings.catch_warnings(action="default"):
        result = run("predict", tmp_path / "m", tmp_path / "months.csv", "--check")
    assert f"{FAR}: 20 of 20 rows" in result.stderr
    assert result.stdout.splitlines()[0] == "row,prediction,p_False,p_True,outside"


def test_one_faulty_training_row_does_not_blind_the_check():
    rows = spectra(n=120, noise=0.01)
    rows.iloc[0, :-1] = 0
    new = spectra(n=2, noise=0.01, seed=1)
    new.iloc[0, :-1] *= 3
    assert flags(unshortcut.fit(rows, **REGRESSION), new) == [True, False]


def test_images_are_checked_through_their_features(tmp_path):
    rng = np.random.default_rng(0)
    dark = [Image.fromarray(rng.integers(40, 90, (8, 8, 3), np.uint8)) for _ in range(41)]
    for number, image in enumerate(dark[:40]):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        image.save(folder / f"{number}.png")
    model = unshortcut.fit(tmp_path, encoder=mean_pixels)
    assert flags(model, [dark[40], Image.new("RGB", (8, 8), "white")]) == [False, True]


def test_intervals_hold_95_percent_of_skewed_errors():
    rng, shares = np.random.default_rng(0), []
    for _ in range(20):
        X = rng.normal(size=(560, 4))
        y = X[:, :2] * [3, 30] + rng.exponential([1, 20], (560, 2))
        model = unshortcut.fit({"X": X[:60], "y": y[:60]}, task="regression")
        with warnings.catch_warnings(action="ignore"):
            answers = unshortcut.predict(model, X[60:], check=True)
        lower, upper = (answers.filter(like=end).to_numpy() for end in ("lower", "upper"))
        shares.append(((lower <= y[60:]) & (y[60:] <= upper)).mean(axis=0))
    np.testing.assert_allclose(np.mean(shares, axis=0), 0.955, atol=0.02)


def test_too_few_rows_give_no_interval():
    rows = spectra(n=18, noise=0.01)
    with pytest.warns(UnshortcutWarning, match="no 95% interval"):
        answers = unshortcut.predict(unshortcut.fit(rows, **REGRESSION), rows, check=True)
    assert list(answers) == ["row", "prediction", "outside"]


def test_a_format_1_model_is_told_to_refit():
    with pytest.raises(UnshortcutError, match="Fit it again"):
        unshortcut.predict(Path(__file__).parent / "fixtures/v1-table.model", [[0]], check=True)


def test_a_wide_table_does_not_warn_of_its_own_rows_or_of_others_like_them():
    X = np.random.default_rng(0).normal(size=(120, 4000))
    model = unshortcut.fit({"X": X[:60], "y": np.arange(60) % 2}, alpha=0.1)
    model.predict(X)
    assert sum(flags(model, X)) <= 3
    assert all(flags(model, 3 * X[60:]))


def sites(n_rows, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"x": rng.normal(size=n_rows), "site": rng.choice(["calm", "noisy"], n_rows, p=[0.9, 0.1])}
    )
    return rows.assign(
        y=rows["x"] + rng.normal(size=n_rows) * np.where(rows["site"] == "calm", 1, 4)
    )


def test_intervals_hold_for_each_value_of_the_attribute(tmp_path):
    unshortcut.fit(sites(4000, 0), task="regression", attribute="site", output=tmp_path / "m")
    new = sites(10_000, 1)

    def covered(rows):
        answers = unshortcut.predict(tmp_path / "m", rows, check=True)
        return new["y"].between(answers["lower"], answers["upper"]).groupby(new["site"]).mean()

    assert covered(new).tolist() == pytest.approx([0.95, 0.95], abs=0.025)
    assert covered(new.drop(columns="site")).min() > 0.925
    assert covered(new.assign(site="another")).min() > 0.925


def test_intervals_hold_on_the_other_side_of_the_pairs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y, noisier = X.sum(axis=1) + 0.1 * rng.normal(size=3000), X + 0.2 * rng.normal(size=X.shape)
    model = unshortcut.fit(
        {"X": X[:500], "y": y[:500]}, task="regression", pairs=(X[:60], noisier[:60])
    )
    answers = unshortcut.predict(model, noisier[500:], check=True)
    assert 0.92 < np.mean((answers["lower"] <= y[500:]) & (y[500:] <= answers["upper"])) < 0.99
